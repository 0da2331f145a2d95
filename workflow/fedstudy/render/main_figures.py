"""The figures that every experiment gets: partitions, final accuracy and curves."""

from collections.abc import Iterator
from functools import partial
from textwrap import fill

import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from fedstudy.render.experiment import Experiment
from fedstudy.render.formats.canvas import (
    COLOURS,
    Picture,
    Sheet,
    Styles,
    key_entry,
    log_scale,
    plot_band,
)
from fedstudy.render.formats.table import counted

MOST_CLIENTS, MOST_CLASSES = 30, 20  # in a bubble chart
MOST_VALUES = 60  # bars in a panel that still leave room for their numbers


def main_pictures(experiment: Experiment) -> Iterator[Picture]:
    name, title, seed = experiment.name, experiment.title, experiment.seeds[0]
    counts = experiment.own(experiment.results.partitions)
    counts = counts[counts["seed"] == seed]
    counts = counts.assign(place=counts.groupby(["dataset", "distribution", "client"]).cumcount())
    caption = (
        f"Examples per class and client for seed {seed} ({title}). Area is proportional to the "
        "count."
    )
    height = 2.0
    yield Picture(
        f"partitions-{name}", caption, _partitions, counts, ["dataset", "distribution"], 2, height
    )

    caption = f"Final test accuracy ({title}). Bars are means, and dots are seeds."
    if experiment.summary["diverged"].any():
        caption += " † marks a diverged run."
    bars = len(experiment.axis("strategy")) * len(experiment.axis("distribution"))
    by = [column for column in experiment.setting if column != "distribution"]
    draw = partial(_bars, experiment, with_values=bars <= MOST_VALUES)
    yield Picture(
        f"accuracy-{name}",
        caption,
        draw,
        in_percent(experiment.final),
        by,
        max(1, min(3, 54 // bars)),
        2.1,
    )

    for metric in ("accuracy", "loss"):
        caption = f"Test {metric} by round ({title}). {bands(experiment, can_end=metric == 'loss')}"
        draw, rounds = partial(_curves, experiment, metric), in_percent(experiment.rounds)
        yield Picture(
            f"curves-{metric}-{name}", caption, draw, rounds, experiment.setting, across(experiment)
        )


def in_percent(rounds: pd.DataFrame) -> pd.DataFrame:
    return rounds.assign(accuracy=100 * rounds["accuracy"])


def bands(experiment: Experiment, *, can_end: bool) -> str:
    ends = can_end and experiment.summary["diverged"].any()
    return "Lines are means, and bands span the seeds." + (
        " A line ends at × where a run diverged." if ends else ""
    )


def across(experiment: Experiment) -> int:
    """Panels in a row, such that a row is one dataset's where that fits."""
    each = len(experiment.axis("distribution")) * len(experiment.axis("attack"))
    return 2 if each in (2, 4) else 3


def _partitions(sheet: Sheet) -> Figure:
    all_clients, all_classes = sheet.frame[["client", "place"]].max() + 1
    clients, classes = min(all_clients, MOST_CLIENTS), min(all_classes, MOST_CLASSES)
    visible = f"client < {clients} and place < {classes}"
    largest = max(1, sheet.frame.query(visible)["examples"].max())
    area = min(14, 200 / clients, 130 / classes) ** 2 / largest
    for axes, counts in sheet:
        rows = counts.query(visible)
        sizes = area * rows["examples"]
        axes.scatter(rows["client"], rows["place"], sizes, color=COLOURS[0], alpha=0.75, lw=0)
        names = [
            n if len(n) <= 20 else f"{n[:19]}…" for n in rows.drop_duplicates("place")["class"]
        ]
        axes.set_yticks(range(len(names)), names)
        axes.set(xlim=(-0.7, clients - 0.3), ylim=(len(names) - 0.3, -0.7))
        axes.xaxis.set_major_locator(MaxNLocator(min(clients + 1, 11), integer=True, min_n_ticks=1))
    examples = sorted({max(1, int(float(f"{largest * share:.1g}"))) for share in (0.05, 0.3, 0.9)})
    key = {
        counted(n, "example"): key_entry(
            COLOURS[0], marker="o", ms=(area * n) ** 0.5, mew=0, alpha=0.75
        )
        for n in examples
    }
    x = "Client" if clients == all_clients else f"The first {clients} clients"
    return sheet.finish(
        x, "Class" if classes == all_classes else f"The first {classes} classes", key
    )


def _bars(experiment: Experiment, sheet: Sheet, *, with_values: bool) -> Figure:
    styles = Styles(experiment.study)
    strategies, groups = experiment.axis("strategy"), experiment.axis("distribution")
    for axes, rows in sheet:
        sns.barplot(
            rows, x="distribution", y="accuracy", hue="strategy", palette=styles.colours,
            saturation=1, errorbar=None, width=0.9, linewidth=0.3, legend=False, ax=axes,
        )  # fmt: skip
        for strategy, container in zip(strategies, axes.containers, strict=True):
            own = rows[rows["strategy"] == strategy].groupby("distribution", sort=False)
            for bar, (_, seeds) in zip(container, own, strict=True):
                bar.set_hatch(styles.hatches[strategy])
                _annotate(axes, bar.get_center()[0], seeds, with_value=with_values)
        room = max(8, sheet.characters // len(groups))
        axes.set_xticks(range(len(groups)), [fill(label, room) for label in groups])
        axes.set(ylim=(0, 116), yticks=range(0, 101, 20))
    key = {name: Patch(fc=styles.colours[name], hatch=styles.hatches[name]) for name in strategies}
    return sheet.finish("", "Accuracy (%)", key)


def _annotate(axes: Axes, x: float, seeds: pd.DataFrame, *, with_value: bool) -> None:
    accuracy = seeds["accuracy"]
    axes.scatter(np.full(len(seeds), x), accuracy, s=2.5, color="black", linewidth=0, zorder=3)
    text = f"{accuracy.mean():.1f}" if with_value else ""
    text += "†" if seeds["diverged"].any() else ""
    axes.text(x, accuracy.max() + 2, text, rotation=90, ha="center", va="bottom", fontsize=6)


def _curves(experiment: Experiment, metric: str, sheet: Sheet) -> Figure:
    styles = Styles(experiment.study)
    for axes, rows in sheet:
        for strategy, own in rows.groupby("strategy", sort=False):
            plot_band(axes, own, "round", metric, styles.lines[strategy])
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
        if metric == "loss":
            log_scale(axes, "y")
    y = "Accuracy (%)" if metric == "accuracy" else "Loss (log scale)"
    return sheet.finish("Round", y, styles.handles(experiment.axis("strategy")))
