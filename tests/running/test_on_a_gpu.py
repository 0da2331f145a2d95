"""Whole runs on a card, against plain torch on the CPU."""

import numpy as np
import pytest
import torch
from helpers import SGD, Lab, assert_same_model, lasting, numbers, only, with_model, write_npz

from fedstudy.study.clients import CLIENTS

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")

TRAINING = SGD | {"momentum": 0.5, "clip_grad_norm": 1}
UNEVEN = {"distributions": {"P": {"kind": "quantity", "min_size": 2}}}
KINDS = [
    *CLIENTS, "fedavg", "fedprox", "fednova", "scaffold", "feddyn", "fltrust", "median",
    "centralized", "local",
]  # fmt: skip
ROWS = {
    **{kind: only(kind) for kind in KINDS},
    "private": only("dp-fixed", noise_multiplier=0.001),
    "finetune": only("fedavg", finetune={"epochs": 1}),
    "personal": only("fedavg", personal="last-layer"),
    "backdoor": {"attacks": {"A": {"kind": "backdoor", "fraction": 0.3}}},
    "schedule": {"training": TRAINING | {"lr_decay": 0.5}},
    "poisson": lasting(4, clients=6, participation=0.6, sampling="poisson"),
}


@pytest.fixture
def card(tmp_path):
    return Lab(tmp_path, device="cuda")


def assert_as_on_the_cpu(card, lab, engine=None, **keys):
    assert_same_model(card.model(**keys), lab.model("cpu", **keys, engine="plain"), atol=1e-3)
    found, expected = card.run(**keys), lab.run("cpu", **keys, engine="plain")
    assert found["rounds"][-1]["loss"] == pytest.approx(expected["rounds"][-1]["loss"], rel=1e-2)
    assert found["attempts"][0]["hardware"] == torch.cuda.get_device_name()
    assert engine in (None, found["attempts"][0]["engine"])


@pytest.mark.parametrize("row", ROWS)
def test_each_method_trains_as_on_the_cpu(card, lab, row):
    assert_as_on_the_cpu(card, lab, **{"training": TRAINING} | with_model("lenet") | ROWS[row])


@pytest.mark.parametrize(
    ("model", "engine"),
    [("mnist-cnn", "stacked-fused"), ("cnn", "stacked-fused"), ("mlp", "stacked")],
)
def test_uneven_clients_train_as_on_the_cpu_in_a_graph(card, lab, recwarn, model, engine):
    keys = with_model(model, augment=["crop", "flip"]) | UNEVEN | {"training": SGD}
    assert_as_on_the_cpu(card, lab, engine, **keys)
    assert not [warning for warning in recwarn if "training without" in str(warning.message)]


@pytest.mark.parametrize("task", ["regression", "next-token"])
def test_the_other_tasks_train_as_on_the_cpu(card, lab, task):
    rng = np.random.default_rng(0)
    if task == "regression":
        rows = rng.normal(size=(150, 3))
        np.savez(lab.folder / "t.npz", x_train=rows, y_train=rows.sum(axis=1))
    else:
        np.savez(lab.folder / "t.npz", x_train=rng.integers(5, size=(150, 6)))
    model = "mlp" if task == "regression" else {"kind": "lstm", "width": 8, "layers": 1}
    row = {"kind": "npz", "path": "t.npz", "task": task, "model": model}
    assert_as_on_the_cpu(card, lab, datasets={"D": row}, training=SGD)


@pytest.mark.parametrize(
    ("model", "precision"),
    [("mnist-cnn", "float32"), ("resnet18", "float32"), ("resnet18-gn", "bfloat16")],
)
def test_a_longer_run_carries_a_shorter_one_on_exactly(card, model, precision):
    write_npz(card.folder / "d.npz", count=90)
    keys = with_model(model) | UNEVEN | {"training": {"batch_size": 8, "precision": precision}}
    card.run(**keys, **lasting(1))
    resumed = card.run(**keys, **lasting(3))
    assert [attempt["first_round"] for attempt in resumed["attempts"]] == [0, 2]
    assert numbers(resumed) == numbers(card.run("again", **keys, **lasting(3)))
