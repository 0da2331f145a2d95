"""From a row per run to summary.csv, with a row per cell, and to pooled.csv."""

import math
from dataclasses import asdict
from typing import Any

import numpy as np
import pandas as pd

from fedstudy.analysis.comparisons import BASELINE, Comparison, Outcomes, compare
from fedstudy.analysis.gaps import Gaps
from fedstudy.analysis.measures import final_rounds
from fedstudy.analysis.privacy import guarantee
from fedstudy.analysis.results import CELL, RUN, SETTING, Results
from fedstudy.analysis.scores import TWINS, for_file
from fedstudy.analysis.statistics import Estimate, accuracy_interval
from fedstudy.core.metrics import FRACTION, IN_SCORE_UNITS, METRICS, STATISTICS, Metric

POOLED = (
    *("accuracy", "last_accuracy", "client_accuracy", "clients"),
    *("score", "last_score", "client_score"),
)
WHOLE_NUMBERS = {"seeds_won": "Int64", "seeds_needed": "Int64"}


def summarise(runs: pd.DataFrame, results: Results) -> pd.DataFrame:
    """`runs` is what `per_run` gives."""
    values = _metric_values(runs, results)
    metrics = METRICS | results.reported_metrics
    rows = []
    for _, setting in runs.groupby(SETTING, sort=False):
        gaps = Gaps(results, setting, SETTING)
        comparisons = _against_baseline(setting, gaps)
        by_clients = _clients_against_baseline(setting, gaps)
        score = Metric("", FRACTION if setting["is_fraction"].all() else "")
        for strategy, cell in setting.groupby("strategy", sort=False):
            row = {name: cell[name].iloc[0] for name in [*CELL, "metric"]} | _counts(cell)
            for name, column in values.items():
                metric = score if name in IN_SCORE_UNITS else metrics[name]
                row |= _over_seeds(name, metric, column[cell.index])
            rows.append(row | _about(cell, results) | comparisons[strategy] | by_clients[strategy])
    summary = pd.DataFrame(rows)
    signs = summary["dataset"].map(runs.groupby("dataset")["sign"].first())
    ranked = signs * summary["score_mean"].round(12)
    ranked = ranked.fillna(-math.inf)  # a plug-in's metric has no value once a run has diverged
    lacks_a_rival = _among(summary, results.missing, SETTING)
    ranked = ranked.mask(summary["personalised"] | summary["reference"] | lacks_a_rival)
    summary["rank"] = ranked.groupby([summary[name] for name in SETTING]).rank(ascending=False)
    summary["mean_rank"] = summary.groupby(["experiment", "strategy"])["rank"].transform("mean")
    summary.loc[_among(summary, results.missing, ["experiment"]), "mean_rank"] = math.nan
    # The copy joins the many columns into few blocks.
    return for_file(summary.astype(WHOLE_NUMBERS), runs["metric"]).copy()


def _among(rows: pd.DataFrame, others: pd.DataFrame, by: list[str]) -> np.ndarray:
    """Whether each row has the labels `by` of one of the others."""
    return pd.MultiIndex.from_frame(rows[by]).isin(list(others[by].itertuples(False, None)))


def pool(runs: pd.DataFrame, results: Results) -> pd.DataFrame:
    """Each strategy against the baseline, over all settings of an experiment.

    Scores that differ in their metric or unit cannot be averaged, and give blanks. So does a
    strategy that lacks a setting.
    """
    rows = []
    for experiment, own in runs.groupby("experiment", sort=False):
        gaps = Gaps(results, own, ["experiment"])
        is_one_scale = own["is_fraction"].all() or own["dataset"].nunique() == 1
        can_pool = is_one_scale and own["metric"].nunique() == 1
        comparisons = _against_baseline(own, gaps)
        for strategy, its_runs in own.groupby("strategy", sort=False):
            labels = {"experiment": experiment, "strategy": strategy}
            means = {f"{name}_mean": its_runs[name].mean(skipna=False) for name in POOLED}
            row = labels | _counts(its_runs) | means | comparisons[strategy]
            if strategy in gaps.strategies:
                row |= dict.fromkeys(means, math.nan)
            if not can_pool:
                row |= asdict(Comparison()) | {name: math.nan for name in means if name in TWINS}
            rows.append(row)
    return for_file(pd.DataFrame(rows).astype(WHOLE_NUMBERS), runs["metric"])


