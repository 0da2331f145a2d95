"""A results folder of made-up numbers, for testing what is drawn from it."""

import json
from itertools import product

import numpy as np
import pandas as pd

from fedstudy.analysis.collect import write_study
from fedstudy.analysis.results import RUN, Results, write_csv
from fedstudy.running import stages
from fedstudy.study.schema import AXES, Study


def made_up(folder, settings, row, noise=0.0):
    """`row(labels, round)` gives the values that differ from the plain ones."""
    study, rng, rounds, runs = (
        Study.model_validate({"name": "s"} | settings),
        np.random.default_rng(0),
        [],
        [],
    )
    for experiment, own in study.experiments.items():
        for values in product([experiment], *(study.axis(experiment, axis) for axis in AXES)):
            labels = dict(zip(RUN, values, strict=True))
            strategy = study.strategies[labels["strategy"]]
            runs.append(
                labels
                | RUN_VALUES
                | {"noise_multiplier": strategy.noise_multiplier if strategy.private else np.nan}
            )
            for number in range(own.rounds + 1):
                found = (
                    ROUND_VALUES
                    | {"clip_norm": 1 if strategy.clips else np.nan}
                    | row(labels, number)
                )
                found |= {
                    name: found[name] * (1 + rng.normal(0, noise))
                    for name in ("accuracy", "loss", "agg_time")
                }
                rounds.append(
                    labels
                    | {"round": number}
                    | found
                    | ({} if number else dict.fromkeys(["bytes_up", "bytes_down"]))
                )
    counts = pd.DataFrame(runs)[["experiment", "dataset", "distribution", "seed"]].drop_duplicates()
    counts = counts.merge(
        pd.DataFrame({"client": [0, 0, 1, 1], "class": ["$a", "_b"] * 2, "examples": [5, 0, 2, 9]}),
        how="cross",
    )
    for name, frame in {
        "rounds": pd.DataFrame(rounds),
        "runs": pd.DataFrame(runs),
        "partitions": counts,
    }.items():
        write_csv(folder / f"{name}.csv", frame)
    write_study(folder / "study.yaml", study, {})
    (folder / "provenance.json").write_text(json.dumps(PROVENANCE))
    stages.draw(Results(folder), "summary")
    return Results(folder)


ROUND_VALUES = {
    "accuracy": 0.5,
    "loss": 1.0,
    "agg_time": 0.01,
    "train_time": 1.0,
    "comm_time": 0.1,
    "clients": 10,
    "bytes_down": 1e6,
    "bytes_up": 2e6,
    "update_norm": 2.0,
    "diverged": False,
}
RUN_VALUES = {
    "tuned": "",
    "settings": "",
    "hardware": "abacus",
    "balanced_accuracy": 0.5,
    "worst_client_accuracy": 0.4,
}
PROVENANCE = {
    "format": 1,
    "runs": 1,
    "job_seconds": 1,
    "hardware": ["abacus"],
    "commits": [],
    "versions": {},
    "datasets": {},
}
