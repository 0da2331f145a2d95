"""Copy a study's results out of the cache and under its labels."""

import io
import json
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from ruamel.yaml import YAML

from fedstudy.analysis.results import CELL, FORMAT, RUN, write_csv
from fedstudy.analysis.tuning import choose
from fedstudy.core.errors import UserError
from fedstudy.core.files import write
from fedstudy.core.settings import TrainingSettings
from fedstudy.core.specs import digest
from fedstudy.data.store import Partition
from fedstudy.planning.expansion import Entry, Grid
from fedstudy.study.dataset_kinds import Source
from fedstudy.study.datasets import Shape
from fedstudy.study.schema import PLACES, Study
from fedstudy.study.training import DEFAULT_HOLDOUT

ROUND_COLUMNS = [
    *RUN, "round", "accuracy", "loss", "agg_time", "train_time", "comm_time", "bytes_down",
    "bytes_up", "clients", "nonfinite_clients", "update_norm", "clip_norm", "diverged",
]  # fmt: skip
COUNTS = ["bytes_down", "bytes_up", "clients", "nonfinite_clients"]
# Not made for every study or on every machine, so one from an earlier study could linger.
OPTIONAL = ("tuning.csv", "published.csv", "paper.pdf")


def collect_study(
    study: Study,
    grid: Grid,
    published: list[dict[str, Any]],
    folder: Path,
    record_path: Callable[[str], Path],
    partition_path: Callable[[str], Path],
) -> None:
    records = {run: _read_record(record_path(run)) for run in grid.runs}
    write(folder / "provenance.json", json.dumps(_provenance(grid, records), indent=2).encode())
    write_study(
        folder / "study.yaml",
        study,
        {label: source.shape for label, source in _sources(grid).items()},
    )
    for name in OPTIONAL:
        (folder / name).unlink(missing_ok=True)
    candidates = pd.DataFrame(
        _run_row(study, grid, entry, records[entry.run]) for entry in grid.entries
    )
    candidates["chosen"] = choose(candidates)
    if (tuned := candidates["tuned"] != "").any():
        columns = [*RUN, "tuned", "holdout_accuracy", "accuracy", "diverged", "chosen"]
        write_csv(folder / "tuning.csv", candidates.loc[tuned, columns])
    if published:
        write_csv(folder / "published.csv", pd.DataFrame(published))
    chosen = [entry for entry, keep in zip(grid.entries, candidates["chosen"], strict=True) if keep]
    labelled = [(entry.model_dump(include=set(RUN)), records[entry.run]) for entry in chosen]
    rows = [labels | row for labels, record in labelled for row in record["rounds"]]
    rounds = pd.DataFrame(rows, columns=ROUND_COLUMNS).astype(dict.fromkeys(COUNTS, "Int64"))
    write_csv(
        folder / "rounds.csv",
        rounds.round(dict.fromkeys(["agg_time", "train_time", "comm_time"], 7)),
    )
    write_csv(
        folder / "runs.csv",
        candidates[candidates["chosen"]].drop(columns=["chosen", "accuracy", "diverged"]),
    )
    write_csv(folder / "partitions.csv", _partition_counts(grid, partition_path))


def _read_record(path: Path) -> dict[str, Any]:
    try:
        return json.loads(path.read_bytes())
    except ValueError as error:
        path.unlink()  # only a copy of what its checkpoint holds
        raise UserError(f"{path} was damaged. Run the command again to restore it.") from error


def _run_row(study: Study, grid: Grid, entry: Entry, record: dict[str, Any]) -> dict[str, Any]:
    spec, final = grid.runs[entry.run], record["final"]
    confusion = np.array(final["confusion"])
    tested = confusion.sum(axis=1) > 0
    holdout = pd.Series(final["holdout_accuracy"], dtype=float)
    sizes = np.array(final["holdout_size"])
    is_private = study.strategies[entry.strategy].private
    return entry.model_dump(include=set(RUN)) | {
        "tuned": json.dumps(entry.tuned, ensure_ascii=False) if entry.tuned else "",
        "accuracy": record["rounds"][-1]["accuracy"],
        "diverged": record["rounds"][-1]["diverged"],
        "balanced_accuracy": np.mean(confusion.diagonal()[tested] / confusion.sum(axis=1)[tested]),
        "holdout_accuracy": (holdout * sizes).sum() / sizes.sum() if sizes.sum() else np.nan,
        "worst_client_accuracy": holdout.min(),
        "noise_multiplier": spec.strategy.arguments["noise_multiplier"] if is_private else np.nan,
        "key": spec.key,
        "settings": _settings_digest(study, grid, entry),
        "hardware": " + ".join(_distinct([record], "hardware")),
        "commit": " + ".join(_distinct([record], "commit")),
        "seconds": round(sum(sitting["seconds"] for sitting in record["sittings"]), 1),
    }


