import pandas as pd
import pytest
from helpers import ROOT
from madeup import made_up
from ruamel.yaml import YAML

from fedstudy.replication.verdicts import Part

PAPER = YAML(typ="safe").load(ROOT / "config.yaml") | {
    "experiments": {
        "main": {"clients": 10, "rounds": 6},
        "scale": {"clients": 20, "rounds": 7, "datasets": ["MNIST"]},
    }
}
# Accuracy in % on IID data, in a world where the paper is right about everything.
WORLD = {
    "MNIST": {
        "FedAdam": 97,
        "FedAdagrad": 95,
        "FedProx": 93,
        "FedAvg": 92,
        "FedAvgM": 92,
        "FedMedian": 91,
    },
    "FMNIST": {
        "FedMedian": 90,
        "FedAvg": 87,
        "FedAvgM": 87,
        "FedProx": 85,
        "FedAdam": 84,
        "FedAdagrad": 70,
    },
    "CIFAR-10": {
        "FedAvg": 70,
        "FedAvgM": 70,
        "FedProx": 68,
        "FedMedian": 66,
        "FedAdam": 58,
        "FedAdagrad": 50,
    },
}
MILLISECONDS = {"FedAvg": 1, "FedAvgM": 1, "FedProx": 1, "DP (Flower)": 9}


def as_claimed(labels, number):
    dataset, strategy, large = (
        labels["dataset"],
        labels["strategy"],
        labels["experiment"] == "scale",
    )
    luck = -2 * ((strategy, dataset, labels["seed"]) == ("FedProx", "FMNIST", 0))  # so ranks vary
    drop = 15 if (strategy, dataset) == ("FedAvgM", "MNIST") else 9 if dataset == "CIFAR-10" else 2
    accuracy = (
        WORLD[dataset].get(strategy, 25)
        + luck
        - drop * (labels["distribution"] == "non-IID") / (1 + large)
    ) / 100
    return {
        "accuracy": accuracy,
        "loss": 1 - accuracy,
        "agg_time": MILLISECONDS.get(strategy, 3) * (1 + large) / 1000,
    }


def opposite(labels, number):
    claimed = as_claimed(labels, number)
    swing = 0.1 * (number % 2) * (labels["strategy"] == "FedProx")
    return {
        "accuracy": 1 - claimed["accuracy"] + swing,
        "loss": 1 - claimed["loss"],
        "agg_time": 0.1 - claimed["agg_time"],
    }


def verdicts(folder, row, **keys):
    claims = made_up(folder, PAPER | keys, row, noise=3e-4).optional("claims")
    return claims.set_index(claims["claim"].astype(str) + claims["part"])["verdict"]


def test_every_claim_holds_in_a_world_where_it_is_true(tmp_path):
    found = verdicts(tmp_path, as_claimed)
    assert found[found != "holds"].to_dict() == {"8c": "inconclusive"}


def test_every_claim_fails_in_the_opposite_world(tmp_path):
    assert set(verdicts(tmp_path, opposite)[list("123456789")]) == {"fails"}


def test_the_papers_rows_are_found_among_others(tmp_path):
    settings = {
        "distributions": {"mild": {"kind": "dirichlet", "alpha": 100}} | PAPER["distributions"],
        "strategies": {"SGD": {"kind": "fedavg", "training": {"optimizer": "sgd"}}}
        | PAPER["strategies"],
        "experiments": dict(reversed(PAPER["experiments"].items())),
    }
    assert set(verdicts(tmp_path, as_claimed, **settings)[list("123456789")]) == {"holds"}


def test_one_seed_decides_nothing(tmp_path):
    assert set(verdicts(tmp_path, as_claimed, seeds=[0])) == {"inconclusive"}


def test_other_studies_get_no_verdicts(tmp_path):
    assert (
        made_up(
            tmp_path, PAPER | {"strategies": {"FedAvg": {"kind": "fedavg"}}}, as_claimed
        ).optional("claims")
        is None
    )


@pytest.mark.parametrize(
    ("gaps", "verdict"),
    [
        ([7, 8, 9], "holds"),
        ([1, 2, 3], "fails"),
        ([2, 6, 13], "inconclusive"),
        ([8, 8, 8], "inconclusive"),
    ],
)
def test_a_margin_must_be_cleared_beyond_the_seeds_spread(gaps, verdict):
    assert Part("", {"a": pd.Series(gaps)}, margin=5).judge()["verdict"] == verdict
