"""Accuracy and loss: the main table, the bars and the curves."""

from functools import partial
from textwrap import fill
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from fedstudy.analysis.results import CELL
from fedstudy.core.metrics import METRICS
from fedstudy.render.experiment import ExperimentResults, experiments
from fedstudy.render.formats.canvas import Panels, Picture, log_scale, whole_rounds
from fedstudy.render.formats.table import Row, Table, Text, number, texts
from fedstudy.render.formats.units import best_value, heading, scaled
from fedstudy.render.marks import caveats, explain_symbols, mark, symbols
from fedstudy.study.schema import AXIS_OF

# The main table's metrics, each with its short name and its decimal places.
COLUMNS = {
    "accuracy": ("Acc.", 2),
    "client_accuracy": ("Client", 2),  # only where some row is personalised
    "loss": ("Loss", 3),
    "agg_time": ("Agg.", 4),
    "train_time": ("Train", 2),
    "comm_time": ("Comm.", 4),
}
MEANING = (
    "Accuracy and loss are the final round's, on the test set; the best of each block is in bold. "
    "Times are per round. Clients share one device, and communication is encoding and decoding "
    "alone, with no network."
)
MOST_VALUES = 60  # bars in a panel that still leave room for their numbers


def short_heading(metric: str) -> str:
    return heading(COLUMNS[metric][0], METRICS[metric])


def main_table(experiment: ExperimentResults) -> Table:
    """Distributions side by side; or two experiments, if the first has all of this one's cells."""
    first = experiments(experiment.results)[0]
    frame = experiment.summary
    caption = f"Aggregation strategies ({experiment.title})"
    seeds = experiment.over_seeds
    is_within_first = all(set(experiment.axis(axis)) <= set(first.axis(axis)) for axis in AXIS_OF)
    if experiment.label != first.label and is_within_first:
        frame = pd.concat([frame, frame[list(AXIS_OF)].merge(first.summary)])
        side = "experiment"
        headings = {one.label: one.title for one in (experiment, first)}
        caption = f"Two configurations on {', '.join(experiment.axis('dataset'))}"
        if len(first.seeds) != len(experiment.seeds):
            seeds += f" (right: {first.over_seeds.lower()})"
    elif len(experiment.axis("distribution")) > 2:  # more would not fit across a page
        side = "experiment"
        headings = {experiment.label: experiment.title}
    else:
        side = "distribution"
        headings = {label: label for label in experiment.axis(side)}

    metrics = [name for name in COLUMNS if name != "client_accuracy" or frame["personalised"].any()]
    stacked = [column for column in experiment.setting if column != side]
    blocks = []
    for labels, block in frame.groupby(stacked, sort=False):
        rows = {label: texts(*labels, label) for label in experiment.axis("strategy")}
        for label in headings:
            rivals = block[block[side] == label]
            for row in rivals.itertuples():
                rows[row.strategy] += _numbers(row, rivals, metrics)
        blocks.append(list(rows.values()))
    return Table(
        name=experiment.table_name("main"),
        caption=caption,
        columns=[
            *map(str.capitalize, stacked),
            "Strategy",
            *[short_heading(metric) for metric in metrics] * len(headings),
        ],
        blocks=blocks,
        labels=len(stacked) + 1,
        repeated=len(stacked),
        groups=[(text, len(metrics)) for text in headings.values()],
        notes=[f"{seeds}. {MEANING}", *caveats(experiment.results, frame)],
    )


def _numbers(row: Any, rivals: pd.DataFrame, metrics: list[str]) -> Row:
    may_be_bold = {
        "accuracy": rivals["competes"],
        "loss": rivals["competes"],
        "client_accuracy": ~rivals["is_broken"] & ~rivals["reference"],
    }
    marks = {"accuracy": mark(row), "loss": symbols(row)}
    numbers = []
    for name in metrics:
        metric = METRICS[name]
        places = COLUMNS[name][1]
        values = scaled(metric, rivals[f"{name}_mean"])
        text = number(values[row.Index], places)
        is_bold = False
        if name in may_be_bold and may_be_bold[name][row.Index]:
            best = best_value(metric, values[may_be_bold[name]])
            # Compared as printed, so that equal numbers are equally bold.
            is_bold = pd.notna(best) and text == number(best, places)
        numbers.append(Text(text + marks.get(name, ""), is_bold))
    return numbers


