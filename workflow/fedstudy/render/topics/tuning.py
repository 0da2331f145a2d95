"""The values that tuning chose, and how much the choice matters."""

import json
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from fedstudy.analysis.results import CELL
from fedstudy.render.experiment import ExperimentResults
from fedstudy.render.formats.canvas import COLOURS, Panels, Picture, legend_entry
from fedstudy.render.formats.table import Row, Table, percent, texts


def _describe(tuned: str) -> str:
    return ", ".join(f"{key} = {value}" for key, value in json.loads(tuned).items())


def table(experiment: ExperimentResults) -> Table:
    tuning = experiment.results.read("tuning")
    means = tuning.groupby([*CELL, "tuned"])[["holdout_accuracy", "accuracy"]].mean()
    extremes = means.groupby(CELL)["accuracy"].agg(lowest="min", highest="max")
    frame = experiment.summary.join(means, on=[*CELL, "tuned"], how="inner").join(extremes, on=CELL)

    def values(row: Any) -> Row:
        accuracies = (row.holdout_accuracy, row.accuracy, row.lowest, row.highest)
        return texts(_describe(row.tuned), *map(percent, accuracies))

    columns = ["Chosen", "Holdout (%)", "Test (%)", "Grid's lowest", "Grid's highest"]
    seeds = ", ".join(map(str, experiment.own(tuning)["seed"].unique()))
    note = (
        f"Means over the seeds used for tuning: {seeds}. Chosen by accuracy on the clients' "
        "holdout data. The test set plays no part in the choice."
    )
    return experiment.table("tuning", "Tuned values", columns, frame, values, note)


def figure(experiment: ExperimentResults) -> list[Picture]:
    columns = ["holdout_accuracy", "accuracy", "chosen", "diverged"]

    def draw(panels: Panels) -> Figure:
        for axes, rows in panels:
            means = rows.groupby("tuned", sort=False)[columns].mean()
            colour = experiment.styles.colours[rows["strategy"].iloc[0]]
            places = np.arange(len(means))
            axes.scatter(100 * means["holdout_accuracy"], places, color=colour, s=28)
            axes.scatter(100 * means["accuracy"], places, color="black", marker="|", s=50)
            chosen = means["chosen"].argmax()
            axes.axhspan(chosen - 0.5, chosen + 0.5, color="0.88", zorder=0)
            labels = [
                _describe(row.Index) + ("†" if row.diverged else "") for row in means.itertuples()
            ]
            axes.set_yticks(places, labels)
            axes.set_ylim(len(means) - 0.5, -0.5)
        legend = {
            "holdout": legend_entry(COLOURS[6], marker="o"),
            "test": legend_entry("black", marker="|", markersize=8, markeredgewidth=1),
            "chosen": legend_entry("0.88", linestyle="-", linewidth=8),
        }
        return panels.finish("Mean final accuracy (%)", "", legend)

    tuning = experiment.own(experiment.results.read("tuning"))
    caption = f"Sensitivity to the tuned values ({experiment.title}). The holdout alone decides."
    return experiment.pictures("tuning", caption, tuning, draw)
