"""Pick each cell's point of its tuning grid, without looking at the test set."""

import json
import math
from collections import defaultdict
from collections.abc import Mapping
from statistics import fmean

from fedstudy.core.errors import UserError
from fedstudy.planning.expansion import Entry
from fedstudy.planning.plan import Plan
from fedstudy.planning.records import Record, finished_record


def holdout_accuracy(record: Record) -> float | None:
    """The accuracy on all the clients' holdout examples together."""
    sizes = record["final"]["holdout_size"]
    pairs = zip(record["final"]["holdout_accuracy"], sizes, strict=True)
    right = [accuracy * size for accuracy, size in pairs if accuracy is not None]
    return sum(right) / sum(sizes) if right else None


def holdout_score(record: Record) -> float | None:
    """The dataset's metric on all holdout examples together, each under its client's own model."""
    final = record["final"]
    return final.get("all_holdout_score") if "holdout_score" in final else holdout_accuracy(record)


def tuning_entries(plan: Plan) -> list[Entry]:
    """The runs that tuning compares."""
    if plan.study.tuning_seeds:
        return [entry for entry in plan.entries if entry.is_for_tuning]
    return [entry for entry in plan.entries if entry.tuned]


def chosen_entries(plan: Plan, records: Mapping[str, Record]) -> list[Entry]:
    """The entries of each cell's best point by mean holdout score. The first wins a tie.

    `records` are those of finished runs, by name. A cell that lacks one of them has no choice yet.
    """
    candidates = tuning_entries(plan)
    undecided = {entry.cell for entry in candidates if entry.run not in records}
    scores: dict[tuple[str, ...], dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for entry in candidates:
        if entry.cell not in undecided:
            scores[entry.cell][_point(entry)].append(_merit(plan, entry, records[entry.run]))
    best = {
        cell: max(points, key=lambda one: fmean(points[one])) for cell, points in scores.items()
    }
    return [one for one in plan.entries if not one.tuned or _point(one) == best.get(one.cell)]


def _merit(plan: Plan, entry: Entry, record: Record) -> float:
    """The holdout score, turned so that higher is better. A run that diverged may have none."""
    metric = plan.study.datasets[entry.dataset].scored_by.score
    if not sum(record["final"]["holdout_size"]):
        raise UserError(
            "no client has a holdout example to tune on. Raise holdout, or lower clients."
        )
    score = holdout_score(record)
    if score is None and not record["rounds"][-1]["diverged"]:
        raise UserError(
            f"{metric.words} is not defined on the holdout data of '{entry.dataset}' with seed "
            f"{entry.seed}, so it cannot tune '{entry.strategy}'. Raise holdout."
        )
    return -math.inf if score is None else metric.sign * score


def needed_entries(plan: Plan) -> list[Entry]:
    """The entries whose runs the study is now known to need.

    With `tuning_seeds`, a tuned cell's other runs are known only once its tuning has finished.
    """
    if not plan.study.tuning_seeds:
        return plan.entries
    tuning = tuning_entries(plan)
    chosen = chosen_entries(plan, finished_records(plan, tuning))
    return tuning + [entry for entry in chosen if not entry.is_for_tuning]


def finished_records(plan: Plan, entries: list[Entry]) -> dict[str, Record]:
    """The records of those entries that have finished, by the run's name."""
    runs = dict.fromkeys(entry.run for entry in entries)
    return {run: record for run in runs if (record := finished_record(plan.cache, run))}


def _point(entry: Entry) -> str:
    return json.dumps(entry.tuned)