def bars(experiment: ExperimentResults) -> list[Picture]:
    caption = f"Final test accuracy ({experiment.title}). Bars are means, and dots are seeds."
    caption += explain_symbols(experiment.summary)
    final = in_percent(experiment.final[[*CELL, "accuracy"]])
    final = final.merge(experiment.summary[[*CELL, "is_broken", "personalised", "reference"]])
    return experiment.pictures("accuracy", caption, final, partial(_draw_bars, experiment))


def in_percent(rounds: pd.DataFrame) -> pd.DataFrame:
    return rounds.assign(accuracy=scaled(METRICS["accuracy"], rounds["accuracy"]))


def _draw_bars(experiment: ExperimentResults, panels: Panels) -> Figure:
    strategies = experiment.axis("strategy")
    distributions = experiment.axis("distribution")
    width = 0.9 / len(strategies)
    has_room = len(strategies) * len(distributions) <= MOST_VALUES
    looks = {
        label: {"fc": experiment.styles.colours[label], "hatch": experiment.styles.hatches[label]}
        for label in strategies
    }
    for axes, rows in panels:
        for (distribution, strategy), seeds in rows.groupby(["distribution", "strategy"]):
            offset = strategies.index(strategy) - (len(strategies) - 1) / 2
            x = distributions.index(distribution) + width * offset
            axes.bar(x, seeds["accuracy"].mean(), width, linewidth=0.3, **looks[strategy])
            _annotate(axes, x, seeds, with_value=has_room)
        room = max(8, panels.characters // len(distributions))
        axes.set_xticks(range(len(distributions)), [fill(label, room) for label in distributions])
        axes.xaxis.grid(visible=False)
        # The room above 100 is for the numbers.
        axes.set(xlim=(-0.5, len(distributions) - 0.5), ylim=(0, 116), yticks=range(0, 101, 20))
    legend = {label: Patch(**look) for label, look in looks.items()}
    return panels.finish("", heading("Accuracy", METRICS["accuracy"]), legend)


def _annotate(axes: Axes, x: float, seeds: pd.DataFrame, *, with_value: bool) -> None:
    accuracy = seeds["accuracy"]
    axes.scatter(np.full(len(seeds), x), accuracy, s=2.5, color="black", linewidth=0, zorder=3)
    text = (f"{accuracy.mean():.1f}" if with_value else "") + symbols(seeds.iloc[0])
    axes.text(x, accuracy.max() + 2, text, rotation=90, ha="center", va="bottom", fontsize=6)


def accuracy_curves(experiment: ExperimentResults) -> list[Picture]:
    caption = f"Test accuracy by round ({experiment.title}). {experiment.explain_bands()}"
    draw = partial(_draw_curves, experiment, "accuracy")
    return experiment.pictures("curves-accuracy", caption, in_percent(experiment.rounds), draw)


def loss_curves(experiment: ExperimentResults) -> list[Picture]:
    caption = f"Test loss by round ({experiment.title}). {experiment.explain_bands(can_end=True)}"
    draw = partial(_draw_curves, experiment, "loss")
    return experiment.pictures("curves-loss", caption, experiment.rounds, draw)


def _draw_curves(experiment: ExperimentResults, metric: str, panels: Panels) -> Figure:
    for axes, rows in panels:
        experiment.styles.plot_bands(axes, rows, "round", metric)
        whole_rounds(axes)
        if metric == "loss":
            log_scale(axes, "y")
    y = "Loss (log scale)" if metric == "loss" else heading("Accuracy", METRICS[metric])
    return panels.finish("Round", y, experiment.styles.legend(panels.frame))
