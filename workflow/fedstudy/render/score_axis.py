"""The axis along which a figure shows scores."""

from matplotlib.axes import Axes

from fedstudy.core.metrics import FRACTION, Score
from fedstudy.render.formats.canvas import Panels
from fedstudy.render.formats.units import heading
from fedstudy.render.formats.widths import wrapped
from fedstudy.render.scores import Scores

ROUNDING = 1e-6
LONGEST_LINE = 22  # of a label beside one panel


def score_axis(panels: Panels, scores: Scores, which: str = "y", words: str = "{}") -> str:
    """Call this once the panels are drawn. It returns the label that they share, for `finish`.

    Where their metrics differ, each panel gets a label of its own, and none is shared.
    `words` is the label, with {} for the metric's name.
    """
    metrics = [scores.of(rows.iloc[0]) for _, rows in panels.groups]
    is_shared = len(set(metrics)) == 1
    for axes, metric in zip(panels.axes, metrics, strict=False):
        if metric.unit == FRACTION:
            end_at_100(axes, which)
        if not is_shared:
            label = _label(metric, words)
            axes.set(**{f"{which}label": wrapped(label, LONGEST_LINE) if which == "y" else label})
    return _label(metrics[0], words) if is_shared else ""


def end_at_100(axes: Axes, which: str = "y") -> None:
    """Keep an axis of percentages within 0 and 100, unless a plug-in's values leave that range."""
    lowest, highest = getattr(axes.dataLim, f"interval{which}")
    low, high = getattr(axes, f"get_{which}lim")()
    if lowest >= -ROUNDING:
        low = max(low, 0)
    if highest <= 100 + ROUNDING:
        high = min(high, 100)
    axes.set(**{f"{which}lim": (low, high)})
    for line in axes.lines:  # a line at 100 would be cut in half
        line.set(clip_on=False, in_layout=False, zorder=3)


def _label(metric: Score, words: str) -> str:
    text = words.format(metric.words)
    return heading(text[0].upper() + text[1:], metric)
