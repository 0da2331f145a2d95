"""From a row per round to a row per run."""

import numpy as np
import pandas as pd

from fedstudy.analysis.results import CELL, RUN, SETTING, Results
from fedstudy.study.schema import Study

LAST_ROUNDS = 5
TARGET_SHARE = 0.95  # of the baseline's mean final accuracy, unless the dataset sets a target
# A run's value of these is its mean over the rounds. Of any other metric, it is the last round's.
AVERAGED = ["agg_time", "train_time", "comm_time", "bytes_down", "bytes_up", "clients"]


def final_rounds(results: Results) -> pd.DataFrame:
    return results.rounds.groupby(RUN, sort=False).tail(1)


def per_run(results: Results) -> pd.DataFrame:
    """runs.csv with the measures that come from the rounds. Reported metrics are not among them."""
    rounds = results.rounds[[*RUN, "round", "accuracy", "loss", "diverged", *AVERAGED]]
    played = rounds[rounds["round"] > 0]
    played = played.assign(modelled_time=_modelled_time(played, results.study))
    by_run = played.groupby(RUN, sort=False)

    runs = final_rounds(results).set_index(RUN)[["accuracy", "loss", "diverged"]]
    runs = runs.join(by_run[[*AVERAGED, "modelled_time"]].mean())
    runs["median_agg_time"] = by_run["agg_time"].median()
    runs = runs.join(_last_rounds(played)).reset_index().merge(results.runs, on=RUN)

    # A diverged model also gives one answer, but is counted once. Nor does it matter what the
    # global model answers where clients use their own.
    runs["collapsed"] &= ~runs["diverged"] & ~runs["personalised"]
    runs["broken"] = runs["diverged"] | runs["collapsed"]
    strategies = results.study.strategies
    runs["reference"] = [strategies[label].is_reference for label in runs["strategy"]]
    runs["target"] = _targets(runs, rounds, results.study)
    return runs.join(_cost_of_target(runs, rounds), on=RUN)


def _last_rounds(played: pd.DataFrame) -> pd.DataFrame:
    tested = played.dropna(subset="accuracy")
    tested = tested.assign(fall=-tested.groupby(RUN)["accuracy"].diff())
    last = tested.groupby(RUN).tail(LAST_ROUNDS).groupby(RUN)
    return last.agg(last_accuracy=("accuracy", "mean"), largest_fall=("fall", "max"))


def _modelled_time(rounds: pd.DataFrame, study: Study) -> pd.Series | float:
    """Each client has a link of its own, and waits out the latency once each way."""
    if not study.network:
        return np.nan
    bits = 8 * (rounds["bytes_down"] + rounds["bytes_up"]) / rounds["clients"]
    return bits / (study.network.mbps * 1e6) + 2 * study.network.latency_ms / 1000


def _targets(runs: pd.DataFrame, rounds: pd.DataFrame, study: Study) -> pd.Series:
    """A baseline that broke or learnt nothing sets no target. Nor do attacks move the target."""
    initial = rounds[rounds["round"] == 0].set_index(RUN)["accuracy"].rename("initial")
    cells = runs.join(initial, on=RUN).groupby(CELL)
    share = TARGET_SHARE * cells["accuracy"].transform("mean")
    is_sound = (share > cells["initial"].transform("max")) & ~cells["broken"].transform("any")

    # The first row of each group is the baseline's, under the first attack.
    group = [name for name in SETTING if name != "attack"]
    candidates = runs.assign(share=share.where(is_sound))[
        ~runs["personalised"] & ~runs["reference"]
    ]
    of_baseline = candidates.drop_duplicates(group).set_index(group)["share"]

    given = {label: dataset.target_accuracy for label, dataset in study.datasets.items()}
    return (
        runs["dataset"].map(given).astype(float).fillna(runs.join(of_baseline, on=group)["share"])
    )


def _cost_of_target(runs: pd.DataFrame, rounds: pd.DataFrame) -> pd.DataFrame:
    rounds = rounds.merge(runs[[*RUN, "target"]], on=RUN)
    rounds["bytes"] = (rounds["bytes_down"] + rounds["bytes_up"]).fillna(0)
    rounds["bytes"] = rounds.groupby(RUN)["bytes"].cumsum()
    reached = rounds[(rounds["accuracy"] >= rounds["target"]) & ~rounds["diverged"]]
    return reached.groupby(RUN).agg(
        rounds_to_target=("round", "first"), bytes_to_target=("bytes", "first")
    )
