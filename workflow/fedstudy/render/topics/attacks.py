"""The score under each attack, and each strategy's worst case."""

from functools import partial

import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.figure import Figure

from fedstudy.core.metrics import FRACTION
from fedstudy.render.experiment import ExperimentResults
from fedstudy.render.formats.canvas import Panels, Picture
from fedstudy.render.formats.table import Row, Table, Text, number, texts
from fedstudy.render.formats.widths import width_of, wrapped
from fedstudy.render.marks import caveats, explain_symbols, mark, symbols
from fedstudy.render.scores import Scores, worst_of

SUCCESS = "attack_success_mean"
ANY_DISTRIBUTION = "Worst of all"
ROOM_FOR_DECIMALS = 3.5  # letters across a cell of the heat map


def table(experiment: ExperimentResults) -> Table:
    scores = experiment.scores
    blocks = []
    for dataset, own in experiment.summary.groupby("dataset", sort=False):
        for distribution, cells in own.groupby("distribution", sort=False):
            blocks.append(_ranking(scores, texts(dataset, distribution), cells))
        if own["distribution"].nunique() > 1:
            blocks.append(_ranking(scores, texts(dataset, ANY_DISTRIBUTION), own))
    notes = [f"{experiment.over_seeds}. Rows are ranked by their worst case, the best in bold."]
    if SUCCESS in experiment.summary and experiment.summary[SUCCESS].notna().any():
        notes.append("In square brackets: the backdoor's success in %, which is not ranked.")
    attacks = experiment.axis("attack")
    return Table(
        experiment.table_name("attacks"),
        f"Final {scores.in_unit} under each attack ({experiment.title})",
        ["Dataset", "Distribution", "Strategy", *attacks, "Worst case", "Rank"],
        blocks,
        labels=3,
        repeated=2,
        notes=[*notes, *scores.notes, *caveats(experiment.results, experiment.summary)],
    )


def _ranking(scores: Scores, labels: Row, cells: pd.DataFrame) -> list[Row]:
    """A row for each strategy, the safest first. References and personalised rows come last."""
    first = cells.iloc[0]
    metric = scores.of(first)
    strategies = cells.groupby("strategy", sort=False)
    worst = strategies["score_mean"].agg(partial(worst_of, metric))
    is_unranked = strategies["reference"].any() | strategies["personalised"].any()
    merit = (metric.sign * worst).round(12).fillna(-np.inf).mask(is_unranked)
    ranks = merit.rank(method="min", ascending=False).sort_values(kind="stable")
    rows = []
    for strategy, rank in ranks.items():
        attacks = strategies.get_group(strategy).groupby("attack", sort=False)
        each = [_worst_cell(scores, own) for _, own in attacks]
        is_safest = rank == 1 and strategies.get_group(strategy)["competes"].all()
        worst_case = Text(scores.text(first, worst[strategy]), is_safest)
        rows.append([*labels, *texts(strategy, *each), worst_case, *texts(number(rank, 0))])
    return rows


def _worst_cell(scores: Scores, cells: pd.DataFrame) -> str:
    """The lowest score among one strategy's cells under one attack, and the highest success."""
    is_higher_better = scores.of(cells.iloc[0]).sign > 0
    worst_first = cells.sort_values("score_mean", ascending=is_higher_better, na_position="first")
    row = next(worst_first.itertuples())
    success = cells[SUCCESS].max() if SUCCESS in cells else np.nan
    in_brackets = "" if np.isnan(success) else f" [{100 * success:.1f}]"
    return scores.text(row, row.score_mean) + mark(row) + in_brackets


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
        names = [wrapped(label, min(30, int(0.4 * panels.characters))) for label in strategies]
        room = (panels.characters - max(map(width_of, names))) / values.shape[1]
        written = np.vectorize(partial(scores.brief, first))(values)
        if room < ROOM_FOR_DECIMALS and metric.unit == FRACTION:
            written = np.vectorize(number)(values, 0)
        finite = values[np.isfinite(values)]
        low, high = min(finite, default=0), max(finite, default=1)
        if metric.unit == FRACTION:
            low, high = 0, 100
        # Darker is better, and a score that is not finite gets the worst colour.
        shades = np.where(np.isfinite(values), values, low if metric.sign > 0 else high)
        sns.heatmap(
            shades, annot=written + marks, fmt="", annot_kws={"fontsize": 7}, vmin=low, vmax=high,
            cmap="Blues" if metric.sign > 0 else "Blues_r", cbar=False, linewidths=0.5, ax=axes,
            xticklabels=[wrapped(label, 12) for label in [*attacks, "Worst case"]],
            yticklabels=names,
        )  # fmt: skip
        axes.tick_params(rotation=0)
        axes.axvline(len(attacks), color="white", linewidth=5)
    return panels.finish("Attack", "")
