"""What all figures share: their look, their panels, and one style per strategy."""

import io
import math
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import matplotlib as mpl
import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import LogLocator, MaxNLocator, NullLocator

from fedstudy.render.formats.arranging import arrange, pin_unused_labels
from fedstudy.render.formats.bands import plot_band
from fedstudy.render.formats.fonts import OWN_FONT, use_installed_fonts
from fedstudy.render.formats.svg import STRATEGY, svg_source
from fedstudy.render.formats.widths import LegendShape, wrapped
from fedstudy.render.outline import STILL_FORMATS, Layout, figure_file
from fedstudy.study.schema import Study

PAGE_WIDTH = Layout.width
DOTS_PER_INCH = 150
LOOK = {
    "text.parse_math": False,  # a label may hold $
    "axes.formatter.use_mathtext": False,
    "pdf.fonttype": 42,
    "font.family": "sans-serif",
    "font.sans-serif": [OWN_FONT],
    "grid.color": "0.92",
    "legend.frameon": False,
    "axes.titlesize": 8,
    "axes.labelsize": 8,
    "figure.labelsize": 8,
    "legend.fontsize": 7.5,
    "legend.handlelength": 1.8,
    "legend.handletextpad": 0.5,
    "legend.columnspacing": 1.2,
    "legend.labelspacing": 0.4,
    "legend.borderpad": 0.1,
    "legend.borderaxespad": 0.2,
    "legend.title_fontsize": 8,
    "xtick.labelsize": 7,
    "ytick.labelsize": 7,
    "xtick.major.size": 0,
    "ytick.major.size": 0,
    "axes.titlepad": 4,
    "axes.titley": 1.0,  # or matplotlib measures every tick to place a title, each time it draws
}
STAMP: dict[str, Any] = {"color": "firebrick", "fontsize": 7, "weight": "bold", "va": "bottom"}
# seaborn's colour-blind palette, with its closest pairs far apart.
COLOURS = [sns.color_palette("colorblind")[n] for n in (0, 1, 2, 3, 4, 9, 7, 5, 6, 8)]
MARKERS = "osD^vPX<>*h"
DASHES = ("-", "--", ":", "-.", (0, (8, 1)))
HATCHES = ("", "////", "\\" * 4, "xxxx", "----")  # dots would make an SVG file many times larger


@dataclass(frozen=True)
class Picture:
    """A figure with its caption. It is drawn only when its files are asked for."""

    name: str  # of its files
    caption: str
    draw: Callable[[], Figure]
    formats: tuple[str, ...] = STILL_FORMATS
    is_for_column: bool = False  # the same figure as another, at one column's width
    stamp: str = ""  # a warning that must show even where the caption does not

    def files(self) -> dict[str, bytes]:
        with self._drawn() as figure:
            pin_unused_labels(figure)
            return {
                figure_file(self.name, kind): self._saved(figure, kind) for kind in self.formats
            }

    def figure(self) -> Figure:
        with self._drawn() as figure:
            figure.draw_without_rendering()  # ticks take their look only when they are first drawn
            return figure

    @contextmanager
    def _drawn(self) -> Iterator[Figure]:
        with mpl.rc_context(sns.plotting_context("paper") | sns.axes_style("whitegrid") | LOOK):
            with warnings.catch_warnings():  # seaborn measures text before it has all its fonts
                warnings.filterwarnings("ignore", "Glyph .* missing from font")
                figure = self.draw()
            if self.stamp:
                figure.text(0.003, 0.003, self.stamp, **STAMP)
            mpl.rcParams.update(use_installed_fonts(figure))
            figure.set_dpi(DOTS_PER_INCH)
            arrange(figure)
            yield figure

    def _saved(self, figure: Figure, kind: str) -> bytes:
        if kind == "svg":
            return svg_source(figure, self.name)
        file = io.BytesIO()
        metadata = {"CreationDate": None} if kind == "pdf" else None
        figure.savefig(file, format=kind, dpi=DOTS_PER_INCH, metadata=metadata)
        return file.getvalue()


