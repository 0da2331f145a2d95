"""Regression, next tokens and the built-in metrics, each against its own definition."""

import math
from itertools import product

import numpy as np
import pytest
import torch
from helpers import only
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from fedstudy.core.errors import UserError
from fedstudy.core.forms import UNSCORED
from fedstudy.core.source import PackageSource
from fedstudy.planning import planner
from fedstudy.training import scores
from fedstudy.training.models.lstm import Lstm
from fedstudy.training.next_token import NextToken

RNG = np.random.default_rng(0)
ROWS = RNG.normal(50, 10, (240, 3))
PRICES = 1e5 + ROWS @ [3000, -2000, 0] + RNG.normal(0, 5000, 240)
COUNTING = (RNG.integers(5, size=(120, 1)) + np.arange(7)) % 5 + 1  # 3 4 5 1 2 ...


def arrays(lab, keys, **saved):
    np.savez(lab.folder / "a.npz", **saved)
    return {"datasets": {"D": {"kind": "npz", "path": "a.npz", **keys}}}


def prices(lab, **keys):
    saved = {"x_train": ROWS[:180], "y_train": PRICES[:180], "x_test": ROWS[180:]}
    return arrays(lab, {"task": "regression", **keys}, **saved, y_test=PRICES[180:])


def test_balanced_accuracy_and_macro_f1_worked_by_hand():
    targets = torch.tensor([0, 0, 0, 0, 1, 1])
    answers = torch.eye(4)[[0, 0, 0, 2, 1, 0]]  # class 2 is only answered, and 3 never occurs
    assert scores.balanced_accuracy(answers, targets) == pytest.approx((3 / 4 + 1 / 2) / 2)
    assert scores.macro_f1(answers, targets) == pytest.approx((3 / 4 + 2 / 3 + 0) / 3)


@given(st.integers(0, 999), st.integers(2, 4))
def test_auc_is_the_mann_whitney_statistic(seed, classes):
    rng = np.random.default_rng(seed)
    targets = np.arange(30) % classes
    logits = torch.tensor(rng.normal(size=(8, classes)))[rng.integers(8, size=30)]  # with ties
    areas = []
    for label, chances in enumerate(logits.softmax(dim=1).T.numpy()):
        inside, outside = chances[targets == label], chances[targets != label]
        areas.append(stats.mannwhitneyu(inside, outside).statistic / len(inside) / len(outside))
    assert scores.auc(logits, torch.tensor(targets)) == pytest.approx(np.mean(areas))


def test_auc_tells_very_confident_answers_apart_and_needs_two_classes():
    logits = torch.tensor([[0.0, 80.0], [0.0, 90.0]])
    assert scores.auc(logits, torch.tensor([0, 1])) == 1
    assert math.isnan(scores.auc(logits, torch.tensor([1, 1])))


def test_next_token_measures_skip_padding():
    chances = torch.tensor([[[0.8, 0.2], [0.6, 0.4]], [[0.1, 0.9], [0.5, 0.5]]])
    targets = torch.tensor([[0, 1], [1, UNSCORED]])
    task = NextToken(2, length=2)
    loss = -math.log(0.8 * 0.4 * 0.9) / 3
    assert task.measure(chances.log(), targets) == pytest.approx({"accuracy": 2 / 3, "loss": loss})
    assert task.loss(chances.log(), targets).item() == pytest.approx(loss)


def test_an_lstm_ignores_the_padding_after_a_sequence():
    model = Lstm(3, vocab_size=5, task="classes", padding=0, embedding=4, width=6, layers=1)
    padded = model(torch.tensor([[1, 2, 0, 0], [3, 0, 4, 0]]))
    torch.testing.assert_close(padded[:1], model(torch.tensor([[1, 2]])))
    torch.testing.assert_close(padded[1:], model(torch.tensor([[3, 0, 4]])))


