"""How an experiment's scores are named and written, whatever its datasets' metrics."""

import math
from typing import Any

import numpy as np
import pandas as pd

from fedstudy.core.metrics import FRACTION, Score
from fedstudy.render.formats.table import BLANK, number
from fedstudy.render.formats.units import shown_unit

MIXED = Score("score", "score", "Score", "", "higher")
DIGITS = 4  # significant, of a typical score that is no fraction


class Scores:
    """A `row` is one of summary.csv, or of pooled.csv where the datasets' scores are alike."""

    def __init__(self, by_dataset: dict[str, Score], summary: pd.DataFrame) -> None:
        self.by_dataset = by_dataset
        distinct = set(by_dataset.values())
        self.is_mixed = len(distinct) > 1
        self.common = MIXED if self.is_mixed else distinct.pop()
        self.are_fractions = all(score.unit == FRACTION for score in by_dataset.values())
        self._places = {
            label: _places(score, summary.loc[summary["dataset"] == label, "score_mean"])
            for label, score in by_dataset.items()
        }

    @property
    def words(self) -> str:
        """Such as "accuracy", within a sentence."""
        return self.common.words

    @property
    def capitalised(self) -> str:
        return self.words[0].upper() + self.words[1:]

    @property
    def unit(self) -> str:
        return "%" if self.are_fractions else self.common.unit

    @property
    def in_unit(self) -> str:
        """Such as "accuracy in %"."""
        return f"{self.words} in {self.unit}" if self.unit else self.words

    def heading(self, name: str) -> str:
        return f"{name} ({self.unit})" if self.unit else name

    def dataset_heading(self, label: str) -> str:
        """With its metric, where the datasets differ in that."""
        return f"{label} ({self.by_dataset[label].words})" if self.is_mixed else label

    @property
    def notes(self) -> list[str]:
        """What a reader cannot tell from the headings."""
        if not self.is_mixed:
            return ["Lower is better."] if self.common.better == "lower" else []
        each = "; ".join(f"{label}, {_described(one)}" for label, one in self.by_dataset.items())
        return [f"Each dataset has its own score: {each}."]

    def of(self, row: Any) -> Score:
        return self.by_dataset[self._dataset(row)]

    def factor(self, row: Any) -> int:
        return 100 if self.of(row).unit == FRACTION else 1

    def text(self, row: Any, value: float, *, signed: bool = False) -> str:
        return number(self.factor(row) * value, self._places[self._dataset(row)], signed=signed)

    def with_unit(self, row: Any, value: float) -> str:
        unit = self.of(row).unit
        return self.text(row, value) + ("%" if unit == FRACTION else f" {unit}".rstrip())

    def spread(self, row: Any, mean: float, std: float) -> str:
        return self.text(row, mean) + ("" if math.isnan(std) else f" ± {self.text(row, std)}")

    def bounds(self, row: Any, low: float, high: float) -> str:
        return BLANK if math.isnan(low) else f"[{self.text(row, low)}, {self.text(row, high)}]"

    def brief(self, row: Any, value: float) -> str:
        """With a digit less, for a figure. The `value` is already as shown."""
        return number(value, max(0, self._places[self._dataset(row)] - 1))

    def shown(self, frame: pd.DataFrame, *columns: str) -> pd.DataFrame:
        """With fractions in these columns as percentages."""
        in_percent = [label for label, one in self.by_dataset.items() if one.unit == FRACTION]
        factors = np.where(frame["dataset"].isin(in_percent), 100, 1)
        return frame.assign(**{column: factors * frame[column] for column in columns})

    def _dataset(self, row: Any) -> str:
        return getattr(row, "dataset", next(iter(self.by_dataset)))


def best_of(score: Score, values: pd.Series) -> float:
    return score.sign * (score.sign * values).max()


def worst_of(score: Score, values: pd.Series) -> float:
    return score.sign * (score.sign * values).min(skipna=False)


def _places(score: Score, values: pd.Series) -> int:
    typical = values[np.isfinite(values)].abs().median()
    if score.unit == FRACTION or not typical > 0:
        return 2
    return max(0, DIGITS - 1 - math.floor(math.log10(typical)))


def _described(score: Score) -> str:
    unit = shown_unit(score)
    lower = " (lower is better)" if score.better == "lower" else ""
    return score.words + (f" in {unit}" if unit else "") + lower
