"""From a row per round to a row per run."""

import numpy as np
import pandas as pd

from fedstudy.analysis.gaps import Gaps
from fedstudy.analysis.results import CELL, RUN, SETTING, Results
from fedstudy.analysis.scores import ACCURACY, with_directions
from fedstudy.analysis.statistics import ROUNDING
from fedstudy.study.schema import Study

LAST_ROUNDS = 5
TARGET_SHARE = 0.95  # of the baseline's mean final score, unless the dataset sets a target
# A run's value of these is its mean over the rounds. Of any other metric, it is the last round's.
AVERAGED = ["agg_time", "train_time", "comm_time", "bytes_down", "bytes_up", "clients"]


def final_rounds(results: Results) -> pd.DataFrame:
    return results.rounds.groupby(RUN, sort=False).tail(1)


def per_run(results: Results) -> pd.DataFrame:
    """runs.csv with the measures that come from the rounds. Reported metrics are not among them."""
    rounds = results.rounds[
        [*RUN, "round", "accuracy", "score", "loss", "diverged", "failed_clients", *AVERAGED]
    ]
    played = rounds[rounds["round"] > 0]
    played = played.assign(modelled_time=_modelled_time(played, results.study))
    by_run = played.groupby(RUN, sort=False)

    runs = final_rounds(results).set_index(RUN)[["accuracy", "score", "loss", "diverged"]]
    runs = runs.join(by_run[[*AVERAGED, "modelled_time"]].mean())
    runs["median_agg_time"] = by_run["agg_time"].median()
    runs = runs.join(_last_rounds(played)).reset_index().merge(results.runs, on=RUN)
    runs = with_directions(runs, results.study)

    runs["diverged"] |= runs["own_model_diverged"]
    # A diverged model also gives one answer, but is counted once. Nor does it matter what the
    # global model answers where clients use their own.
    runs["collapsed"] &= ~runs["diverged"] & ~runs["personalised"]
    runs["broken"] = runs["diverged"] | runs["collapsed"]
    strategies = results.study.strategies
    runs["reference"] = [strategies[label].is_reference for label in runs["strategy"]]
    if "constant_score" in runs:  # which folders of the first format lack
        runs["no_better_than_constant"] = _is_no_better_than_constant(runs)
    runs["target"] = _targets(runs, rounds, results).mask(runs["personalised"])
    return runs.join(_cost_of_target(runs, rounds), on=RUN)


def _last_rounds(played: pd.DataFrame) -> pd.DataFrame:
    tested = played.dropna(subset=["accuracy", "score"], how="all")
    tested = tested.assign(fall=-tested.groupby(RUN)["accuracy"].diff())
    last = tested.groupby(RUN).tail(LAST_ROUNDS).groupby(RUN)
    return last.agg(
        last_accuracy=("accuracy", "mean"),
        last_score=("score", "mean"),
        largest_fall=("fall", "max"),
    )


def _is_no_better_than_constant(runs: pd.DataFrame) -> pd.Series:
    """For each run, whether its cell's mean is. A personalised row is judged by its clients."""
    score = runs["score"].mask(runs["personalised"], runs["client_score"])
    lead = runs["sign"] * (score - runs["constant_score"])
    return lead.groupby([runs[name] for name in CELL]).transform("mean") <= ROUNDING


def _modelled_time(rounds: pd.DataFrame, study: Study) -> pd.Series | float:
    """Each client has a link of its own, and waits out the latency once each way."""
    if not study.network:
        return np.nan
    asked = (rounds["clients"] + rounds["failed_clients"].fillna(0)).clip(1)
    bits = 8 * (rounds["bytes_down"] / asked + rounds["bytes_up"] / rounds["clients"].clip(1))
    seconds = bits / (study.network.mbps * 1e6) + 2 * study.network.latency_ms / 1000
    return seconds.mask(bits == 0, 0.0)  # a reference row or an empty round sends nothing


def _targets(runs: pd.DataFrame, rounds: pd.DataFrame, results: Results) -> pd.Series:
    """A baseline that broke or learnt nothing sets no target. Nor do attacks move the target."""
    initial = rounds[rounds["round"] == 0].set_index(RUN)["score"].rename("initial")
    runs = runs.join(initial, on=RUN)
    sign = runs["sign"]
    cells = runs.assign(signed_initial=sign * runs["initial"]).groupby(CELL)
    # Other metrics have no natural zero, so their share is of the way from the constant answer.
    is_accuracy = runs["metric"] == ACCURACY
    zero = runs.reindex(columns=["constant_score"])["constant_score"].mask(is_accuracy, 0)
    gain = cells["score"].transform("mean") - zero
    share = zero + TARGET_SHARE * gain
    has_learnt = (sign * share > cells["signed_initial"].transform("max")) & (sign * gain > 0)
    is_sound = has_learnt & ~cells["broken"].transform("any")

    # The first row of each group is the baseline's, under the first attack.
    group = [name for name in SETTING if name != "attack"]
    candidates = runs.assign(share=share.where(is_sound))[
        ~runs["personalised"] & ~runs["reference"]
    ]
    of_baseline = candidates.drop_duplicates(group).set_index(group)["share"]
    for labels, own in candidates.groupby(group):
        if Gaps(results, own, group).may_hide_baseline(own["strategy"].iloc[0]):
            of_baseline[labels] = np.nan

    given = {label: row.target_accuracy for label, row in results.study.datasets.items()}
    return (
        runs["dataset"].map(given).astype(float).fillna(runs.join(of_baseline, on=group)["share"])
    )


def _cost_of_target(runs: pd.DataFrame, rounds: pd.DataFrame) -> pd.DataFrame:
    rounds = rounds.merge(runs[[*RUN, "target", "sign"]], on=RUN)
    rounds["bytes"] = (rounds["bytes_down"] + rounds["bytes_up"]).fillna(0)
    rounds["bytes"] = rounds.groupby(RUN)["bytes"].cumsum()
    lead = rounds["sign"] * (rounds["score"] - rounds["target"])
    reached = rounds[(lead >= 0) & ~rounds["diverged"]]
    return reached.groupby(RUN).agg(
        rounds_to_target=("round", "first"), bytes_to_target=("bytes", "first")
    )
