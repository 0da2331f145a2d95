"""Strategies against the baseline, in each setting and pooled, and their ranks."""

import math
from typing import Any

import pandas as pd

from fedstudy.analysis.contrast import FEWEST_SEEDS, TIE_MARGIN
from fedstudy.analysis.measures import LAST_ROUNDS
from fedstudy.analysis.statistics import LEVEL
from fedstudy.render.experiment import ExperimentResults
from fedstudy.render.formats.table import BLANK, Row, Table, number, p_value, texts
from fedstudy.render.marks import caveats, mark
from fedstudy.render.scores import Scores

LAST = f"Last {LAST_ROUNDS}"
COMPARISON = ["Difference", "95% interval", "Won", "p (Holm)", "Verdict", "Seeds needed"]


def _comparison(row: Any, scores: Scores) -> Row:
    return texts(
        scores.text(row, row.difference, signed=True),
        scores.bounds(row, row.difference_ci_low, row.difference_ci_high),
        BLANK if pd.isna(row.seeds_won) else f"{row.seeds_won:.0f} of {row.seeds}",
        p_value(row.p_holm),
        row.verdict or BLANK,
        number(row.seeds_needed, 0),
    )


def _method(experiment: ExperimentResults) -> str:
    baseline = experiment.baseline or "the baseline"
    scale = "in points, paired by seed and tested on the logit scale"
    tie = f", and tied if shown to be within {100 * TIE_MARGIN:g} point"
    if not experiment.scores.are_fractions:
        scale = "and paired by seed"
        tie = f"{tie}, for percentages only" if experiment.scores.is_mixed else ""
    return (
        f"{experiment.over_seeds}. {LAST} is the mean of the last rounds. Differences are from "
        f"{baseline}, {scale}; Won counts the seeds ahead. A verdict needs {FEWEST_SEEDS} seeds: "
        f"better or worse if p < {LEVEL} after Holm's correction within its block{tie}. "
        "Unresolved is not a tie; a new study would probably settle it with the seeds needed. "
        "Intervals are uncorrected, and need seeds that differ."
    )


def statistics_table(experiment: ExperimentResults) -> Table:
    scores = experiment.scores

    def values(row: Any) -> Row:
        own = texts(
            scores.spread(row, row.score_mean, row.score_std),
            scores.bounds(row, row.score_ci_low, row.score_ci_high),
            scores.text(row, row.last_score_mean),
        )
        return own + _comparison(row, scores)

    caption = f"Final {scores.words} against the baseline"
    mean = scores.heading(f"{scores.common.short} ± s.d.")
    columns = [mean, "95% interval", scores.heading(LAST), *COMPARISON]
    notes = [_method(experiment), *scores.notes]
    return experiment.table("statistics", caption, columns, experiment.summary, values, *notes)


def pooled_table(experiment: ExperimentResults) -> Table:
    scores = experiment.scores

    def values(row: Any) -> Row:
        means = (scores.text(row, mean) for mean in (row.score_mean, row.last_score_mean))
        return texts(row.strategy + mark(row), *means) + _comparison(row, scores)

    return Table(
        experiment.table_name("pooled"),
        f"Final {scores.words} against the baseline, pooled over settings ({experiment.title})",
        ["Strategy", scores.heading(scores.common.short), scores.heading(LAST), *COMPARISON],
        [[values(row) for row in experiment.pooled.itertuples()]],
        labels=1,
        notes=[
            f"Each seed's {scores.words} is averaged over {experiment.count(experiment.setting)} "
            f"settings, on {', '.join(experiment.axis('dataset'))}.",
            _method(experiment),
            *scores.notes,
            *caveats(experiment.results, experiment.pooled),
        ],
    )


def ranks_table(experiment: ExperimentResults) -> Table:
    ranks = experiment.summary.groupby("strategy")["rank"].agg(mean="mean", best="min", worst="max")
    if not experiment.is_whole:
        ranks = ranks * math.nan
    ranked = experiment.pooled.join(ranks, on="strategy").sort_values("mean", kind="stable")

    def rank(value: float) -> str:
        return BLANK if pd.isna(value) else f"{value:g}"

    rows = [
        texts(row.strategy + mark(row), number(row.mean, 2), rank(row.best), rank(row.worst))
        for row in ranked.itertuples()
    ]
    return Table(
        experiment.table_name("ranks"),
        f"Rank by mean {experiment.scores.words}, across settings ({experiment.title})",
        ["Strategy", "Mean rank", "Best", "Worst"],
        [rows],
        labels=1,
        notes=[
            f"Datasets: {', '.join(experiment.axis('dataset'))}.",
            "Ranks ignore the size and the uncertainty of differences.",
            *caveats(experiment.results, experiment.pooled),
        ],
    )
