"""Times, sizes and columns, as commands print them."""

from collections.abc import Sequence

from rich.cells import cell_len
from rich.filesize import decimal

from fedstudy.core.metrics import FRACTION, Score
from fedstudy.planning.needs import MEGABYTE


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{max(1, round(seconds))} s"
    hours, minutes = divmod(round(seconds / 60), 60)
    return f"{hours:,} h {minutes} min" if hours else f"{minutes} min"


def megabytes(count: float) -> str:
    return decimal(round(count * MEGABYTE))


def score_text(value: float | None, metric: Score) -> str:
    if value is None:
        return ""
    return f"{value:.2%}" if metric.unit == FRACTION else f"{value:.4g}"


def in_columns(rows: Sequence[Sequence[str]]) -> list[str]:
    """A line for each row. A Chinese or Japanese character takes the room of two others."""
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]
    lines = []
    for row in rows:
        pairs = zip(row, widths, strict=True)
        lines.append("  ".join(text + " " * (width - cell_len(text)) for text, width in pairs))
    return [line.rstrip() for line in lines]
