"""A results folder of made-up numbers, for testing what is drawn from it."""

import json
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from ruamel.yaml import YAML

from fedstudy.analysis.results import FORMAT, RUN, Results, csv_bytes
from fedstudy.core.files import write
from fedstudy.running.stages import STAGES, contents_of
from fedstudy.study.schema import AXES, Study

ROOT = Path(__file__).parents[1]
ROUND_VALUES = {
    "accuracy": 0.5,
    "loss": 1.0,
    "train_loss": 0.9,
    "agg_time": 0.01,
    "train_time": 1.0,
    "comm_time": 0.1,
    "bytes_down": 1e6,
    "bytes_up": 2e6,
    "nonfinite_clients": 0,
    "failed_clients": 0,
    "update_norm": 2.0,
    "diverged": False,
}
RUN_VALUES = {
    "tuned": "",
    "settings": "",
    "hardware": "abacus",
    "engine": "plain",
    "balanced_accuracy": 0.5,
    "holdout_accuracy": 0.5,
    "worst_client_accuracy": 0.4,
    "client_accuracy": 0.5,
    "client_spread": 0.1,
    "worst_tenth": 0.4,
    "constant_score": 0.0,
    "collapsed": False,
    "personalised": False,
}
PROVENANCE = {
    "format": FORMAT,
    "runs": 1,
    "job_seconds": 1,
    "hardware": ["abacus"],
    "commits": [],
    "versions": {},
    "datasets": {},
    "metrics": {},
}
# The paper's grid, apart from config.yaml, whose values may change.
PAPER = {
    "datasets": {
        "MNIST": {"kind": "mnist"},
        "FMNIST": {"kind": "fashion-mnist"},
        "CIFAR-10": {"kind": "cifar10"},
    },
    "distributions": {"IID": {"kind": "iid"}, "non-IID": {"kind": "dirichlet"}},
    "strategies": {
        "FedAvg": {"kind": "fedavg"},
        "FedAvgM": {"kind": "fedavgm"},
        "FedAdam": {"kind": "fedadam"},
        "FedAdagrad": {"kind": "fedadagrad"},
        "FedMedian": {"kind": "fedmedian"},
        "FedProx": {"kind": "fedprox"},
        "DP": {"kind": "dp-adaptive-flower"},
    },
    "experiments": {
        "main": {"clients": 10, "rounds": 2},
        "scale": {"clients": 20, "rounds": 3, "datasets": ["MNIST"]},
    },
}


def made_up(folder, settings, row=lambda *_: {}, noise=0.0, run=lambda _: {}, **provenance):
    """`row(labels, round)` and `run(labels)` give the values that differ from the plain ones."""
    settings = {"name": "s"} | settings
    study = Study.model_validate(settings)
    rng = np.random.default_rng(0)
    rounds = []
    runs = []
    tuning = []
    for experiment, section in study.experiments.items():
        for values in product([experiment], *(study.axis(experiment, axis) for axis in AXES)):
            labels = dict(zip(RUN, values, strict=True))
            strategy = study.strategies[labels["strategy"]]
            points = _tuning_rows(labels, strategy.tune)
            tuning += points
            own = {
                "noise_multiplier": strategy.noise_multiplier if strategy.private else np.nan,
                "tuned": points[0]["tuned"] if points else "",
            }
            runs.append(labels | RUN_VALUES | own | run(labels))
            plain = ROUND_VALUES | {
                "clip_norm": 1 if strategy.clips else np.nan,
                "clients": study.sampled(experiment),
            }
            for number in range(section.rounds + 1):
                found = plain | row(labels, number)
                for name in ("accuracy", "loss", "agg_time"):
                    found[name] *= 1 + rng.normal(0, noise)
                if number == 0:  # nothing has been sent or trained yet
                    tested = ("accuracy", "score", "loss", "diverged")
                    found = {name: found[name] for name in tested if name in found}
                rounds.append(labels | {"round": number} | found)

    counts = pd.DataFrame(
        {"client": [0, 0, 1, 1], "class": ["$a", "_b"] * 2, "examples": [5, 0, 2, 9]}
    )
    splits = pd.DataFrame(runs)[["experiment", "dataset", "distribution", "seed"]].drop_duplicates()
    write_csv(folder / "partitions.csv", splits.merge(counts, how="cross"))
    clients = pd.DataFrame(
        {"client": ["0", "1"], "test_examples": 9, "client_accuracy": [0.4, 0.6]}
    )
    write_csv(folder / "per_client.csv", pd.DataFrame(runs)[RUN].merge(clients, how="cross"))
    write_csv(folder / "rounds.csv", pd.DataFrame(rounds))
    write_csv(folder / "runs.csv", pd.DataFrame(runs))
    if tuning:
        write_csv(folder / "tuning.csv", pd.DataFrame(tuning))
    YAML().dump(settings, folder / "study.yaml")
    (folder / "provenance.json").write_text(json.dumps(PROVENANCE | provenance))
    draw(Results(folder), "summary")
    return Results(folder)


def write_csv(path, frame):
    write(path, csv_bytes(frame))


def draw(results, stage):
    for name, content in STAGES[stage](results).items():
        write(results.folder / name, content)


def _tuning_rows(labels, tune):
    """The first point of the grid is the chosen one."""
    points = [dict(zip(tune, values, strict=True)) for values in product(*tune.values()) if tune]
    scores = {"holdout_accuracy": 0.5, "accuracy": 0.5, "diverged": False}
    return [
        labels | scores | {"tuned": json.dumps(point), "chosen": point is points[0]}
        for point in points
    ]


def tables_of(results):
    return {table.name: table for table in contents_of(results).tables}


def lines_of(table):
    """Each row as one string, with * before what is bold."""
    return [
        " ".join(f"*{entry.text}" if entry.bold else entry.text for entry in row)
        for block in table.blocks
        for row in block
    ]
