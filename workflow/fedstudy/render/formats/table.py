"""A table as plain text, which LaTeX, HTML and the terminal each lay out."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import groupby

import pandas as pd

from fedstudy.render.formats.widths import in_columns

BLANK = "–"


@dataclass(frozen=True)
class Text:
    """What stands in one column of one row."""

    text: str
    bold: bool = False


Row = list[Text]


@dataclass(frozen=True)
class Table:
    """Rows in blocks, with columns of labels on the left and of numbers on the right."""

    name: str  # of its file
    caption: str
    columns: list[str]
    blocks: list[list[Row]]  # with a rule between blocks
    labels: int  # how many columns, from the left, hold labels
    groups: list[tuple[str, int]] = field(default_factory=list)  # headings over runs of columns
    notes: list[str] = field(default_factory=list)
    repeated: int = 0  # how many columns, from the left, are the same throughout a block
    most_across: int | None = None  # columns of numbers on a page; more continue on the next
    stamp: str = ""  # a warning that must show even where the caption does not

    def shown(self) -> Iterator[list[Row]]:
        """The blocks, with what is repeated given only in the first row."""
        blanks = [Text("")] * self.repeated
        for first, *rest in self.blocks:
            yield [first, *(blanks + row[self.repeated :] for row in rest)]

    def as_text(self, most_across: int | None = None) -> str:
        """Further columns of numbers continue below, under the same caption and notes."""
        parts = self.narrowed(most_across) if most_across else [self]
        grids = "\n\n".join(part._grid() for part in parts)
        return "\n".join([self.caption, grids, *self.notes])

    def _grid(self) -> str:
        rows = [self.columns]
        rows += [[one.text for one in row] for block in self.shown() for row in block]
        return "\n".join(in_columns(rows, numbers_from=self.labels))

    def narrowed(self, most: int) -> list["Table"]:
        """Tables of at most `most` columns of numbers, each with the labels."""
        tables = []
        for start in range(self.labels, len(self.columns), most):
            kept = slice(start, start + most)
            columns = self.columns[: self.labels] + self.columns[kept]
            blocks = [[row[: self.labels] + row[kept] for row in block] for block in self.blocks]
            groups = self._groups_over(start - self.labels, most)
            tables.append(replace(self, columns=columns, blocks=blocks, groups=groups))
        return tables

    def _groups_over(self, first: int, count: int) -> list[tuple[str, int]]:
        """The headings over `count` columns of numbers, from the `first` on."""
        headings = [heading for heading, span in self.groups for _ in range(span)]
        return [(heading, len(list(run))) for heading, run in groupby(headings[first:][:count])]


def texts(*values: object) -> Row:
    return [Text(str(value)) for value in values]


def number(value: float, places: int, *, signed: bool = False) -> str:
    if pd.isna(value):
        return BLANK
    if math.isinf(value):
        return "∞" if value > 0 else "−∞"
    sign = "+" if signed else ""
    digits = f"{places}f" if abs(value) < 1e6 else "1e"
    return format(value, f"{sign}z.{digits}").replace("-", "−")


def significant(value: float) -> str:
    """Four significant digits, for a number whose size is not known beforehand."""
    return f"{value:z.4g}".replace("-", "−") if math.isfinite(value) else number(value, 0)


def upper_bound(value: float) -> str:
    """Three significant digits, rounded up, so that it stays a bound."""
    if not 0 < value < math.inf:
        return number(value, 0)
    places = max(0, 2 - math.floor(math.log10(value)))
    return number(math.ceil(value * 10**places) / 10**places, places)


def percent(value: float, *, signed: bool = False) -> str:
    return number(100 * value, 2, signed=signed)


def spread(mean: float, std: float) -> str:
    return percent(mean) + ("" if math.isnan(std) else f" ± {percent(std)}")


def p_value(value: float) -> str:
    return "<0.001" if value < 0.001 else number(value, 3)


def bounds(low: float, high: float, places: int) -> str:
    return BLANK if math.isnan(low) else f"[{number(low, places)}, {number(high, places)}]"
