"""Differential privacy: ε, the clip norm, and what they cost in the score."""

import math
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from fedstudy.render.experiment import ExperimentResults
from fedstudy.render.formats.canvas import Panels, Picture, legend_entry, log_scale, whole_rounds
from fedstudy.render.formats.table import Row, Table, number, texts, upper_bound

WEAK_EPSILON = 10


def table(experiment: ExperimentResults) -> Table:
    summary = experiment.summary
    scores = experiment.scores
    frame = summary[summary["strategy"].isin(experiment.clipping_strategies)]

    def values(row: Any) -> Row:
        return texts(
            scores.text(row, row.score_mean),
            "none" if math.isnan(row.epsilon) else upper_bound(row.epsilon),
            number(row.clip_norm_mean, 3),
            number(row.update_norm_mean, 3),
        )

    notes = [
        f"ε is for a client's whole data, at δ = {experiment.study.delta:g}, with no credit for "
        "sampling. Norms are the last round's."
    ]
    if (frame["epsilon"] > WEAK_EPSILON).any():
        notes.append(
            f"An ε above {WEAK_EPSILON} is enormous: it promises next to nothing. Useful privacy "
            "needs far more clients."
        )
    if frame["epsilon"].isna().any():
        notes.append(
            "Flower's adaptive clipping has no ε: its weights and noise do not meet the analysis."
        )
    if (frame["tuned"] != "").any():
        notes.append("ε does not cover the choice made by tuning.")
    columns = [scores.heading(scores.common.short), "ε", "Clip norm", "Median update norm"]
    notes += scores.notes
    return experiment.table("privacy", "Differential privacy", columns, frame, values, *notes)


def clipping_figure(experiment: ExperimentResults) -> list[Picture]:
    styles = experiment.styles
    rounds = experiment.rounds
    clipped = rounds[rounds["strategy"].isin(experiment.clipping_strategies)]

    def draw(panels: Panels) -> Figure:
        for axes, rows in panels:
            styles.plot_bands(axes, rows, "round", "clip_norm")
            dotted = {"linestyle": ":", "marker": "", "linewidth": 1.5}
            styles.plot_bands(axes, rows, "round", "update_norm", **dotted)
            whole_rounds(axes)
            log_scale(axes, "y")
        legend = styles.legend(panels.frame) | {
            "clip norm": legend_entry("black", linestyle="-"),
            "median update norm": legend_entry("black", linestyle=":"),
        }
        return panels.finish("Round", "Norm (log scale)", legend)

    caption = (
        "The clip norm beside the median update norm, which adaptive clipping should track "
        f"({experiment.title}). {experiment.explain_bands(can_end=True)}"
    )
    return experiment.pictures("clipping", caption, clipped, draw)


def epsilon_figure(experiment: ExperimentResults) -> list[Picture]:
    scores = experiment.scores

    def draw(panels: Panels) -> Figure:
        for axes, rows in panels:
            for row in rows.itertuples():
                style = experiment.styles.lines[row.strategy]
                mean = scores.factor(row) * row.score_mean
                if not np.isfinite(mean):
                    continue
                if np.isfinite(row.epsilon):
                    ends = scores.factor(row) * np.array([[row.score_ci_low], [row.score_ci_high]])
                    reach = np.nan_to_num(abs(ends - mean))
                    larger: dict[str, Any] = style | {"markersize": 6}
                    axes.errorbar(row.epsilon, mean, reach, **larger)
                else:
                    axes.axhline(mean, **style)
            log_scale(axes, "x")
        x = "ε (log scale; lower is more private)"
        y = scores.heading(scores.capitalised)
        return panels.finish(x, y, experiment.styles.legend(panels.frame))

    caption = (
        f"Final {scores.words} against ε at δ = {experiment.study.delta:g}, with 95% intervals "
        f"({experiment.title}). Level lines have no finite ε."
    )
    caption = " ".join([caption, *scores.notes])
    return experiment.pictures("epsilon", caption, experiment.summary, draw)
