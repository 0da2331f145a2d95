"""Strategies against the baseline, in each setting and pooled, and their ranks."""

from typing import Any

import pandas as pd

from fedstudy.analysis.contrast import FEWEST_SEEDS, TIE_MARGIN
from fedstudy.analysis.measures import LAST_ROUNDS
from fedstudy.analysis.statistics import LEVEL
from fedstudy.render.experiment import ExperimentResults
from fedstudy.render.formats.table import (
    BLANK,
    Row,
    Table,
    number,
    percent,
    percent_bounds,
    spread,
    texts,
)  # fmt: skip
from fedstudy.render.marks import caveats, mark

LAST = f"Last {LAST_ROUNDS} (%)"
COMPARISON = ["Difference", "95% interval", "Won", "p (Holm)", "Verdict", "Seeds needed"]


def _comparison(row: Any) -> Row:
    return texts(
        percent(row.difference, signed=True),
        percent_bounds(row.difference_ci_low, row.difference_ci_high),
        BLANK if pd.isna(row.seeds_won) else f"{row.seeds_won:.0f} of {row.seeds}",
        "<0.001" if row.p_holm < 0.001 else number(row.p_holm, 3),
        row.verdict or BLANK,
        number(row.seeds_needed, 0),
    )


def _method(experiment: ExperimentResults) -> str:
    baseline = experiment.summary["baseline"].iloc[0] or "the baseline"
    return (
        f"{experiment.over_seeds}. Last {LAST_ROUNDS} is the mean of the last rounds. Differences "
        f"are from {baseline}, in points, paired by seed and tested on the logit scale; Won counts "
        f"the seeds ahead. A verdict needs {FEWEST_SEEDS} seeds: better or worse if p < {LEVEL} "
        f"after Holm's correction within its block, and tied if shown to be within "
        f"{100 * TIE_MARGIN:g} point. Unresolved is not a tie; a new study would probably settle "
        "it with the seeds needed. Intervals are uncorrected, and need seeds that differ."
    )


def statistics_table(experiment: ExperimentResults) -> Table:
    def values(row: Any) -> Row:
        own = texts(
            spread(row.accuracy_mean, row.accuracy_std),
            percent_bounds(row.accuracy_ci_low, row.accuracy_ci_high),
            percent(row.last_accuracy_mean),
        )
        return own + _comparison(row)

    caption = "Final accuracy against the baseline"
    columns = ["Acc. ± s.d. (%)", "95% interval", LAST, *COMPARISON]
    summary = experiment.summary
    return experiment.table("statistics", caption, columns, summary, values, _method(experiment))


def pooled_table(experiment: ExperimentResults) -> Table:
    rows = [
        texts(row.strategy + mark(row), percent(row.accuracy_mean), percent(row.last_accuracy_mean))
        + _comparison(row)
        for row in experiment.pooled.itertuples()
    ]
    return Table(
        experiment.table_name("pooled"),
        f"Final accuracy against the baseline, pooled over settings ({experiment.title})",
        ["Strategy", "Acc. (%)", LAST, *COMPARISON],
        [rows],
        labels=1,
        notes=[
            f"Each seed's accuracy is averaged over {experiment.count(experiment.setting)} "
            f"settings, on {', '.join(experiment.axis('dataset'))}.",
            _method(experiment),
            *caveats(experiment.results, experiment.pooled),
        ],
    )


def ranks_table(experiment: ExperimentResults) -> Table:
    ranks = experiment.summary.groupby("strategy")["rank"].agg(mean="mean", best="min", worst="max")
    ranked = experiment.pooled.join(ranks, on="strategy").sort_values("mean", kind="stable")

    def rank(value: float) -> str:
        return BLANK if pd.isna(value) else f"{value:g}"

    rows = [
        texts(row.strategy + mark(row), number(row.mean, 2), rank(row.best), rank(row.worst))
        for row in ranked.itertuples()
    ]
    return Table(
        experiment.table_name("ranks"),
        f"Rank by mean accuracy, across settings ({experiment.title})",
        ["Strategy", "Mean rank", "Best", "Worst"],
        [rows],
        labels=1,
        notes=[
            f"Datasets: {', '.join(experiment.axis('dataset'))}.",
            "Ranks ignore the size and the uncertainty of differences.",
            *caveats(experiment.results, experiment.pooled),
        ],
    )
