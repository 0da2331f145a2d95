"""How much room text takes, counted in Latin letters."""

import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from textwrap import fill

from rich.cells import cell_len

LONGEST_ENTRIES = (40, 20)  # a legend's labels wrap at one of these
MARKER_WIDTH = 6  # of an entry, with the gaps on both sides
LETTERS_PER_INCH = 16.5
LINES_PER_INCH = 6.5


def is_wide(letter: str) -> bool:
    """Chinese, Japanese and Korean letters take the room of two others."""
    return unicodedata.east_asian_width(letter) in "WF"


def width_of(text: str) -> int:
    """Of its longest line."""
    return max(map(cell_len, text.split("\n")))


def in_columns(rows: Sequence[Sequence[str]], numbers_from: int | None = None) -> list[str]:
    """A line for each row. Columns of numbers are aligned on the right."""
    widths = [max(map(width_of, column)) for column in zip(*rows, strict=True)]

    def padded(column: int, text: str) -> str:
        gap = " " * (widths[column] - width_of(text))
        return text + gap if numbers_from is None or column < numbers_from else gap + text

    return ["  ".join(padded(*entry) for entry in enumerate(row)).rstrip() for row in rows]


def wrapped(text: str, width: int) -> str:
    letters = max(1, width * len(text) // max(1, width_of(text)))
    return fill(text, letters, break_on_hyphens=False)


@dataclass(frozen=True)
class LegendShape:
    """A legend's entries as they wrap, and how many stand side by side."""

    labels: list[str]
    across: int

    @classmethod
    def of(cls, labels: Iterable[str], inches: float) -> "LegendShape":
        """The lowest shape that fits."""
        labels = list(labels)
        most = 4 if len(labels) <= 12 else 6
        shapes = [
            cls([wrapped(label, longest) for label in labels], across)
            for longest in LONGEST_ENTRIES
            for across in range(most, 0, -1)
        ]
        fitting = [shape for shape in shapes if shape.width <= inches]
        return min(fitting, key=lambda shape: shape.height, default=shapes[-1])

    @property
    def columns(self) -> list[list[str]]:
        """As matplotlib fills them: the first ones take an entry more."""
        each, more = divmod(len(self.labels), self.across)
        starts = [column * each + min(column, more) for column in range(self.across + 1)]
        return [self.labels[start:end] for start, end in pairwise(starts) if start < end]

    @property
    def width(self) -> float:
        """In inches."""
        letters = sum(max(map(width_of, column)) + MARKER_WIDTH for column in self.columns)
        return letters / LETTERS_PER_INCH

    @property
    def height(self) -> float:
        """In inches."""
        lines = (sum(label.count("\n") + 1 for label in column) for column in self.columns)
        return max(lines) / LINES_PER_INCH
