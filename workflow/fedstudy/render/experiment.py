"""One experiment's share of the results, with what its tables and figures have in common."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import pandas as pd

from fedstudy.analysis.results import SETTING, Results
from fedstudy.render.formats.table import Row, Table, cells, counted
from fedstudy.study.schema import AXIS_OF

DIVERGED = (
    "† A run diverged: its weights or loss stopped being finite. It counts in the mean with the "
    "accuracy it then had, and with infinite loss, and its cell is never bold."
)


def mark(row: Any) -> str:
    return "†" if row.diverged else ""


def caveats(results: Results, summary: pd.DataFrame) -> list[str]:
    """What any table of these cells must admit."""
    notes = [DIVERGED] if summary["diverged"].any() else []
    runs = results.runs[results.runs["experiment"].isin(summary["experiment"])]
    hardware = sorted({name for names in runs["hardware"] for name in names.split(" + ")})
    if len(hardware) > 1:
        notes.append(
            f"These runs come from different hardware ({'; '.join(hardware)}), so their times do "
            "not compare."
        )
    return notes


class Experiment:
    def __init__(self, results: Results, label: str) -> None:
        self.results, self.study, self.label = results, results.study, label
        self.name = self.study.file_names()[label]
        self.seeds = self.study.axis(label, "seeds")
        # The attack is worth a column or a title only where there is one.
        attacked = any(self.study.attacks[own].kind != "none" for own in self.axis("attack"))
        self.setting = SETTING[1:] if attacked or len(self.axis("attack")) > 1 else SETTING[1:-1]

    def axis(self, column: str) -> list[str]:
        return self.study.axis(self.label, AXIS_OF[column])

    def own(self, frame: pd.DataFrame) -> pd.DataFrame:
        return frame[frame["experiment"] == self.label]

    @cached_property
    def summary(self) -> pd.DataFrame:
        return self.own(self.results.summary)

    @cached_property
    def rounds(self) -> pd.DataFrame:
        return self.own(self.results.rounds)

    @cached_property
    def final(self) -> pd.DataFrame:
        return self.rounds[self.rounds["round"] == self.study.experiments[self.label].rounds]

    @property
    def size(self) -> str:
        own, sampled = self.study.experiments[self.label], self.study.sampled(self.label)
        share = f" ({sampled} a round)" if sampled < own.clients else ""
        return f"{counted(own.clients, 'client')}{share}, {counted(own.rounds, 'round')}"

    @property
    def title(self) -> str:
        return f"{self.label}: {self.size}"

    @property
    def over_seeds(self) -> str:
        return f"Means of {len(self.seeds)} seeds" if len(self.seeds) > 1 else "One seed"

    def table(
        self,
        topic: str,
        caption: str,
        columns: list[str],
        frame: pd.DataFrame,
        values: Callable[[Any], Row],
        *notes: str,
    ) -> Table:
        """A table with a row of `values` for each row of `frame`, in a block per setting."""
        blocks = [
            [cells(*labels, row.strategy + mark(row)) + values(row) for row in group.itertuples()]
            for labels, group in frame.groupby(self.setting, sort=False)
        ]
        return Table(
            name=f"{self.name}.{topic}",
            caption=f"{caption} ({self.title})",
            columns=[*map(str.capitalize, self.setting), "Strategy", *columns],
            blocks=blocks,
            labels=len(self.setting) + 1,
            repeated=len(self.setting),
            notes=[*notes, *caveats(self.results, frame)],
        )


def experiments(results: Results) -> list[Experiment]:
    return [Experiment(results, label) for label in results.study.experiments]
