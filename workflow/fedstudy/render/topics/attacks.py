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
            blocks.append(_ranking(experiment, texts(dataset, distribution), cells, 1))
        if (distributions := experiment.count(["distribution"])) > 1:
            labels = texts(dataset, ANY_DISTRIBUTION)
            blocks.append(_ranking(experiment, labels, own, distributions))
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


def _ranking(
    experiment: ExperimentResults, labels: Row, cells: pd.DataFrame, distributions: int
) -> list[Row]:
    """A row for each strategy, the safest first. References and personalised rows come last.

    There is no worst case over `distributions` or attacks some of which lack runs.
    """
    scores = experiment.scores
    attacks = experiment.axis("attack")
    first = cells.iloc[0]
    metric = scores.of(first)
    strategies = cells.groupby("strategy", sort=False)
    worst = strategies["score_mean"].agg(partial(worst_of, metric))
    is_unranked = strategies["reference"].any() | strategies["personalised"].any()
    is_whole = strategies.size() == distributions * len(attacks)
    is_unranked |= is_whole.sum() < len(experiment.strategies)
    merit = (metric.sign * worst).round(12).fillna(-np.inf).mask(is_unranked)
    ranks = merit.rank(method="min", ascending=False).sort_values(kind="stable")
    rows = []
    for strategy, rank in ranks.items():
        own = strategies.get_group(strategy)
        by_attack = [own[own["attack"] == attack] for attack in attacks]
        each = [_worst_cell(scores, one) if len(one) == distributions else "" for one in by_attack]
        is_safest = rank == 1 and own["competes"].all()
        worst_case = Text(
            scores.text(first, worst[strategy]) if is_whole[strategy] else "", is_safest
        )
        rows.append([*labels, *texts(strategy, *each), worst_case, *texts(number(rank, 0))])
    return rows


def _worst_cell(scores: Scores, cells: pd.DataFrame) -> str:
    """The lowest score among one strategy's cells under one attack, and the highest success."""
    is_higher_better = scores.of(cells.iloc[0]).sign > 0
    worst_first = cells.sort_values("score_mean", ascending=is_higher_better, na_position="first")
    row = next(worst_first.itertuples())
    success = cells[SUCCESS].max() if SUCCESS in cells else np.nan
    in_brackets = "" if np.isnan(success) else f" [{100 * success:.1f}]"
    return scores.text(row, row.score_mean) + mark(row, "score") + in_brackets


def figure(experiment: ExperimentResults) -> list[Picture]:
    scores = experiment.scores
    caption = f"Mean final {scores.in_unit} under each attack ({experiment.title})."
    caption = " ".join([caption + explain_symbols(experiment.summary), *scores.notes])
    rows = scores.shown(experiment.summary, "score_mean")
    return experiment.pictures("attacks", caption, rows, partial(_draw, experiment))


def _draw(experiment: ExperimentResults, panels: Panels) -> Figure:
    scores = experiment.scores
    attacks = experiment.axis("attack")
    for axes, rows in panels:
        first = rows.iloc[0]
        metric = scores.of(first)
        strategies = rows["strategy"].unique()
        marked = rows.assign(symbols=[symbols(row, "score") for row in rows.itertuples()])
        grid = marked.pivot(index="strategy", columns="attack").loc[strategies]
        means = grid["score_mean"].reindex(columns=attacks).astype(float)
        signs = grid["symbols"].reindex(columns=attacks).astype(object)
        is_missing = np.column_stack([signs.isna(), signs.isna().any(axis=1)])
        values = np.column_stack([means, means.apply(partial(worst_of, metric), axis=1)])
        marks = np.column_stack([signs.fillna("").to_numpy(str), [""] * len(strategies)])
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
            yticklabels=names, mask=is_missing,
        )  # fmt: skip
        axes.tick_params(rotation=0)
        axes.axvline(len(attacks), color="white", linewidth=5)
    return panels.finish("Attack", "")
