"""From a row per run to summary.csv, with a row per cell, and to pooled.csv."""

import math
from dataclasses import asdict
from typing import Any

import numpy as np
import pandas as pd

from fedstudy.analysis.comparisons import BASELINE, Comparison, Outcomes, compare
from fedstudy.analysis.measures import final_rounds
from fedstudy.analysis.privacy import epsilon
from fedstudy.analysis.results import CELL, RUN, SETTING, Results
from fedstudy.analysis.statistics import Estimate, accuracy_interval
from fedstudy.core.metrics import FRACTION, METRICS, STATISTICS, Metric

WHOLE_NUMBERS = {"seeds_won": "Int64", "seeds_needed": "Int64"}


def summarise(runs: pd.DataFrame, results: Results) -> pd.DataFrame:
    """`runs` is what `per_run` gives."""
    values = _metric_values(runs, results)
    metrics = METRICS | results.reported_metrics
    rows = []
    for _, setting in runs.groupby(SETTING, sort=False):
        comparisons = _against_baseline(setting)
        for strategy, cell in setting.groupby("strategy", sort=False):
            row = {name: cell[name].iloc[0] for name in CELL} | _counts(cell)
            for name, column in values.items():
                row |= _over_seeds(name, metrics[name], column[cell.index])
            rows.append(row | _about(cell, results) | comparisons[strategy])
    summary = pd.DataFrame(rows)
    ranked = summary["accuracy_mean"].round(12).mask(summary["personalised"] | summary["reference"])
    summary["rank"] = ranked.groupby([summary[name] for name in SETTING]).rank(ascending=False)
    summary["mean_rank"] = summary.groupby(["experiment", "strategy"])["rank"].transform("mean")
    return summary.astype(WHOLE_NUMBERS).copy()  # which joins the many columns into few blocks


def pool(runs: pd.DataFrame) -> pd.DataFrame:
    """Each strategy against the baseline, over all settings of an experiment."""
    rows = []
    for experiment, own in runs.groupby("experiment", sort=False):
        comparisons = _against_baseline(own)
        for strategy, its_runs in own.groupby("strategy", sort=False):
            labels = {"experiment": experiment, "strategy": strategy}
            means = {
                f"{name}_mean": its_runs[name].mean(skipna=False)
                for name in ("accuracy", "last_accuracy", "client_accuracy", "clients")
            }
            rows.append(labels | _counts(its_runs) | means | comparisons[strategy])
    return pd.DataFrame(rows).astype(WHOLE_NUMBERS)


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
    return {
        "seeds": runs["seed"].nunique(),
        "diverged": int(runs["diverged"].sum()),
        "collapsed": int(runs["collapsed"].sum()),
        "personalised": bool(runs["personalised"].any()),
        "reference": bool(runs["reference"].any()),
    }


def _about(cell: pd.DataFrame, results: Results) -> dict[str, Any]:
    first = cell.iloc[0]
    noise = first["noise_multiplier"]
    rounds = results.study.experiments[first["experiment"]].rounds
    return {
        "target": first["target"],
        "reached_target": int(cell["rounds_to_target"].count()),
        "epsilon": math.nan if math.isnan(noise) else epsilon(noise, rounds, results.study.delta),
        "tuned": first["tuned"],
        "settings": first["settings"],
    }


def _against_baseline(runs: pd.DataFrame) -> dict[str, dict[str, Any]]:
    """The comparison's columns, by strategy. The baseline is the first that federates a model.

    One seed's settings share their random streams, so they are not replicates. They are averaged
    into one accuracy per seed.
    """
    outcomes = {}
    for strategy, own in runs.groupby("strategy", sort=False):
        if not (own["personalised"] | own["reference"]).any():
            by_seed = own.groupby("seed")
            accuracy = by_seed["accuracy"].mean(skipna=False).to_numpy()
            outcomes[strategy] = Outcomes(accuracy, by_seed["broken"].any().to_numpy())
    comparisons = dict.fromkeys(runs["strategy"], Comparison())
    baseline = next(iter(outcomes), "")
    if baseline:
        found = compare(outcomes.pop(baseline), list(outcomes.values()))
        comparisons |= dict(zip(outcomes, found, strict=True))
        comparisons[baseline] = Comparison(verdict=BASELINE)
    return {label: {"baseline": baseline, **asdict(own)} for label, own in comparisons.items()}