def _metric_values(runs: pd.DataFrame, results: Results) -> dict[str, np.ndarray]:
    """Each metric's value for each run, in the order of `runs`."""
    final = final_rounds(results).set_index(RUN).loc[pd.MultiIndex.from_frame(runs[RUN])]
    values = {}
    for name in METRICS:
        source = runs if name in runs else final
        if name in source and (name != "modelled_time" or results.study.network):
            values[name] = source[name].to_numpy(float)
    return values | {name: final[name].to_numpy(float) for name in results.reported_metrics}


def _over_seeds(name: str, metric: Metric, values: np.ndarray) -> dict[str, float]:
    estimate = Estimate.of(values)
    if metric.unit == FRACTION and ((values >= 0) & (values <= 1)).all():
        low, high = accuracy_interval(values)
    else:
        low, high = estimate.interval()
        if name in METRICS and (values >= 0).all():  # times, sizes and counts
            low = float(np.maximum(low, 0))
    statistics = zip(STATISTICS, (estimate.mean, estimate.std, low, high), strict=True)
    return {f"{name}_{statistic}": value for statistic, value in statistics}


def _counts(runs: pd.DataFrame) -> dict[str, Any]:
    counts = {
        "seeds": runs["seed"].nunique(),
        "diverged": int(runs["diverged"].sum()),
        "collapsed": int(runs["collapsed"].sum()),
        "personalised": bool(runs["personalised"].any()),
        "reference": bool(runs["reference"].any()),
    }
    if "no_better_than_constant" in runs:
        counts["no_better_than_constant"] = bool(runs["no_better_than_constant"].any())
    return counts


def _about(cell: pd.DataFrame, results: Results) -> dict[str, Any]:
    first = cell.iloc[0]
    labels = (first["experiment"], first["attack"], first["strategy"])
    constant = {"constant_score": cell["constant_score"].mean()} if "constant_score" in cell else {}
    return constant | {
        "target": first["target"],
        "reached_target": int(cell["rounds_to_target"].count()),
        **guarantee(results.study, *labels, first["noise_multiplier"]),
        "tuned": first["tuned"],
        "settings": first["settings"],
    }


def _against_baseline(runs: pd.DataFrame, gaps: Gaps) -> dict[str, dict[str, Any]]:
    """The comparison's columns, by strategy. The baseline is the first that federates a model."""
    takes_part = ~(runs["personalised"] | runs["reference"])
    contest = runs[takes_part.groupby(runs["strategy"]).transform("all")]
    baseline = _baseline_among(contest, gaps)
    comparisons = dict.fromkeys(runs["strategy"], Comparison())
    comparisons |= _compared(contest, "score", baseline, gaps)
    return {label: {"baseline": baseline, **asdict(own)} for label, own in comparisons.items()}


def _clients_against_baseline(runs: pd.DataFrame, gaps: Gaps) -> dict[str, dict[str, Any]]:
    """The same for the clients' own scores, on which personalised rows compete too."""
    if "worst_tenth" not in runs:  # folders of the first format have no such scores
        return {label: {} for label in runs["strategy"]}
    contest = runs[~runs["reference"]]
    baseline = _baseline_among(contest.sort_values("personalised", kind="stable"), gaps)
    comparisons = dict.fromkeys(runs["strategy"], Comparison())
    comparisons |= _compared(contest, "client_score", baseline, gaps)
    return {
        label: {
            f"client_{name}": getattr(own, name) for name in ("difference", "p_holm", "verdict")
        }
        for label, own in comparisons.items()
    }


def _baseline_among(contest: pd.DataFrame, gaps: Gaps) -> str:
    first = next(iter(contest["strategy"]), "")
    return "" if not first or gaps.may_hide_baseline(first) else first


def _compared(runs: pd.DataFrame, column: str, baseline: str, gaps: Gaps) -> dict[str, Comparison]:
    """One seed's settings share their random streams, so they are not replicates.

    They are averaged into one score per seed.
    """
    if not baseline:
        return {}
    outcomes = {}
    whole = runs[~runs["strategy"].isin(gaps.strategies)]
    for strategy, own in whole.groupby("strategy", sort=False):
        by_seed = own.groupby("seed")
        scores = by_seed[column].mean(skipna=False).to_numpy(float)
        outcomes[strategy] = Outcomes(scores, by_seed["broken"].any().to_numpy())
    # A plug-in may call something a fraction that leaves 0 to 1, where it has no logit.
    are_fractions = runs["is_fraction"].all() and runs[column].dropna().between(0, 1).all()
    first = outcomes.pop(baseline)
    sign = runs["sign"].iloc[0]
    found = compare(first, list(outcomes.values()), sign=sign, are_fractions=are_fractions)
    return dict(zip(outcomes, found, strict=True)) | {baseline: Comparison(verdict=BASELINE)}
