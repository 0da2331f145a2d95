"""Copy a study's results out of the cache, under its labels, so that its folder stands alone."""

import json
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from fedstudy.analysis.results import CELL, FORMAT, RUN, csv_bytes
from fedstudy.analysis.scores import across_clients, for_file
from fedstudy.analysis.study_copy import (
    settings_digest,
    study_yaml,
    tuned_without_places,
)
from fedstudy.core.errors import UserError
from fedstudy.core.metrics import ROUND_METRICS, is_reserved
from fedstudy.data.store import Partition
from fedstudy.planning.expansion import Entry
from fedstudy.planning.plan import Plan
from fedstudy.planning.records import Record, finished_record, score_of
from fedstudy.planning.tuning import (
    chosen_entries,
    finished_records,
    holdout_accuracy,
    holdout_score,
    needed_entries,
    tuning_entries,
)
from fedstudy.study.dataset_kinds import Source

COUNTS = ["bytes_down", "bytes_up", "clients", "nonfinite_clients", "failed_clients"]
TIMES = ["agg_time", "train_time", "comm_time"]
TUNING_COLUMNS = [
    *(*RUN, "tuned", "holdout_accuracy", "accuracy", "client_accuracy"),
    *("holdout_score", "score", "client_score", "personalised", "diverged", "chosen", "key"),
]
Records = dict[str, Record]  # by the run's name


def missing_entries(plan: Plan) -> list[Entry]:
    """Those that the study needs, and whose runs have not finished."""
    needed = needed_entries(plan)
    finished = finished_records(plan, needed)
    return [entry for entry in needed if entry.run not in finished]


def collect_study(plan: Plan, missing: Sequence[tuple[Entry, str]] = ()) -> dict[str, bytes]:
    """The files of the study's folder that everything else is drawn from, by name.

    `missing` are entries without a finished run, each with its state. Their cells are left out
    whole, so that nothing can be averaged over fewer seeds than the study has.
    """
    left_out = {entry.cell for entry, _ in missing}
    needed = [entry for entry in needed_entries(plan) if entry.cell not in left_out]
    records = {entry.run: _record(plan, entry) for entry in needed}
    chosen = [entry for entry in chosen_entries(plan, records) if entry.cell not in left_out]
    shown = [entry for entry in chosen if not entry.is_for_tuning]
    runs = pd.DataFrame(_run_row(plan, entry, records[entry.run]) for entry in shown)
    tables = {
        "rounds.csv": _rounds(plan, shown, records),
        "runs.csv": runs.drop(columns=["accuracy", "score", "diverged"]),
        "per_client.csv": _per_client(plan, shown, records),
        "partitions.csv": _partition_counts(plan, shown),
    }
    if missing:
        rows = [_labels(entry) | {"state": state} for entry, state in missing]
        tables["missing.csv"] = pd.DataFrame(rows).drop_duplicates()
    if candidates := [entry for entry in tuning_entries(plan) if entry.cell not in left_out]:
        rows = [
            _run_row(plan, entry, records[entry.run]) | {"chosen": entry in chosen}
            for entry in candidates
        ]
        tables["tuning.csv"] = pd.DataFrame(rows, columns=TUNING_COLUMNS)
    if plan.published:
        tables["published.csv"] = pd.DataFrame(plan.published)
    return {name: csv_bytes(for_file(table, runs["metric"])) for name, table in tables.items()} | {
        "study.yaml": study_yaml(plan.study, plan.sources),
        "provenance.json": json.dumps(_provenance(plan, records), indent=2).encode(),
    }


def _record(plan: Plan, entry: Entry) -> Record:
    record = finished_record(plan.cache, entry.run)
    if record is None:
        raise UserError(f"{plan.cache.record(entry.run)} was damaged. Run the command again.")
    return record


def _labels(entry: Entry) -> dict[str, Any]:
    return {name: getattr(entry, name) for name in RUN}


def _rounds(plan: Plan, entries: list[Entry], records: Records) -> pd.DataFrame:
    columns = [*RUN, "round", *ROUND_METRICS, "diverged"]
    rows = []
    for entry in entries:
        for row in records[entry.run]["rounds"]:
            own = dict(zip(plan.study.metrics, row.get("metrics", []), strict=True))
            reported = row.get("reported", {}).items()
            own |= {_column(name, plan): value for name, value in reported}
            own |= {"score": score_of(row)} | _attack_success(row)
            rows.append(_labels(entry) | {name: row[name] for name in columns if name in row} | own)
    further = sorted({name for row in rows for name in row} - {*columns})
    rounds = pd.DataFrame(rows, columns=columns + further).astype(dict.fromkeys(COUNTS, "Int64"))
    return rounds.astype(dict.fromkeys(TIMES, float)).round(dict.fromkeys(TIMES, 7))


def _attack_success(row: dict[str, Any]) -> dict[str, float]:
    """A study without a backdoor gets no such column."""
    return {"attack_success": row["attack_success"]} if "attack_success" in row else {}


def _column(name: str, plan: Plan) -> str:
    """A client's "accuracy", say, must not take the place of the global model's."""
    return f"reported_{name}" if is_reserved(name) or name in plan.study.metrics else name


