"""What all figures share: their look, their panels, and one style per strategy."""

import io
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from textwrap import fill
from typing import Any

import matplotlib as mpl
import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import LogLocator, MaxNLocator, NullLocator

from fedstudy.render.outline import Layout, figure_file
from fedstudy.study.schema import Study

PAGE_WIDTH = 7.16  # inches of IEEEtran's page
LOOK = {
    "text.parse_math": False,  # a label may hold $
    "axes.formatter.use_mathtext": False,
    "pdf.fonttype": 42,
    "font.family": "DejaVu Sans",
    "grid.color": "0.92",
    "legend.frameon": False,
    "axes.titlesize": 8,
    "axes.labelsize": 8,
    "figure.labelsize": 8,
    "legend.fontsize": 8,
    "legend.title_fontsize": 8,
    "xtick.labelsize": 7,
    "ytick.labelsize": 7,
}
# seaborn's colour-blind palette, with its closest pairs far apart.
COLOURS = [sns.color_palette("colorblind")[n] for n in (0, 1, 2, 3, 4, 9, 7, 5, 6, 8)]
MARKERS = "osD^vPX<>*h"
DASHES = ("-", "--", ":")
HATCHES = ("", "////", "....")


@dataclass(frozen=True)
class Picture:
    """A figure with its caption. It is drawn only when its files are asked for."""

    name: str  # of its files
    caption: str
    draw: Callable[[], Figure]

    def files(self) -> dict[str, bytes]:
        png = io.BytesIO()
        pdf = io.BytesIO()
        with mpl.rc_context(sns.plotting_context("paper") | sns.axes_style("whitegrid") | LOOK):
            figure = self.draw()
            figure.savefig(png, format="png", dpi=150)
            figure.set_layout_engine("none")  # laying out is the slow part, and is done
            figure.savefig(pdf, format="pdf", metadata={"CreationDate": None})
        return {
            figure_file(self.name, "png"): png.getvalue(),
            figure_file(self.name, "pdf"): pdf.getvalue(),
        }


class Styles:
    """Each strategy's look. Past ten the colours repeat, with other dashes and hatching."""

    def __init__(self, study: Study) -> None:
        self.colours = {}
        self.hatches = {}
        self.lines: dict[str, dict[str, Any]] = {}
        for place, label in enumerate(study.strategies):
            lap = place // len(COLOURS)
            self.colours[label] = COLOURS[place % len(COLOURS)]
            self.hatches[label] = HATCHES[lap % len(HATCHES)]
            self.lines[label] = {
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
            _plot_band(axes, own[x], own[y], self.lines[strategy] | style)


class Panels:
    """One page's empty panels, one for each group of rows. Iterating gives each with its rows."""

    def __init__(self, frame: pd.DataFrame, layout: Layout) -> None:
        self.frame = frame
        self.groups = list(frame.groupby(layout.by, sort=False))
        across = min(layout.across, len(self.groups))
        down = math.ceil(len(self.groups) / across)
        height = layout.height * (1.3 if down == 1 else down) + 0.3
        self.figure = Figure(figsize=(PAGE_WIDTH, height), layout="constrained")
        self.axes = self.figure.subplots(down, across, squeeze=False).ravel()
        self.characters = 100 // across  # that fit across a panel
        for unused in self.axes[len(self.groups) :]:
            unused.remove()

    def __iter__(self) -> Iterator[tuple[Axes, pd.DataFrame]]:
        for axes, (labels, rows) in zip(self.axes, self.groups, strict=False):
            yield axes, rows
            axes.set(title=fill(", ".join(labels), self.characters), xlabel="", ylabel="")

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
        labels = [fill(label, 40) for label in legend]
        longest = min(40, max(map(len, labels)))
        across = max(1, min(4, 120 // (longest + 8)))
        lines = math.ceil(sum(label.count("\n") + 1 for label in labels) / across)
        self.figure.set_figheight(self.figure.get_figheight() + 0.18 * lines)
        self.figure.legend(legend.values(), labels, loc="outside upper center", ncols=across)


def legend_entry(colour: Any, **style: Any) -> Line2D:
    """A marker for a legend, or with a `linestyle` a line."""
    return Line2D([], [], **{"color": colour, "linestyle": "", **style})


def _plot_band(axes: Axes, x: pd.Series, y: pd.Series, style: dict[str, Any]) -> None:
    """A seed that is not finite ends the line. Places where no seed has a value are skipped."""
    is_measured = y.notna().groupby(x).transform("any")
    values = y.where(np.isfinite(y))[is_measured].groupby(x[is_measured])
    mean = values.mean(skipna=False)
    axes.plot(mean.index, mean, **{"markevery": max(1, len(mean) // 6)} | style)
    low = values.min(skipna=False)
    high = values.max(skipna=False)
    axes.fill_between(mean.index, low, high, color=style["color"], alpha=0.18, linewidth=0)
    finite = mean.dropna()
    if len(finite) and finite.index[-1] != mean.index[-1]:
        axes.plot(finite.index[-1], finite.iloc[-1], "x", color=style["color"], markeredgewidth=1.5)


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
