"""The score under each attack, and each strategy's worst case."""

from functools import partial
from textwrap import fill

import numpy as np
import seaborn as sns
from matplotlib.figure import Figure

from fedstudy.core.metrics import FRACTION
from fedstudy.render.experiment import ExperimentResults
from fedstudy.render.formats.canvas import Panels, Picture
from fedstudy.render.formats.table import Table, Text, texts
from fedstudy.render.marks import caveats, explain_symbols, mark, symbols
from fedstudy.render.scores import Scores, best_of, worst_of


def table(experiment: ExperimentResults) -> Table:
    scores = experiment.scores
    blocks = []
    for labels, block in experiment.summary.groupby(["dataset", "distribution"], sort=False):
        strategies = block.groupby("strategy", sort=False)
        first = block.iloc[0]
        worst = strategies["score_mean"].agg(partial(worst_of, scores.of(first)))
        competes = strategies["competes"].all()
        safest = best_of(scores.of(first), worst[competes])
        rows = []
        for strategy, own in strategies:
            each = [scores.text(row, row.score_mean) + mark(row) for row in own.itertuples()]
            is_safest = competes[strategy] and worst[strategy] == safest
            worst_case = Text(scores.text(first, worst[strategy]), is_safest)
            rows.append([*texts(*labels, strategy, *each), worst_case])
        blocks.append(rows)
    return Table(
        experiment.table_name("attacks"),
        f"Final {scores.in_unit} under each attack ({experiment.title})",
        ["Dataset", "Distribution", "Strategy", *experiment.axis("attack"), "Worst case"],
        blocks,
        labels=3,
        repeated=2,
        notes=[
            f"{experiment.over_seeds}. The best worst case is in bold.",
            *scores.notes,
            *caveats(experiment.results, experiment.summary),
        ],
    )


def figure(experiment: ExperimentResults) -> list[Picture]:
    scores = experiment.scores
    caption = f"Mean final {scores.in_unit} under each attack ({experiment.title})."
    caption = " ".join([caption + explain_symbols(experiment.summary), *scores.notes])
    rows = scores.shown(experiment.summary, "score_mean")
    return experiment.pictures("attacks", caption, rows, partial(_draw, scores))


def _draw(scores: Scores, panels: Panels) -> Figure:
    for axes, rows in panels:
        first = rows.iloc[0]
        metric = scores.of(first)
        strategies = rows["strategy"].unique()
        attacks = rows["attack"].unique()
        marked = rows.assign(symbols=[symbols(row) for row in rows.itertuples()])
        grid = marked.pivot(index="strategy", columns="attack").loc[strategies]
        means = grid["score_mean"][attacks].astype(float)
        values = np.column_stack([means, means.apply(partial(worst_of, metric), axis=1)])
        marks = np.column_stack([grid["symbols"][attacks].to_numpy(str), [""] * len(strategies)])
        written = np.vectorize(partial(scores.brief, first))(values)
        finite = values[np.isfinite(values)]
        low, high = min(finite, default=0), max(finite, default=1)
        if metric.unit == FRACTION:
            low, high = 0, 100
        # Darker is better, and a score that is not finite gets the worst colour.
        shades = np.where(np.isfinite(values), values, low if metric.sign > 0 else high)
        sns.heatmap(
            shades, annot=written + marks, fmt="", annot_kws={"fontsize": 7}, vmin=low, vmax=high,
            cmap="Blues" if metric.sign > 0 else "Blues_r", cbar=False, linewidths=0.5, ax=axes,
            xticklabels=[fill(label, 12) for label in [*attacks, "Worst case"]],
            yticklabels=[fill(label, 30) for label in strategies],
        )  # fmt: skip
        axes.tick_params(rotation=0)
        axes.axvline(len(attacks), color="white", linewidth=5)
    return panels.finish("Attack", "")
