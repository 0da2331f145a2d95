"""What all figures share: their look, their panels, and one style per strategy."""

import io
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from textwrap import fill
from typing import Any

import matplotlib as mpl
import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from fedstudy.study.schema import Study

PAGE_WIDTH, PAGE_HEIGHT = 7.16, 7.0  # inches of IEEEtran's page, less legend and caption
LOOK = {
    "text.parse_math": False,  # a label may hold $
    "axes.formatter.use_mathtext": False,
    "pdf.fonttype": 42,
    "font.family": "DejaVu Sans",
    "grid.color": "0.92",
    "legend.frameon": False,
    **dict.fromkeys(
        [
            "axes.titlesize",
            "axes.labelsize",
            "figure.labelsize",
            "legend.fontsize",
            "legend.title_fontsize",
        ],
        8,
    ),
    **dict.fromkeys(["xtick.labelsize", "ytick.labelsize"], 7),
}
# seaborn's colour-blind palette, with its closest pairs far apart.
COLOURS = [sns.color_palette("colorblind")[n] for n in (0, 1, 2, 3, 4, 9, 7, 5, 6, 8)]
MARKERS = "osD^vPX<>*h"


@dataclass(frozen=True)
class Picture:
    """A figure with a panel for each group of a frame's rows."""

    name: str  # of its files
    caption: str
    draw: Callable[["Sheet"], Figure]
    frame: pd.DataFrame
    by: list[str]
    across: int = 3
    height: float = 1.9  # of a panel, in inches

    def pages(self) -> Iterator["Picture"]:
        """As many pictures as it takes for each to fit a page at full size."""
        panels = self.across * max(1, int(PAGE_HEIGHT / self.height))
        page_of = self.frame.groupby(self.by, sort=False).ngroup() // panels
        for page, rows in self.frame.groupby(page_of):
            more: Any = {"name": f"{self.name}.{page + 1}", "caption": f"{self.caption} Continued."}
            yield replace(self, frame=rows, **(more if page else {}))

    def files(self) -> dict[str, bytes]:
        png, pdf = io.BytesIO(), io.BytesIO()
        with mpl.rc_context(sns.plotting_context("paper") | sns.axes_style("whitegrid") | LOOK):
            figure = self.draw(Sheet(self))
            figure.savefig(png, format="png", dpi=150)
            figure.set_layout_engine("none")  # laying out is the slow part, and is done
            figure.savefig(pdf, format="pdf", metadata={"CreationDate": None})
        return {
            f"figures/{self.name}.png": png.getvalue(),
            f"figures/{self.name}.pdf": pdf.getvalue(),
        }


class Styles:
    """Past ten strategies the colours repeat, with dashes and hatching to tell them apart."""

    def __init__(self, study: Study) -> None:
        places = {label: divmod(n, len(COLOURS)) for n, label in enumerate(study.strategies)}
        self.colours = {label: COLOURS[n] for label, (_, n) in places.items()}
        self.hatches = {label: ("", "////", "....")[lap % 3] for label, (lap, _) in places.items()}
        self.lines: dict[str, dict[str, Any]] = {
            label: {
                "color": COLOURS[n],
                "linestyle": ("-", "--", ":")[lap % 3],
                "marker": MARKERS[(lap * len(COLOURS) + n) % len(MARKERS)],
                "markersize": 3.5,
                "markeredgewidth": 0,
                "linewidth": 1.1,
            }
            for label, (lap, n) in places.items()
        }

    def handles(self, labels: list[str]) -> dict[str, Any]:
        return {label: Line2D([], [], **self.lines[label]) for label in labels}


class Sheet:
    """A picture's empty panels. Iterating gives each with its rows."""

    def __init__(self, picture: Picture) -> None:
        self.frame, self.groups = picture.frame, list(picture.frame.groupby(picture.by, sort=False))
        across = min(picture.across, len(self.groups))
        down = math.ceil(len(self.groups) / across)
        height = picture.height * (1.3 if down == 1 else down) + 0.3
        self.figure = Figure(figsize=(PAGE_WIDTH, height), layout="constrained")
        self.axes = self.figure.subplots(down, across, squeeze=False).ravel()
        self.characters = 100 // across
        for unused in self.axes[len(self.groups) :]:
            unused.remove()

    def __iter__(self) -> Iterator[tuple[Axes, pd.DataFrame]]:
        for axes, (labels, rows) in zip(self.axes, self.groups, strict=False):
            yield axes, rows
            axes.set(title=fill(", ".join(labels), self.characters), xlabel="", ylabel="")

    def finish(self, x: str, y: str, legend: dict[str, Any] | None = None) -> Figure:
        if x:
            self.figure.supxlabel(x)
        panels = self.figure.get_figheight()
        if legend:
            labels = [fill(label, 40) for label in legend]
            across = max(1, min(4, 120 // (min(40, max(map(len, labels))) + 8)))
            lines = math.ceil(sum(label.count("\n") + 1 for label in labels) / across)
            self.figure.set_figheight(self.figure.get_figheight() + 0.18 * lines)
            self.figure.legend(legend.values(), labels, loc="outside upper center", ncols=across)
        if y:
            self.figure.supylabel(y, y=panels / 2 / self.figure.get_figheight())
        return self.figure


def key_entry(colour: Any, **style: Any) -> Line2D:
    """A marker for a legend, or with a `linestyle` a line."""
    return Line2D([], [], **{"color": colour, "linestyle": "", **style})


def plot_band(axes: Axes, rows: pd.DataFrame, x: str, y: str, style: dict[str, Any]) -> None:
    """A mean with the range over seeds. A seed that is not finite ends the line."""
    values = rows[y].where(np.isfinite(rows[y])).groupby(rows[x])
    mean = values.mean(skipna=False)
    axes.plot(mean.index, mean, markevery=max(1, len(mean) // 6), **style)
    low, high = values.min(skipna=False), values.max(skipna=False)
    axes.fill_between(mean.index, low, high, color=style["color"], alpha=0.18, linewidth=0)
    if len(finite := mean.dropna()) and finite.index[-1] != mean.index[-1]:
        axes.plot(finite.index[-1], finite.iloc[-1], "x", color=style["color"], markeredgewidth=1.5)


def log_scale(axes: Axes, which: str) -> None:
    """With plain numbers on the ticks, since mathtext is off."""
    axes.set(**{f"{which}scale": "log"})
    axis = getattr(axes, f"{which}axis")
    low, high = axis.get_view_interval()
    steps = (1,) if high / low > 300 else (1, 2, 5) if high / low > 4 else (1, 1.5, 2, 3, 4, 6, 8)
    is_narrow = high / low < 1.8
    axis.set_major_locator(
        mpl.ticker.MaxNLocator(4) if is_narrow else mpl.ticker.LogLocator(subs=steps)
    )
    axis.set_major_formatter(lambda value, _: f"{value:g}")
    axis.set_minor_locator(mpl.ticker.NullLocator())
