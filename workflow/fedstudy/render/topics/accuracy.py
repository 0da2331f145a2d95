"""The score and the loss: the main table and the curves."""

from functools import partial
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from fedstudy.core.metrics import FRACTION, METRICS
from fedstudy.render.experiment import ExperimentResults
from fedstudy.render.formats.canvas import Panels, Picture, log_scale, whole_rounds
from fedstudy.render.formats.table import Row, Table, Text, number, texts
from fedstudy.render.formats.units import heading
from fedstudy.render.marks import caveats, mark, may_lead, symbols
from fedstudy.render.score_axis import score_axis
from fedstudy.render.scores import Scores, best_of
from fedstudy.study.schema import AXIS_OF

# Metrics with their short names and decimal places. The main table has scores for the first.
COLUMNS = {
    "accuracy": ("Acc.", 2),
    "loss": ("Loss", 3),
    "agg_time": ("Agg.", 4),
    "train_time": ("Train", 2),
    "comm_time": ("Comm.", 4),
}
MEANING = (
    "and loss are the final round's, on the test set; the best of each block is in bold. "
    "Times are per round. Clients share one device, and communication is encoding and decoding "
    "alone, with no network."
)
WIDEST_LINEAR_RANGE = 30  # from a panel's lowest error to its highest


def short_heading(metric: str) -> str:
    return heading(COLUMNS[metric][0], METRICS[metric])


def main_table(experiment: ExperimentResults) -> Table:
    """Distributions side by side; or two experiments, if the first has all of this one's cells."""
    results = experiment.results
    typed = (ExperimentResults(results, label) for label in results.study.typed_experiments())
    first = next(one for one in typed if not one.listed)
    frame = experiment.summary
    caption = f"Aggregation strategies ({experiment.title})"
    seeds = experiment.over_seeds
    is_within_first = all(set(experiment.axis(axis)) <= set(first.axis(axis)) for axis in AXIS_OF)
    if experiment.label != first.label and is_within_first and len(first.own(results.runs)):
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

    scores = experiment.scores
    names = {"score": scores.heading(scores.common.short)}
    if frame["personalised"].any():
        names["client_score"] = scores.heading("Client")
    names |= {name: short_heading(name) for name in COLUMNS if name != "accuracy"}
    metrics = list(names)
    stacked = [column for column in experiment.setting if column != side]
    blocks = []
    for labels in product(*map(experiment.axis, stacked)):
        block = frame[(frame[stacked] == list(labels)).all(axis=1)]
        rows = {label: texts(*labels, label) for label in experiment.axis("strategy")}
        for label in headings:
            rivals = block[block[side] == label]
            numbers = {
                r.strategy: _numbers(r, rivals, metrics, scores) for r in rivals.itertuples()
            }
            for strategy in rows:
                rows[strategy] += numbers.get(strategy, texts(*[""] * len(metrics)))
        blocks.append(list(rows.values()))
    return Table(
        name=experiment.table_name("main"),
        caption=caption,
        columns=[
            *map(str.capitalize, stacked),
            "Strategy",
            *list(names.values()) * len(headings),
        ],
        blocks=blocks,
        labels=len(stacked) + 1,
        repeated=len(stacked),
        groups=[(text, len(metrics)) for text in headings.values()],
        notes=[
            f"{seeds}. {scores.capitalised} {MEANING}",
            *scores.notes,
            *caveats(experiment.results, frame),
        ],
    )


def _numbers(row: Any, rivals: pd.DataFrame, metrics: list[str], scores: Scores) -> Row:
    may_be_bold = {
        "score": rivals["competes"],
        "loss": rivals["competes"],
        "client_score": may_lead(rivals, "client_score"),
    }
    marks = {"score": mark(row, "score"), "loss": symbols(row, "score")}
    marks["client_score"] = "¶" if row.is_trivial and row.personalised else ""

    def written(name: str, value: float) -> str:
        return number(value, COLUMNS[name][1]) if name in COLUMNS else scores.text(row, value)

    numbers = []
    for name in metrics:
        values = rivals[f"{name}_mean"]
        text = written(name, values[row.Index])
        is_bold = False
        if len(rivals) > 1 and name in may_be_bold and may_be_bold[name][row.Index]:
            contest = values[may_be_bold[name]]
            best = contest.min() if name == "loss" else best_of(scores.of(row), contest)
            # Compared as printed, so that equal numbers are equally bold.
            is_bold = pd.notna(best) and text == written(name, best)
        numbers.append(Text(text + marks.get(name, ""), is_bold))
    return numbers


def accuracy_curves(experiment: ExperimentResults) -> list[Picture]:
    scores = experiment.scores
    bands = experiment.explain_bands(can_end=not scores.are_fractions)
    caption = " ".join(
        [f"Test {scores.words} by round ({experiment.title}).", bands, *scores.notes]
    )
    draw = partial(_draw_curves, experiment, "score")
    rounds = scores.shown(experiment.rounds, "score")
    return experiment.pictures("curves-accuracy", caption, rounds, draw)


def loss_curves(experiment: ExperimentResults) -> list[Picture]:
    caption = f"Test loss by round ({experiment.title}). {experiment.explain_bands(can_end=True)}"
    draw = partial(_draw_curves, experiment, "loss")
    return experiment.pictures("curves-loss", caption, experiment.rounds, draw)


def _has_exploded(scores: Scores, rows: pd.DataFrame) -> bool:
    """Whether one run's error would flatten all other curves on a linear scale."""
    finite = rows["score"][np.isfinite(rows["score"])]
    is_fraction = scores.of(rows.iloc[0]).unit == FRACTION
    return not is_fraction and 0 < WIDEST_LINEAR_RANGE * finite.min() < finite.max()


def _draw_curves(experiment: ExperimentResults, metric: str, panels: Panels) -> Figure:
    for axes, rows in panels:
        experiment.styles.plot_bands(axes, rows, "round", metric)
        whole_rounds(axes)
        if metric == "loss" or _has_exploded(experiment.scores, rows):
            log_scale(axes, "y")
    y = "Loss (log scale)" if metric == "loss" else score_axis(panels, experiment.scores)
    return panels.finish("Round", y, experiment.styles.legend(panels.frame))