@pytest.mark.parametrize("engine", ["auto", "plain"])
def test_federated_gradient_descent_reaches_the_least_squares_fit(lab, engine):
    training = {"optimizer": "sgd", "lr": 0.3, "batch_size": 60, "holdout": 0}
    lasting = {"main": {"clients": 3, "rounds": 20}}
    record = lab.run(**prices(lab), training=training, experiments=lasting, engine=engine)
    design = np.column_stack([ROWS, np.ones(240)])
    weights = np.linalg.lstsq(design[:180], PRICES[:180])[0]
    errors = {"fit": design[180:] @ weights, "mean": PRICES[:180].mean()}
    rmse = {name: np.mean((answer - PRICES[180:]) ** 2) ** 0.5 for name, answer in errors.items()}
    assert record["rounds"][-1]["score"] == pytest.approx(rmse["fit"], rel=1e-4)
    assert record["final"]["constant_score"] == pytest.approx(rmse["mean"], rel=1e-5)


@pytest.mark.parametrize("task", ["classes", "next-token"])
def test_the_lstm_learns_to_count(lab, task):
    model = {"kind": "lstm", "width": 16, "layers": 1}
    study = arrays(lab, {"task": task, "model": model}, x=COUNTING[:, :-1], y=COUNTING[:, -1])
    rounds = lab.run(**study, training={"lr": 0.05, "batch_size": 8, "epochs": 2})["rounds"]
    assert rounds[0]["accuracy"] < 0.5
    assert rounds[-1]["accuracy"] == 1


@pytest.mark.parametrize(
    ("task", "row"),
    list(
        product(
            ["regression", "next-token"],
            [
                {"kind": "scaffold"},
                {"kind": "local"},
                {"kind": "centralized"},
                {"kind": "fedavg", "finetune": {"epochs": 1}},
            ],
        )
    ),
)
def test_every_task_works_with_other_methods_and_under_attack(lab, task, row):
    study = prices(lab)
    if task == "next-token":
        keys = {"task": task, "padding": 0, "model": {"kind": "lstm", "width": 8, "layers": 1}}
        study = arrays(lab, keys, x=np.pad(COUNTING, [(0, 0), (0, 2)]))
    attacks = {"A": {"kind": "label-flip", "fraction": 0.3}}
    record = lab.run(
        **study, **only(**row), attacks=attacks, training={"optimizer": "sgd", "lr": 0.1}
    )
    assert record["rounds"][-1]["loss"] < record["rounds"][0]["loss"]


def test_a_plugin_model_is_told_about_rows_and_tokens(lab):
    lab.write(
        "net.py",
        """
        from torch import nn

        def table(in_features):
            return nn.Sequential(nn.Linear(in_features, 1), nn.Flatten(0))

        def bigram(vocab_size, num_classes):
            return nn.Embedding(vocab_size, num_classes)
        """,
    )
    assert lab.model(**prices(lab, model="net.py:table"))["0.weight"].shape == (1, 3)
    study = arrays(lab, {"task": "next-token", "model": "net.py:bigram"}, x=COUNTING)
    assert lab.model(**study)["weight"].shape == (6, 6)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"metric": "auc"}, "auc is for 'task: classes', but the task is regression. Use rmse"),
        ({"metric": "m.py:mae"}, "which way is better"),
        ({"model": "cnn"}, "takes any image, but the dataset holds rows. To fix it, use linear"),
        ({"std": 2}, "for images"),
        ({"target_accuracy": 0.5}, "scored by rmse"),
    ],
)
def test_keys_that_do_not_suit_the_data_are_refused(lab, keys, message):
    with pytest.raises(UserError, match=message):
        lab.plan(**prices(lab, **keys))


def test_the_code_for_one_kind_of_data_is_in_no_other_key(lab, monkeypatch):
    def keys():
        return [set(lab.plan(**study).runs) for study in ({}, prices(lab))]

    images, rows = keys()
    edited = PackageSource()
    monkeypatch.setattr(planner, "PackageSource", lambda: edited)
    for name in ("regression", "next_token", "scores", "inputs/rows"):
        edited.files[f"fedstudy/training/{name}.py"] += b"x = 1\n"
    assert [before == after for before, after in zip((images, rows), keys(), strict=True)] == [
        True,
        False,
    ]
