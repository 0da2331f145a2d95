"""Times, sizes and scores, as commands print them."""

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
