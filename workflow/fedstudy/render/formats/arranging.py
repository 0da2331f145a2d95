"""Fix the places of a figure's parts, once for all the formats that it is saved in."""

from itertools import pairwise

from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.ticker import FixedLocator

GAP = 2  # pixels that must stay free between two names along an axis


def arrange(figure: Figure) -> None:
    """This is the slow part of drawing. Left to itself, each `savefig` would do it again."""
    engine = figure.get_layout_engine()
    if engine is None:
        return
    FigureCanvasAgg(figure)
    engine.execute(figure)
    if crowded := [axes for axes in figure.axes if _names_overlap(axes)]:
        _stand_names_upright(figure, crowded)
        engine.execute(figure)
    figure.set_layout_engine(None)


def pin_unused_labels(figure: Figure) -> None:
    """Matplotlib measures every tick to place an axis's label, even an empty one."""
    for axes in figure.axes:
        for axis in (axes.xaxis, axes.yaxis):
            if not axis.get_label_text():
                axis.set_label_coords(0, 0)


def _names_overlap(axes: Axes) -> bool:
    if not isinstance(axes.xaxis.get_major_locator(), FixedLocator):
        return False
    names = [name for name in axes.get_xticklabels() if not name.get_rotation()]
    extents = sorted(tuple(name.get_window_extent().intervalx) for name in names)
    return any(end + GAP > start for (_, end), (start, _) in pairwise(extents))


def _stand_names_upright(figure: Figure, crowded: list[Axes]) -> None:
    """The figure grows by the room that they take, so that the panels keep their height."""
    names = [name for axes in crowded for name in axes.get_xticklabels()]
    longest = max(name.get_window_extent().width for name in names) / figure.dpi
    rows = {round(axes.bbox.y0) for axes in crowded}
    figure.set_figheight(figure.get_figheight() + len(rows) * max(0, longest - 0.1))
    for axes in crowded:
        axes.tick_params("x", rotation=90)