def _settings_digest(study: Study, grid: Grid, entry: Entry) -> str:
    """Equal for equal settings and data, whatever the seed, labels, release or libraries."""
    spec = grid.runs[entry.run]
    source, split = grid.sources[spec.partition.dataset], spec.partition
    return digest(
        [
            [
                source.content,
                source.shape,
                asdict(spec.inputs),
                spec.model.name,
                asdict(spec.training),
            ],
            [study.distributions[entry.distribution].kind, split.distribution.arguments],
            [split.clients, split.holdout, spec.sampled, spec.rounds],
            [study.strategies[entry.strategy].kind, spec.strategy.arguments],
            [study.attacks[entry.attack].kind, spec.attack and spec.attack.arguments],
            [
                part.code
                for part in (spec.model, spec.strategy, spec.client)
                if part and part.plugin
            ],
        ]
    )


def _distinct(records: Any, field: str) -> list[str]:
    return sorted({sitting[field] for record in records for sitting in record["sittings"]} - {None})


def _sources(grid: Grid) -> dict[str, Source]:
    return {e.dataset: grid.sources[grid.runs[e.run].partition.dataset] for e in grid.entries}


def _provenance(grid: Grid, records: dict[str, dict[str, Any]]) -> dict[str, Any]:
    # A run that carried on a shorter one lists that one's sittings too.
    sittings = {
        (r["key"], one["first_round"], one["seconds"])
        for r in records.values()
        for one in r["sittings"]
    }
    return {
        "format": FORMAT,
        "runs": len(records),
        "job_seconds": round(sum(seconds for *_, seconds in sittings)),
        "hardware": _distinct(records.values(), "hardware"),
        "commits": _distinct(records.values(), "commit"),
        "versions": next(iter(grid.runs.values())).versions,
        "datasets": {
            label: source.model_dump(include={"content", "shape", "examples", "classes"})
            for label, source in _sources(grid).items()
        },
    }


def write_study(path: Path, study: Study, shapes: dict[str, Shape]) -> None:
    """With every default spelled out, and without the places and addresses of this machine."""
    hidden: Any = dict.fromkeys([*PLACES, "published"], True) | {"datasets": {"__all__": {"url"}}}
    settings = study.model_dump(exclude=hidden)
    defaults = asdict(TrainingSettings()) | {"holdout": DEFAULT_HOLDOUT}
    settings["training"] = defaults | study.training.model_dump(exclude_none=True)
    for axis in ("datasets", "strategies", "experiments"):
        for label, row in getattr(study, axis).items():
            settings[axis][label]["training"] = row.training.model_dump(exclude_none=True)
    for label, shape in shapes.items():
        settings["datasets"][label]["model"] = study.datasets[label].model_for(shape)
    yaml, text = YAML(typ="safe", pure=True), io.BytesIO()
    yaml.sort_base_mapping_type_on_output = False  # type: ignore[assignment]
    yaml.dump(settings, text)
    write(path, text.getvalue())


def _partition_counts(grid: Grid, partition_path: Callable[[str], Path]) -> pd.DataFrame:
    columns = [*CELL[:3], "seed"]
    keys = {
        tuple(getattr(entry, name) for name in columns): grid.runs[entry.run].partition.key
        for entry in grid.entries
    }
    counts = {}
    for labels, key in keys.items():
        partition = Partition.open(partition_path(key))
        counts[labels] = pd.DataFrame(partition.counts, columns=partition.classes).stack()
    return pd.concat(counts, names=[*columns, "client", "class"]).rename("examples").reset_index()