class Styles:
    """Each strategy's look. Past ten the colours repeat, with other dashes and hatching."""

    def __init__(self, study: Study) -> None:
        self.colours = {}
        self.hatches = {}
        self.ids = {}  # as an artist's `gid`, this lets a reader of the report hide it
        self.lines: dict[str, dict[str, Any]] = {}
        for place, label in enumerate(study.strategies):
            lap = place // len(COLOURS)
            self.colours[label] = COLOURS[place % len(COLOURS)]
            self.hatches[label] = HATCHES[lap % len(HATCHES)]
            self.ids[label] = f"{STRATEGY}{place}"
            self.lines[label] = {
                "gid": self.ids[label],
                "color": self.colours[label],
                "linestyle": DASHES[lap % len(DASHES)],
                "marker": MARKERS[place % len(MARKERS)],
                "markersize": 3.5,
                "markeredgewidth": 0,
                "linewidth": 1.1,
            }

    def legend(self, rows: pd.DataFrame) -> dict[str, Any]:
        """An entry for each strategy in `rows`."""
        return {label: Line2D([], [], **self.lines[label]) for label in rows["strategy"].unique()}

    def plot_bands(self, axes: Axes, rows: pd.DataFrame, x: str, y: str, **style: Any) -> None:
        """Each strategy's mean, with the range over seeds."""
        for strategy, own in rows.groupby("strategy", sort=False):
            plot_band(axes, own[x], own[y], self.lines[strategy] | style)


class Panels:
    """One page's empty panels, one for each group of rows. Iterating gives each with its rows."""

    def __init__(self, frame: pd.DataFrame, layout: Layout) -> None:
        self.frame = frame
        self.groups = list(frame.groupby(layout.by, sort=False))
        across = min(layout.across, len(self.groups))
        down = math.ceil(len(self.groups) / across)
        height = layout.height * (1.3 if down == 1 else down) + 0.3
        self.figure = Figure(figsize=(layout.width, height), layout="constrained")
        self.axes = self.figure.subplots(down, across, squeeze=False).ravel()
        self.characters = int(13.4 * layout.width) // across  # that fit across a panel
        for unused in self.axes[len(self.groups) :]:
            unused.remove()

    def __iter__(self) -> Iterator[tuple[Axes, pd.DataFrame]]:
        for axes, (labels, rows) in zip(self.axes, self.groups, strict=False):
            yield axes, rows
            axes.set_title(wrapped(", ".join(labels), self.characters))

    def finish(self, x: str, y: str, legend: dict[str, Any] | None = None) -> Figure:
        height_of_panels = self.figure.get_figheight()
        if x:
            self.figure.supxlabel(x)
        if legend:
            self._add_legend(legend)
        if y:
            self.figure.supylabel(y, y=height_of_panels / 2 / self.figure.get_figheight())
        return self.figure

    def _add_legend(self, legend: dict[str, Any]) -> None:
        shape = LegendShape.of(legend, self.figure.get_figwidth())
        self.figure.set_figheight(self.figure.get_figheight() + shape.height)
        drawn = self.figure.legend(
            legend.values(), shape.labels, loc="outside upper center", ncols=shape.across
        )
        for entry, *parts in zip(legend.values(), drawn.legend_handles, drawn.texts, strict=True):
            for part in filter(None, parts):
                part.set_gid(entry.get_gid())


def empty_figure(layout: Layout) -> Figure:
    """In place of a page none of whose runs has finished."""
    figure = Figure(figsize=(layout.width, 0.5))
    figure.text(0.5, 0.5, "No finished runs", ha="center", va="center")
    return figure


def legend_entry(colour: Any, **style: Any) -> Line2D:
    """A marker for a legend, or with a `linestyle` a line."""
    return Line2D([], [], **{"color": colour, "linestyle": "", **style})


def whole_rounds(axes: Axes) -> None:
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))


def log_scale(axes: Axes, which: str) -> None:
    """With plain numbers on the ticks, since mathtext is off."""
    axes.set(**{f"{which}scale": "log"})
    axis = getattr(axes, f"{which}axis")
    low, high = axis.get_view_interval()
    if high / low > 300:
        axis.set_major_locator(LogLocator())
    elif high / low > 4:
        axis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    elif high / low >= 1.8:
        axis.set_major_locator(LogLocator(subs=(1, 1.5, 2, 3, 4, 6, 8)))
    else:
        axis.set_major_locator(MaxNLocator(4))
    axis.set_major_formatter(lambda value, _: f"{value:g}")
    axis.set_minor_locator(NullLocator())
