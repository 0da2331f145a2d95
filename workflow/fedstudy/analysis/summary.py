"""From rounds to one row per run, and from runs to one row per cell of the grid."""

import math
from typing import Any

import numpy as np
import pandas as pd

from fedstudy.analysis.privacy import epsilon
from fedstudy.analysis.results import CELL, RUN, SETTING, Results
from fedstudy.analysis.statistics import LEVEL, Estimate, holm
from fedstudy.study.schema import Study

LAST_ROUNDS = 5
TARGET_SHARE = 0.95  # of the baseline's mean final accuracy, unless the dataset sets a target
PER_ROUND = ["agg_time", "train_time", "comm_time", "bytes_down", "bytes_up"]
METRICS = [
    "accuracy", "loss", *PER_ROUND, "last_accuracy", "balanced_accuracy", "worst_client_accuracy",
    "rounds_to_target", "bytes_to_target", "modelled_time",
]  # fmt: skip


def per_run(results: Results) -> pd.DataFrame:
    rounds, study = results.rounds, results.study
    played = rounds[rounds["round"] > 0].assign(
        modelled_time=lambda rows: _modelled_time(rows, study)
    )
    by_run = played.groupby(RUN, sort=False)
    runs = by_run.tail(1).set_index(RUN)[["accuracy", "loss", "diverged"]]
    runs = runs.join(by_run[[*PER_ROUND, "modelled_time"]].mean())
    runs["median_agg_time"] = by_run["agg_time"].median()
    last = (
        played.assign(fall=-by_run["accuracy"].diff()).groupby(RUN).tail(LAST_ROUNDS).groupby(RUN)
    )
    runs["last_accuracy"], runs["largest_fall"] = last["accuracy"].mean(), last["fall"].max()
    runs = runs.reset_index().merge(results.runs, on=RUN)
    runs["target"] = _targets(runs, rounds, study)
    spent = rounds.assign(spent=(rounds["bytes_down"] + rounds["bytes_up"]).fillna(0))
    spent["spent"] = spent.groupby(RUN)["spent"].cumsum()
    spent = spent.merge(runs[[*RUN, "target"]], on=RUN)
    reached = (
        spent[(spent["accuracy"] >= spent["target"]) & ~spent["diverged"]]
        .groupby(RUN)[["round", "spent"]]
        .first()
    )
    return runs.join(reached.set_axis(["rounds_to_target", "bytes_to_target"], axis=1), on=RUN)


def _modelled_time(rounds: pd.DataFrame, study: Study) -> Any:
    """Each client has a link of its own, and waits out the latency once each way."""
    if not study.network:
        return np.nan
    bits = 8 * (rounds["bytes_down"] + rounds["bytes_up"]) / rounds["clients"]
    return bits / (study.network.mbps * 1e6) + 2 * study.network.latency_ms / 1000


def _targets(runs: pd.DataFrame, rounds: pd.DataFrame, study: Study) -> pd.Series:
    """A baseline that diverged or learnt nothing sets no target. Nor do attacks move it."""
    initial = rounds[rounds["round"] == 0].set_index(RUN)["accuracy"].rename("initial")
    cells = runs.join(initial, on=RUN).groupby(CELL)
    relative = TARGET_SHARE * cells["accuracy"].transform("mean")
    is_sound = (relative > cells["initial"].transform("max")) & ~cells["diverged"].transform("any")
    rivals = [runs[name] for name in SETTING if name != "attack"]
    baseline = relative.where(is_sound).groupby(rivals).transform("first", skipna=False)
    given = runs["dataset"].map(
        {label: own.target_accuracy for label, own in study.datasets.items()}
    )
    return given.astype(float).fillna(baseline)


def summarise(runs: pd.DataFrame, study: Study) -> pd.DataFrame:
    settings = [_compare(group, study) for _, group in runs.groupby(SETTING, sort=False)]
    summary = pd.concat(settings, ignore_index=True)
    summary["mean_rank"] = summary.groupby(["experiment", "strategy"])["rank"].transform("mean")
    return summary


def _compare(runs: pd.DataFrame, study: Study) -> pd.DataFrame:
    """One setting's strategies, each paired by seed with the first."""
    accuracy = runs.pivot(index="seed", columns="strategy", values="accuracy")
    baseline, rows = runs["strategy"].iloc[0], []
    for strategy, own in runs.groupby("strategy", sort=False):
        gain = Estimate.of([] if strategy == baseline else accuracy[strategy] - accuracy[baseline])
        low, high = gain.interval()
        paired = {"difference": gain.mean, "difference_ci_low": low, "difference_ci_high": high}
        rows.append(_cell(own, study) | {"baseline": baseline, **paired, "p_value": gain.p_value()})
    cells = pd.DataFrame(rows)
    cells["p_holm"] = holm(cells["p_value"])
    direction = np.where(cells["difference"] > 0, "better", "worse")
    cells["verdict"] = np.where(cells["p_holm"] < LEVEL, direction, "unresolved")
    cells.loc[0, "verdict"] = "baseline"
    cells["rank"] = cells["accuracy_mean"].round(12).rank(ascending=False)
    return cells


def _cell(runs: pd.DataFrame, study: Study) -> dict[str, Any]:
    first = runs.iloc[0]
    row = {name: first[name] for name in CELL} | {
        "seeds": len(runs),
        "diverged": int(runs["diverged"].sum()),
    }
    for metric in METRICS:
        if metric != "modelled_time" or study.network:
            estimate = Estimate.of(runs[metric])
            values = (estimate.mean, estimate.std, *estimate.interval())
            names = (f"{metric}_{part}" for part in ("mean", "std", "ci_low", "ci_high"))
            row |= dict(zip(names, values, strict=True))
    noise, rounds = first["noise_multiplier"], study.experiments[first["experiment"]].rounds
    return row | {
        "target": first["target"],
        "reached_target": int(runs["rounds_to_target"].count()),
        "epsilon": math.nan if math.isnan(noise) else epsilon(noise, rounds, study.delta),
        "tuned": first["tuned"],
        "settings": first["settings"],
    }
