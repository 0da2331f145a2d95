"""Accuracy under each attack, and each strategy's worst case."""

from textwrap import fill

import numpy as np
import seaborn as sns
from matplotlib.figure import Figure

from fedstudy.render.experiment import ExperimentResults
from fedstudy.render.formats.canvas import Panels, Picture
from fedstudy.render.formats.table import Table, Text, percent, texts
from fedstudy.render.marks import caveats, explain_symbols, mark, symbols


def table(experiment: ExperimentResults) -> Table:
    blocks = []
    for labels, block in experiment.summary.groupby(["dataset", "distribution"], sort=False):
        strategies = block.groupby("strategy", sort=False)
        worst = strategies["accuracy_mean"].min()
        competes = strategies["competes"].all()
        safest = worst[competes].max()
        rows = []
        for strategy, own in strategies:
            each = [percent(row.accuracy_mean) + mark(row) for row in own.itertuples()]
            is_safest = competes[strategy] and worst[strategy] == safest
            rows.append(
                [*texts(*labels, strategy, *each), Text(percent(worst[strategy]), is_safest)]
            )
        blocks.append(rows)
    return Table(
        experiment.table_name("attacks"),
        f"Final accuracy in % under each attack ({experiment.title})",
        ["Dataset", "Distribution", "Strategy", *experiment.axis("attack"), "Worst case"],
        blocks,
        labels=3,
        repeated=2,
        notes=[
            f"{experiment.over_seeds}. The best worst case is in bold.",
            *caveats(experiment.results, experiment.summary),
        ],
    )


def figure(experiment: ExperimentResults) -> list[Picture]:
    caption = f"Mean final accuracy in % under each attack ({experiment.title})."
    caption += explain_symbols(experiment.summary)
    return experiment.pictures("attacks", caption, experiment.summary, _draw)


def _draw(panels: Panels) -> Figure:
    for axes, rows in panels:
        strategies = rows["strategy"].unique()
        attacks = rows["attack"].unique()
        marked = rows.assign(symbols=[symbols(row) for row in rows.itertuples()])
        grid = marked.pivot(index="strategy", columns="attack").loc[strategies]
        accuracy = 100 * grid["accuracy_mean"][attacks].to_numpy()
        values = np.column_stack([accuracy, accuracy.min(axis=1)])
        marks = np.column_stack([grid["symbols"][attacks].to_numpy(str), [""] * len(strategies)])
        sns.heatmap(
            values, annot=np.char.mod("%.1f", values) + marks, fmt="", annot_kws={"fontsize": 7},
            vmin=0, vmax=100, cmap="Blues", cbar=False, linewidths=0.5, ax=axes,
            xticklabels=[fill(label, 12) for label in [*attacks, "Worst case"]],
            yticklabels=[fill(label, 30) for label in strategies],
        )  # fmt: skip
        axes.tick_params(rotation=0)
        axes.axvline(len(attacks), color="white", linewidth=5)
    return panels.finish("Attack", "")