def _run_row(plan: Plan, entry: Entry, record: Record) -> dict[str, Any]:
    spec, final, last = plan.runs[entry.run], record["final"], record["rounds"][-1]
    metric = plan.study.datasets[entry.dataset].scored_by.score
    answers = _about_answers(final)
    # Where clients use their own models, each is also held to its own constant answer.
    constants = final.get("test_constant", [final.get("constant_score")])
    is_private = plan.study.strategies[entry.strategy].private
    own_model_diverged = any(final.get("own_model_diverged", []))
    has_diverged = last["diverged"] or own_model_diverged
    tuned = tuned_without_places(plan.study, entry)
    return _labels(entry) | {
        "tuned": json.dumps(tuned, ensure_ascii=False) if tuned else "",
        "accuracy": last.get("accuracy"),
        "score": score_of(last),
        "diverged": has_diverged,
        "collapsed": answers["collapsed"] and not has_diverged,
        "balanced_accuracy": answers["balanced_accuracy"],
        "holdout_accuracy": holdout_accuracy(record),
        "worst_client_accuracy": pd.Series(final["holdout_accuracy"], dtype=float).min(),
        "client_accuracy": pd.Series(final["test_accuracy"], dtype=float).mean(),
        **_attack_success(last),
        "metric": metric.name,
        "holdout_score": holdout_score(record),
        **across_clients(_client_scores(final, "test"), metric.sign),
        "constant_score": pd.Series(constants, dtype=float).mean(),
        "personalised": final["personalised"],
        "own_model_diverged": own_model_diverged,
        "noise_multiplier": spec.strategy.arguments["noise_multiplier"] if is_private else None,
        "key": spec.key,
        "settings": settings_digest(plan, entry),
        "engine": " + ".join(_distinct([record], "engine")),
        "hardware": " + ".join(_distinct([record], "hardware")),
        "commit": " + ".join(_distinct([record], "commit")),
        "seconds": round(sum(attempt["seconds"] for attempt in record["attempts"]), 1),
    }


def _about_answers(final: dict[str, Any]) -> dict[str, Any]:
    if "confusion" not in final:  # which only classification has
        return {"collapsed": final["collapsed"], "balanced_accuracy": None}
    confusion = np.array(final["confusion"])
    tested = confusion.sum(axis=1)  # examples of each class
    answers = np.count_nonzero(confusion.sum(axis=0))
    return {
        "collapsed": answers == 1 and np.count_nonzero(tested) > 1,
        "balanced_accuracy": np.mean(confusion.diagonal()[tested > 0] / tested[tested > 0]),
    }


def _client_scores(final: dict[str, Any], data: str) -> list[float | None]:
    return final.get(f"{data}_score", final[f"{data}_accuracy"])


def _per_client(plan: Plan, entries: list[Entry], records: Records) -> pd.DataFrame:
    tables = []
    for entry in entries:
        final = records[entry.run]["final"]
        numbers = list(map(str, range(len(final["test_size"]))))
        columns = {
            "client": _real_names(plan, entry) or numbers,
            "test_examples": final["test_size"],
            "client_accuracy": final["test_accuracy"],
            "holdout_examples": final["holdout_size"],
            "holdout_accuracy": final["holdout_accuracy"],
            "client_score": _client_scores(final, "test"),
            "holdout_score": _client_scores(final, "holdout"),
        }
        tables.append(pd.DataFrame(_labels(entry) | columns))
    return pd.concat(tables, ignore_index=True)


def _real_names(plan: Plan, entry: Entry) -> list[str] | None:
    """Real clients have names of their own. Simulated ones are only numbered."""
    is_real = plan.study.distributions[entry.distribution].kind == "given"
    return plan.sources[entry.dataset].client_names if is_real else None


def _partition_counts(plan: Plan, entries: list[Entry]) -> pd.DataFrame:
    columns = [*CELL[:3], "seed"]
    one_for_each = {tuple(getattr(entry, name) for name in columns): entry for entry in entries}
    tables = []
    for labels, entry in one_for_each.items():
        partition = Partition.open(plan.cache.partition(plan.runs[entry.run].partition.key))
        clients, classes = np.indices(partition.counts.shape).reshape(2, -1)
        table: dict[str, Any] = dict(zip(columns, labels, strict=True))
        table |= {"client": clients, "class": partition.classes[classes]}
        table["examples"] = partition.counts.ravel()
        if names := _real_names(plan, entry):
            table["client_name"] = np.array(names)[clients]
        tables.append(pd.DataFrame(table))
    return pd.concat(tables, ignore_index=True)


def _about_dataset(source: Source) -> dict[str, Any]:
    facts = {"content", "shape", "examples", "classes"}
    # These are needed to use a saved model, and images with classes have none of them.
    facts |= {name for name in ("columns", "vocabulary", "task_arguments") if getattr(source, name)}
    return source.model_dump(include=facts)


def _distinct(records: Any, field: str) -> list[str]:
    return sorted({attempt[field] for record in records for attempt in record["attempts"]} - {None})


def _provenance(plan: Plan, records: Records) -> dict[str, Any]:
    # A run that carried on a shorter one lists that one's attempts too, so count each only once.
    attempts = {
        (record["key"], attempt["first_round"], attempt["seconds"])
        for record in records.values()
        for attempt in record["attempts"]
    }
    descriptions = {"meaning", "unit", "better"}
    return {
        "format": FORMAT,
        "runs": len(records),
        "job_seconds": round(sum(seconds for *_, seconds in attempts)),
        "hardware": _distinct(records.values(), "hardware"),
        "commits": _distinct(records.values(), "commit"),
        "versions": next(iter(plan.runs.values())).versions,
        "datasets": {label: _about_dataset(one) for label, one in plan.sources.items()},
        "metrics": {
            n: one.model_dump(include=descriptions) for n, one in plan.study.metrics.items()
        },
    }
