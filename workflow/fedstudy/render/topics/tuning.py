"""The values that tuning chose, and how much the choice matters."""

import json
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from fedstudy.analysis.results import CELL
from fedstudy.analysis.scores import with_scores
from fedstudy.render.experiment import ExperimentResults
from fedstudy.render.formats.canvas import COLOURS, Panels, Picture, legend_entry
from fedstudy.render.formats.table import Row, Table, texts
from fedstudy.render.formats.widths import wrapped
from fedstudy.render.score_axis import LONGEST_LINE, score_axis


def _describe(tuned: str) -> str:
    return ", ".join(f"{key} = {value}" for key, value in json.loads(tuned).items())


def _tried(experiment: ExperimentResults) -> pd.DataFrame:
    """The experiment's rows of tuning.csv. A personalised row's test score is its clients' own."""
    tuning = with_scores(experiment.own(experiment.results.read("tuning")))
    if "personalised" in tuning:  # which folders of the first format lack
        tuning["score"] = tuning["score"].mask(tuning["personalised"], tuning["client_score"])
    return tuning


def table(experiment: ExperimentResults) -> Table:
    scores = experiment.scores
    tuning = _tried(experiment)
    means = tuning.groupby([*CELL, "tuned"])[["holdout_score", "score"]].mean(skipna=False)
    extremes = means.groupby(CELL)["score"].agg(lowest="min", highest="max")
    frame = experiment.summary.join(means, on=[*CELL, "tuned"], how="inner").join(extremes, on=CELL)

    def values(row: Any) -> Row:
        found = (row.holdout_score, row.score, row.lowest, row.highest)
        return texts(_describe(row.tuned), *(scores.text(row, value) for value in found))

    columns = [
        "Chosen",
        *map(scores.heading, ["Holdout", "Test"]),
        "Grid's lowest",
        "Grid's highest",
    ]
    seeds = ", ".join(map(str, tuning["seed"].unique()))
    note = (
        f"Means over the seeds used for tuning: {seeds}. Chosen by {scores.words} on the clients' "
        "holdout data. The test set plays no part in the choice."
    )
    if frame["personalised"].any():
        note += " Where clients have models of their own, every number here is of those."
    notes = [note, *scores.notes]
    about = experiment.tuned_strategies
    return experiment.table("tuning", "Tuned values", columns, frame, values, *notes, about=about)


def figure(experiment: ExperimentResults) -> list[Picture]:
    scores = experiment.scores
    columns = ["holdout_score", "score", "chosen", "diverged"]

    def draw(panels: Panels) -> Figure:
        for axes, rows in panels:
            means = rows.groupby("tuned", sort=False)[columns].mean(skipna=False)
            colour = experiment.styles.colours[rows["strategy"].iloc[0]]
            places = np.arange(len(means))
            axes.scatter(means["holdout_score"], places, color=colour, s=28)
            axes.scatter(means["score"], places, color="black", marker="|", s=50)
            chosen = means["chosen"].argmax()
            axes.axhspan(chosen - 0.5, chosen + 0.5, color="0.88", zorder=0)
            _name_points(axes, means, room=panels.characters // 2)
            axes.set_ylim(len(means) - 0.5, -0.5)
        legend = {
            "holdout": legend_entry(COLOURS[6], marker="o"),
            "test": legend_entry("black", marker="|", markersize=8, markeredgewidth=1),
            "chosen": legend_entry("0.88", linestyle="-", linewidth=8, solid_capstyle="butt"),
        }
        return panels.finish(score_axis(panels, scores, "x", "mean final {}"), "", legend)

    tuning = scores.shown(_tried(experiment), "holdout_score", "score")
    caption = f"Sensitivity to the tuned values ({experiment.title}). The holdout alone decides."
    return experiment.pictures("tuning", " ".join([caption, *scores.notes]), tuning, draw)


def _name_points(axes: Axes, means: pd.DataFrame, room: int) -> None:
    """Where keys and values together would crowd the panel out, the keys are given only once."""
    labels = [_describe(tuned) for tuned in means.index]
    if max(map(len, labels)) > room:
        points = [json.loads(tuned) for tuned in means.index]
        labels = [", ".join(map(str, point.values())) for point in points]
        axes.set_ylabel(wrapped(", ".join(points[0]), LONGEST_LINE))
    marks = np.where(means["diverged"], "†", "")
    axes.set_yticks(range(len(means)), np.char.add(labels, marks))
