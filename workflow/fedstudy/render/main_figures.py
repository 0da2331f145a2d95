"""The figures that every experiment gets: partitions, final accuracy and curves."""

from functools import partial
from textwrap import fill

import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from fedstudy.render.canvas import COLOURS, Picture, Sheet, Styles, log_scale
from fedstudy.render.experiment import Experiment
from fedstudy.render.table import counted

MOST_CLIENTS, MOST_CLASSES = 30, 20  # in a bubble chart


def main_pictures(experiment: Experiment) -> list[Picture]:
    name, title = experiment.name, experiment.title
    diverged = experiment.summary["diverged"].any()
    bands = "Lines are means, and bands span the seeds."
    return [
        Picture(
            f"partitions-{name}",
            f"Examples per class and client for seed {experiment.seeds[0]} ({title}). Area is "
            "proportional to the count.",
            partial(_partitions, experiment),
        ),
        Picture(
            f"accuracy-{name}",
            f"Final test accuracy ({title}). Bars are means, and dots are seeds."
            + (" † marks a diverged run." if diverged else ""),
            partial(_bars, experiment),
        ),
        Picture(
            f"curves-accuracy-{name}",
            f"Test accuracy by round ({title}). {bands}",
            partial(_curves, experiment, "accuracy"),
        ),
        Picture(
            f"curves-loss-{name}",
            f"Test loss by round ({title}). {bands}"
            + (" A line ends at × where a run diverged." if diverged else ""),
            partial(_curves, experiment, "loss"),
        ),
    ]


def across(experiment: Experiment) -> int:
    """Panels in a row, such that a row is one dataset's where that fits."""
    each = len(experiment.axis("distribution")) * len(experiment.axis("attack"))
    return 2 if each in (2, 4) else 3


def _partitions(experiment: Experiment) -> Figure:
    counts = experiment.own(experiment.results.partitions)
    counts = counts[counts["seed"] == experiment.seeds[0]]
    place = counts.groupby(["dataset", "distribution", "client"]).cumcount()
    shown = counts.assign(place=place)[(counts["client"] < MOST_CLIENTS) & (place < MOST_CLASSES)]
    clients, classes, largest = (
        shown["client"].max() + 1,
        shown["place"].max() + 1,
        shown["examples"].max(),
    )
    sheet = Sheet(shown, ["dataset", "distribution"], across=2, height=max(2, 0.14 * classes))
    area = min(14, 200 / clients, 130 / classes) ** 2 / largest
    for axes, rows in sheet:
        axes.scatter(
            rows["client"],
            rows["place"],
            s=area * rows["examples"],
            color=COLOURS[0],
            alpha=0.75,
            linewidth=0,
        )
        names = rows.drop_duplicates("place")["class"]
        axes.set_yticks(
            range(len(names)), [name if len(name) <= 20 else f"{name[:19]}…" for name in names]
        )
        axes.set(xlim=(-0.7, clients - 0.3), ylim=(len(names) - 0.3, -0.7))
        axes.xaxis.set_major_locator(MaxNLocator(min(clients + 1, 11), integer=True, min_n_ticks=1))
    sizes = sorted({max(1, int(float(f"{largest * share:.1g}"))) for share in (0.05, 0.3, 0.9)})
    key = {
        counted(size, "example"): Line2D(
            [],
            [],
            marker="o",
            linestyle="",
            markersize=(area * size) ** 0.5,
            markeredgewidth=0,
            color=COLOURS[0],
            alpha=0.75,
        )
        for size in sizes
    }
    x = "Client" if counts["client"].max() < MOST_CLIENTS else f"The first {MOST_CLIENTS} clients"
    y = "Class" if place.max() < MOST_CLASSES else f"The first {MOST_CLASSES} classes"
    return sheet.finish(x, y, key)


def _bars(experiment: Experiment) -> Figure:
    rounds, styles = experiment.own(experiment.results.rounds), Styles(experiment.study)
    final = rounds[rounds["round"] == rounds["round"].max()].assign(
        accuracy=lambda rows: 100 * rows["accuracy"]
    )
    strategies, groups = experiment.axis("strategy"), experiment.axis("distribution")
    bars = len(strategies) * len(groups)
    by = [column for column in experiment.setting if column != "distribution"]
    sheet = Sheet(final, by, across=max(1, min(3, 54 // bars)), height=2.1, share_y=True)
    for axes, rows in sheet:
        where = {
            "data": rows,
            "x": "distribution",
            "y": "accuracy",
            "hue": "strategy",
            "ax": axes,
            "legend": False,
        }
        sns.barplot(
            **where, palette=styles.colours, saturation=1, errorbar=None, width=0.9, linewidth=0.3
        )
        for strategy, container in zip(strategies, axes.containers, strict=True):
            own = rows[rows["strategy"] == strategy].groupby("distribution", sort=False)
            for bar, (_, seeds) in zip(container, own, strict=True):
                bar.set_hatch(styles.hatches[strategy])
                _annotate(axes, bar.get_center()[0], seeds, with_value=bars <= 60)
        axes.set_xticks(
            range(len(groups)),
            [fill(label, max(8, sheet.characters // len(groups))) for label in groups],
        )
        axes.set(ylim=(0, 116), yticks=range(0, 101, 20))
    key = {
        label: Patch(facecolor=styles.colours[label], hatch=styles.hatches[label])
        for label in strategies
    }
    return sheet.finish("", "Accuracy (%)", key)


def _annotate(axes: Axes, x: float, seeds: pd.DataFrame, *, with_value: bool) -> None:
    accuracy = seeds["accuracy"]
    axes.scatter(np.full(len(seeds), x), accuracy, s=2.5, color="black", linewidth=0, zorder=3)
    text = (f"{accuracy.mean():.1f}" if with_value else "") + (
        "†" if seeds["diverged"].any() else ""
    )
    axes.text(x, accuracy.max() + 2, text, rotation=90, ha="center", va="bottom", fontsize=6)


def plot_band(axes: Axes, rows: pd.DataFrame, x: str, y: str, style: dict) -> None:
    """A mean with the range over seeds. A seed that is not finite ends the line."""
    values = rows[y].where(np.isfinite(rows[y])).groupby(rows[x])
    mean = values.mean(skipna=False)
    axes.plot(mean.index, mean, markevery=max(1, len(mean) // 6), **style)
    low, high = values.min(skipna=False), values.max(skipna=False)
    axes.fill_between(mean.index, low, high, color=style["color"], alpha=0.18, linewidth=0)
    if len(finite := mean.dropna()) and finite.index[-1] != mean.index[-1]:
        axes.plot(finite.index[-1], finite.iloc[-1], "x", color=style["color"], markeredgewidth=1.5)


def _curves(experiment: Experiment, metric: str) -> Figure:
    rounds, styles = experiment.own(experiment.results.rounds), Styles(experiment.study)
    sheet = Sheet(
        rounds.assign(accuracy=100 * rounds["accuracy"]), experiment.setting, across(experiment)
    )
    for axes, rows in sheet:
        for strategy, own in rows.groupby("strategy", sort=False):
            plot_band(axes, own, "round", metric, styles.lines[strategy])
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
        if metric == "loss":
            log_scale(axes, "y")
    y = "Accuracy (%)" if metric == "accuracy" else "Loss (log scale)"
    return sheet.finish("Round", y, styles.handles(experiment.axis("strategy")))
