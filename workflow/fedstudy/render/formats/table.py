"""A table as plain text cells, which LaTeX, HTML and the terminal each lay out."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

BLANK = "–"


@dataclass(frozen=True)
class Cell:
    text: str
    bold: bool = False


Row = list[Cell]


@dataclass(frozen=True)
class Table:
    name: str  # of its file
    caption: str
    columns: list[str]
    blocks: list[list[Row]]  # of rows, with a rule between blocks
    labels: int  # how many columns, from the left, hold text
    groups: list[tuple[str, int]] = field(default_factory=list)  # headings over runs of columns
    notes: list[str] = field(default_factory=list)
    repeated: int = 0  # how many columns, from the left, are the same throughout a block

    def shown(self) -> Iterator[list[Row]]:
        """The blocks, with what is repeated given only in the first row."""
        for first, *rest in self.blocks:
            yield [first, *([Cell("")] * self.repeated + row[self.repeated :] for row in rest)]

    def as_text(self) -> str:
        rows = [
            self.columns,
            *([cell.text for cell in row] for block in self.shown() for row in block),
        ]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = (
            "  ".join(
                text.ljust(width) if index < self.labels else text.rjust(width)
                for index, (text, width) in enumerate(zip(row, widths, strict=True))
            )
            for row in rows
        )
        return "\n".join([self.caption, *lines, *self.notes])

    def narrowed(self, most: int) -> list["Table"]:
        """Tables of at most `most` number columns, each with the label columns."""
        return [
            replace(
                self,
                columns=self.columns[: self.labels] + self.columns[start : start + most],
                blocks=[
                    [row[: self.labels] + row[start : start + most] for row in block]
                    for block in self.blocks
                ],
            )
            for start in range(self.labels, len(self.columns), most)
        ]


def cells(*texts: object) -> Row:
    return [Cell(str(text)) for text in texts]


def number(value: float, places: int, *, signed: bool = False) -> str:
    if math.isnan(value):
        return BLANK
    if math.isinf(value):
        return "∞" if value > 0 else "−∞"
    form = f"{'+' if signed else ''}z.{f'{places}f' if abs(value) < 1e6 else '1e'}"
    return format(value, form).replace("-", "−")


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


def interval(low: float, high: float) -> str:
    return BLANK if math.isnan(low) else f"[{percent(low)}, {percent(high)}]"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
