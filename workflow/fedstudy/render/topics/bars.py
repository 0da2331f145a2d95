"""The final score as bars, with a dot for each seed."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch, Rectangle
from seaborn.utils import relative_luminance

from fedstudy.analysis.results import CELL
from fedstudy.core.metrics import FRACTION
from fedstudy.render.experiment import ExperimentResults
from fedstudy.render.formats.canvas import Panels, Picture
from fedstudy.render.formats.widths import wrapped
from fedstudy.render.marks import explain_symbols, symbols
from fedstudy.render.score_axis import score_axis

NUMBERS_PER_INCH = 8.5  # more bars leave no room for their numbers
NUMBER_HEIGHT = 22  # on an axis from 0 to 100
DARK = 0.25  # the luminance of a bar below which its number is white


def figure(experiment: ExperimentResults) -> list[Picture]:
    scores = experiment.scores
    caption = f"Final test {scores.words} ({experiment.title}). Bars are means, and dots are seeds."
    caption = " ".join([caption + explain_symbols(experiment.summary), *scores.notes])
    final = scores.shown(experiment.final[[*CELL, "score"]], "score")
    marks = ["is_broken", "is_trivial", "personalised", "reference"]
    final = final.merge(experiment.summary[[*CELL, *marks]])
    return experiment.pictures("accuracy", caption, final, partial(_draw, experiment))


def _draw(experiment: ExperimentResults, panels: Panels) -> Figure:
    strategies = experiment.axis("strategy")
    distributions = experiment.axis("distribution")
    width = 0.9 / len(strategies)
    bars = len(strategies) * len(distributions)
    has_room = bars <= NUMBERS_PER_INCH * panels.figure.get_figwidth()
    styles = experiment.styles
    looks = {
        label: {
            "fc": styles.colours[label],
            "hatch": styles.hatches[label],
            "gid": styles.ids[label],
        }
        for label in strategies
    }
    scores = experiment.scores
    for axes, rows in panels:
        _set_range(axes, rows["score"], is_fraction=scores.of(rows.iloc[0]).unit == FRACTION)
        for (distribution, strategy), seeds in rows.groupby(["distribution", "strategy"]):
            offset = strategies.index(strategy) - (len(strategies) - 1) / 2
            x = distributions.index(distribution) + width * offset
            mean = seeds["score"].mean(skipna=False)
            height = mean if np.isfinite(mean) else 0
            [bar] = axes.bar(x, height, width, linewidth=0.3, **looks[strategy])
            value = scores.brief(seeds.iloc[0], mean) if has_room else ""
            _annotate(axes, bar, seeds["score"], value + symbols(seeds.iloc[0], "score"))
        room = max(8, panels.characters // len(distributions))
        axes.set_xticks(range(len(distributions)), [wrapped(one, room) for one in distributions])
        axes.xaxis.grid(visible=False)
        axes.set_xlim(-0.5, len(distributions) - 0.5)
    legend = {label: Patch(**look) for label, look in looks.items()}
    return panels.finish("", score_axis(panels, scores), legend)


def _set_range(axes: Axes, scores: pd.Series, *, is_fraction: bool) -> None:
    finite = scores[np.isfinite(scores)]
    if is_fraction and finite.between(0, 100).all():
        axes.set(ylim=(0, 100), yticks=range(0, 101, 20))
    else:
        room_for_numbers = 0.35 * (max(finite.abs(), default=0) or 1)
        axes.set_ylim(1.05 * min([0, *finite]), max([0, *finite]) + room_for_numbers)


def _annotate(axes: Axes, bar: Rectangle, seeds: pd.Series, text: str) -> None:
    """The number stands above the dots or, where the axis ends too soon, in their widest gap."""
    x = bar.get_center()[0]
    finite = np.sort(seeds[np.isfinite(seeds)])
    shared: dict[str, Any] = {"gid": bar.get_gid(), "in_layout": False, "clip_on": False}
    axes.plot(np.full(len(finite), x), finite, "ko", markersize=1.7, markeredgewidth=0, **shared)
    low, high = axes.get_ylim()
    hundredth = (high - low) / 100
    top = max([0, *finite])
    write = partial(axes.text, x=x, s=text, rotation=90, ha="center", fontsize=6, **shared)
    if high - top >= NUMBER_HEIGHT * hundredth:
        write(y=top + 2 * hundredth, va="bottom")
        return
    gaps = np.diff(finite, prepend=0)
    start = finite[gaps.argmax()]
    is_on_bar = bar.get_height() - (start - gaps.max()) >= NUMBER_HEIGHT * hundredth
    if is_on_bar:
        start = min(start, bar.get_height())
    is_dark = is_on_bar and relative_luminance(bar.get_facecolor()) < DARK
    number = write(y=start - 3 * hundredth, va="top", color="white" if is_dark else "black")
    if is_on_bar and bar.get_hatch():
        number.set_bbox({"facecolor": bar.get_facecolor(), "linewidth": 0, "pad": 0.5})
