"""A study's folder, from which everything else can be drawn again."""

import json
import re
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd
from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from fedstudy.analysis import migration
from fedstudy.analysis.scores import with_scores
from fedstudy.core.errors import UserError
from fedstudy.core.metrics import ATTACK_METRICS, METRICS, Metric
from fedstudy.study.schema import LABELS, Study

FORMAT = 2
CELL = list(LABELS)  # a cell is one combination of labels; it has a run for each seed
SETTING = CELL[:-1]  # strategies compete within a setting
RUN = [*CELL, "seed"]
# Columns of any of our CSV files that hold text, even where it looks like a number.
TEXT = [
    *CELL, "class", "baseline", "tuned", "key", "settings", "hardware", "commit", "engine",
    "verdict", "specification", "statement", "note", "judged_on", "unit", "metric", "client_name",
    "client_verdict", "epsilon_protects",
]  # fmt: skip
# A spreadsheet runs text that starts so as a formula, unless an apostrophe comes first.
FORMULA = re.compile(r"^(?='*[=+@-])")
GUARD = re.compile(r"^'(?='*[=+@-])")


def csv_bytes(frame: pd.DataFrame) -> bytes:
    guarded = frame.copy()
    for name in [*TEXT, "client"]:  # clients are numbered, except in per_client.csv
        # A metric that a plug-in reports may have the name of another file's text column.
        if name in frame and not pd.api.types.is_numeric_dtype(frame[name]):
            guarded[name] = frame[name].str.replace(FORMULA, "'", regex=True)
    guarded = guarded.rename(columns=lambda name: FORMULA.sub("'", name))
    return guarded.to_csv(index=False, lineterminator="\n").encode()


def read_csv(path: Path, text: Sequence[str] = TEXT) -> pd.DataFrame:
    """In the `text` columns, labels such as NA and 0.10 stay as they are."""
    try:
        frame = pd.read_csv(
            path, dtype=dict.fromkeys(text, str), keep_default_na=False, na_values=[""]
        )
    except (OSError, ValueError) as error:
        raise UserError(f"cannot read {path}: {error}") from error
    for name in text:
        if name in frame:
            frame[name] = frame[name].fillna("").str.replace(GUARD, "", regex=True)
    # pandas reads each column into a block of its own, and warns about so many. A copy joins them.
    return frame.rename(columns=lambda name: GUARD.sub("", name)).copy()


class Results:
    """A results folder of any format so far. Each file is read when it is first needed."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        try:
            provenance = json.loads((folder / "provenance.json").read_bytes())
            if provenance["format"] > FORMAT:
                raise UserError(f"{folder} was made by a later fedstudy; upgrade to draw it")
            self.study = Study.model_validate(YAML(typ="safe").load(folder / "study.yaml"))
        except (OSError, ValueError, KeyError, YAMLError) as error:
            raise UserError(f"{folder} is not a whole results folder: {error}") from error
        self.provenance: dict[str, Any] = migration.upgrade_provenance(provenance)

    def path(self, name: str) -> Path:
        """Of a CSV file. A folder that was exported for publishing holds some of them gzipped."""
        plain = self.folder / f"{name}.csv"
        packed = self.folder / f"{name}.csv.gz"
        return packed if packed.exists() and not plain.exists() else plain

    def read(self, name: str) -> pd.DataFrame:
        return read_csv(self.path(name))

    def optional(self, name: str) -> pd.DataFrame | None:
        return self.read(name) if self.path(name).exists() else None

    @cached_property
    def rounds(self) -> pd.DataFrame:
        rounds = read_csv(self.path("rounds"), text=CELL)
        lengths = {label: own.rounds + 1 for label, own in self.study.experiments.items()}
        has_all_rows = len(rounds) == self.runs["experiment"].map(lengths).sum()
        if not has_all_rows or not {*RUN, "round", "accuracy", "loss"} <= set(rounds):
            raise UserError(f"{self.path('rounds')} lacks rows or columns; get a whole copy")
        return with_scores(migration.upgrade_rounds(rounds))

    @cached_property
    def runs(self) -> pd.DataFrame:
        return with_scores(migration.upgrade_runs(self.read("runs"), self.provenance))

    @cached_property
    def missing(self) -> pd.DataFrame:
        """Any runs that had not finished. Their cells are in no other file."""
        found = self.optional("missing")
        return pd.DataFrame(columns=[*RUN, "state"]) if found is None else found

    @cached_property
    def partitions(self) -> pd.DataFrame:
        return self.read("partitions")

    @cached_property
    def per_client(self) -> pd.DataFrame | None:
        """None for a folder of the first format."""
        path = self.path("per_client")
        return with_scores(read_csv(path, text=[*CELL, "client"])) if path.exists() else None

    @cached_property
    def summary(self) -> pd.DataFrame:
        return self.read("summary")

    @cached_property
    def pooled(self) -> pd.DataFrame:
        return self.read("pooled")

    @cached_property
    def reported_metrics(self) -> dict[str, Metric]:
        """The columns of rounds.csv that clients, strategies and plug-ins added."""
        own = {*RUN, "round", "diverged", *METRICS}
        described = self.provenance["metrics"]
        known = ATTACK_METRICS | {name: Metric(**about) for name, about in described.items()}
        return {name: known.get(name, Metric("")) for name in self.rounds if name not in own}
