"""Differential privacy: ε, the clip norm, and what they cost in the score."""

import math
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from fedstudy.analysis.privacy import Terms, terms_of
from fedstudy.analysis.results import CELL
from fedstudy.planning.privacy import exposure_of, keeps_privacy
from fedstudy.render.experiment import ExperimentResults
from fedstudy.render.formats.canvas import (
    Panels,
    Picture,
    Styles,
    legend_entry,
    log_scale,
    whole_rounds,
)
from fedstudy.render.formats.table import Row, Table, number, texts, upper_bound
from fedstudy.render.score_axis import score_axis
from fedstudy.study.private_strategies import Private

WEAK_EPSILON = 10


def table(experiment: ExperimentResults) -> Table:
    summary = experiment.summary
    scores = experiment.scores
    frame = summary[summary["strategy"].isin(experiment.clipping_strategies)]
    noises = _noise_multipliers(experiment, frame)

    def values(row: Any) -> Row:
        return texts(
            scores.text(row, row.score_mean),
            "none" if math.isnan(row.epsilon) else upper_bound(row.epsilon),
            "" if math.isnan(noise := noises[row.Index]) else f"{noise:g}",
            number(row.clip_norm_mean, 3),
            number(row.update_norm_mean, 3),
        )

    score = scores.heading(scores.common.short)
    columns = [score, "ε", "Noise multiplier", "Clip norm", "Median update norm"]
    notes = [*_notes(experiment, frame), *scores.notes]
    about = experiment.clipping_strategies
    caption = "Differential privacy"
    return experiment.table("privacy", caption, columns, frame, values, *notes, about=about)


def _noise_multipliers(experiment: ExperimentResults, frame: pd.DataFrame) -> pd.Series:
    """runs.csv has those of the rows that get an ε. Any other's is the study's, unless tuned."""
    by_cell = experiment.results.runs.groupby(CELL)["noise_multiplier"].first()
    recorded = frame[CELL].join(by_cell, on=CELL)["noise_multiplier"]
    given = {
        label: row.arguments.get("noise_multiplier")
        for label, row in experiment.strategies.items()
        if "noise_multiplier" not in row.tune
    }
    return recorded.fillna(frame["strategy"].map(given).astype(float))


def _notes(experiment: ExperimentResults, frame: pd.DataFrame) -> Iterator[str]:
    study, label = experiment.study, experiment.label
    rows = [experiment.strategies[name] for name in experiment.clipping_strategies]
    private = [row for row in rows if isinstance(row, Private)]
    if private:
        yield (
            f"ε protects {terms_of(study, label)}. It covers the global models, and takes the "
            "statistics that scale the data as public."
        )
    yield "Norms are the last round's."
    is_sampled = study.sampled(label) < study.experiments[label].clients
    if is_sampled and any(exposure_of(study, label, row).rate == 1 for row in private):
        yield (
            "A row whose clients may remember earlier rounds gets no credit for this sampling. "
            "It would under Poisson sampling."
        )
    if (frame["epsilon"] == math.inf).any():
        yield "A row without noise only clips, and has no privacy."
    if frame["epsilon"].between(WEAK_EPSILON, math.inf, inclusive="neither").any():
        yield (
            f"An ε above {WEAK_EPSILON} is enormous: it promises next to nothing. Useful privacy "
            "needs far more clients."
        )
    if len(private) < len(rows):
        yield "Flower's adaptive clipping has no ε: its weights and noise do not meet the analysis."
    if private and not all(keeps_privacy(study, attack) for attack in experiment.axis("attack")):
        yield "No ε holds against attackers who see the honest updates and pass them on."
    if (frame["tuned"] != "").any():
        yield "ε does not cover the choice made by tuning."


def terms_by_column(experiment: ExperimentResults) -> list[str]:
    """For the table of an experiment that lists values, which may change the sampler."""
    columns: dict[Terms, list[str]] = {}
    for one in experiment.listed:
        columns.setdefault(terms_of(experiment.study, one.label), []).append(str(one.value))
    if len(columns) == 1:
        return [f"ε protects {terms}." for terms in columns]
    return [f"At {', '.join(values)}, ε protects {terms}." for terms, values in columns.items()]


def clipping_figure(experiment: ExperimentResults) -> list[Picture]:
    rounds = experiment.rounds
    clipped = rounds[rounds["strategy"].isin(experiment.clipping_strategies)]
    draw = partial(draw_norms, experiment.styles)
    return experiment.pictures("clipping", norms_caption(experiment), clipped, draw)


def norms_caption(experiment: ExperimentResults) -> str:
    return (
        "The clip norm beside the median update norm, which adaptive clipping should track "
        f"({experiment.title}). {experiment.explain_bands(can_end=True)}"
    )


def draw_norms(styles: Styles, panels: Panels) -> Figure:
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
        y = score_axis(panels, scores)
        return panels.finish(x, y, experiment.styles.legend(panels.frame))

    caption = (
        f"Final {scores.words} against ε, with 95% intervals ({experiment.title}). ε protects "
        f"{terms_of(experiment.study, experiment.label)}. Level lines have no finite ε."
    )
    caption = " ".join([caption, *scores.notes])
    return experiment.pictures("epsilon", caption, experiment.summary, draw)
