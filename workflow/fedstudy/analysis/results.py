"""A study's folder, from which everything else can be drawn again."""

import json
import re
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd
from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from fedstudy.core.errors import UserError
from fedstudy.core.files import write
from fedstudy.study.schema import LABELS, Study

FORMAT = 1
CELL = list(LABELS)
SETTING = CELL[:-1]  # within which strategies compete
RUN = [*CELL, "seed"]
TEXT = [
    *CELL,
    "class",
    "baseline",
    "tuned",
    "key",
    "settings",
    "hardware",
    "commit",
    "part",
    "weakest",
    "statement",
    "judged_on",
]
# A spreadsheet runs text that starts so as a formula, unless an apostrophe comes first.
FORMULA = re.compile(r"^(?='*[=+@-])")
GUARD = re.compile(r"^'(?='*[=+@-])")


def write_csv(path: Path, frame: pd.DataFrame) -> None:
    write(path, csv_bytes(frame))


def csv_bytes(frame: pd.DataFrame) -> bytes:
    guarded = {
        name: frame[name].str.replace(FORMULA, "'", regex=True) for name in TEXT if name in frame
    }
    return frame.assign(**guarded).to_csv(index=False, lineterminator="\n").encode()


def read_csv(path: Path) -> pd.DataFrame:
    """Labels such as NA and 0.10 stay as they are."""
    try:
        frame = pd.read_csv(
            path,
            dtype=dict.fromkeys(TEXT, str),
            keep_default_na=False,
            na_values=[""],
        )
    except (OSError, ValueError) as error:
        raise UserError(f"cannot read {path}: {error}") from error
    return frame.assign(
        **{
            name: frame[name].fillna("").str.replace(GUARD, "", regex=True)
            for name in TEXT
            if name in frame
        }
    )


class Results:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        try:
            self.provenance: dict[str, Any] = json.loads((folder / "provenance.json").read_bytes())
            if self.provenance["format"] > FORMAT:
                raise UserError(f"{folder} was made by a later fedstudy; upgrade to draw it")
            self.study = Study.model_validate(YAML(typ="safe").load(folder / "study.yaml"))
        except (OSError, ValueError, KeyError, YAMLError) as error:
            raise UserError(f"{folder} is not a whole results folder: {error}") from error

    def optional(self, name: str) -> pd.DataFrame | None:
        path = self.folder / f"{name}.csv"
        return read_csv(path) if path.exists() else None

    @cached_property
    def rounds(self) -> pd.DataFrame:
        rounds = read_csv(self.folder / "rounds.csv")
        lengths = self.runs["experiment"].map(
            lambda label: self.study.experiments[label].rounds + 1
        )
        if not {*RUN, "round", "accuracy", "loss"} <= set(rounds) or len(rounds) != lengths.sum():
            raise UserError(f"{self.folder / 'rounds.csv'} lacks rows or columns; get a whole copy")
        return rounds

    @cached_property
    def runs(self) -> pd.DataFrame:
        return read_csv(self.folder / "runs.csv")

    @cached_property
    def partitions(self) -> pd.DataFrame:
        return read_csv(self.folder / "partitions.csv")

    @cached_property
    def summary(self) -> pd.DataFrame:
        return read_csv(self.folder / "summary.csv")
