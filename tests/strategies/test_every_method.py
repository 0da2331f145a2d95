"""What must hold for every method, under the whole protocol at once."""

import math

import numpy as np
import pytest
from helpers import SGD, assert_same_model, lasting, only, with_model, write_npz

from fedstudy.core.errors import UserError
from fedstudy.federation import assembly
from fedstudy.federation.messages import to_arrays
from fedstudy.study.clients import CLIENTS
from fedstudy.training.engines.gpu import engine as gpu

TRAINING = SGD | {"momentum": 0.5, "steps": 2, "cosine_rounds": 4, "clip_grad_norm": 1}
TIMES = ("agg_time", "train_time", "comm_time", "bytes_up", "bytes_down")  # ids vary in length
ROWS = {
    **{kind: only(kind) for kind in [*CLIENTS, "scaffold", "feddyn", "centralized", "local"]},
    "finetune": only("fedavg", finetune={"epochs": 1}),
    "top-k": only("fedadam", eta=0.01, compression="top-k"),
    "quantize": only("fedavg", compression={"kind": "quantize", "error_feedback": False}),
}


@pytest.fixture(autouse=True)
def small(lab):
    write_npz(lab.folder / "d.npz", count=90, shape=(3, 3))


def outcome(record):
    rounds = [{k: v for k, v in row.items() if k not in TIMES} for row in record["rounds"]]
    return rounds, record["final"]


@pytest.mark.parametrize("row", ROWS)
def test_a_longer_run_carries_a_shorter_one_on_exactly(lab, row):
    def run(results, rounds):
        protocol = lasting(rounds, participation=0.7, dropout=0.2, eval_every=3)
        return lab.run(results, training=TRAINING, **ROWS[row], **with_model("mlp"), **protocol)

    assert [one["round"] for one in run("first", 2)["rounds"] if "loss" in one] == [0, 2]
    longer = run("first", 4)
    assert [attempt["first_round"] for attempt in longer["attempts"]] == [0, 3]
    assert [one["round"] for one in longer["rounds"] if "loss" in one] == [0, 3, 4]
    assert outcome(longer) == outcome(run("second", 4))


@pytest.mark.parametrize("row", [*CLIENTS, "centralized", "local", "finetune"])
def test_clipping_reaches_every_model_that_a_method_trains(lab, row):
    keys = {"training": SGD | {"lr": 1, "clip_grad_norm": 1e-9}, **with_model("mlp")}
    with lab.simulation(**keys, **ROWS[row]) as simulation:
        simulation.play_round(1)
        for name, weight in simulation.own_model(0).state_dict().items():
            assert abs(weight.numpy() - simulation.initial[name]).max() < 1e-6
        for name, array in simulation.global_model.items():
            assert abs(array - simulation.initial[name]).max() < 1e-6


@pytest.mark.parametrize("row", [*CLIENTS, "feddyn", "local", "finetune"])
def test_the_cpus_kernels_train_each_method_as_plain_torch_does(lab, row):
    write_npz(lab.folder / "d.npz", count=30, shape=(8, 8))
    found = []
    for engine in ("auto", "plain"):
        keys = {"training": TRAINING, "engine": engine, **ROWS[row], **with_model("cnn")}
        with lab.simulation(**keys) as simulation:
            simulation.play_round(1)
            simulation.play_round(2)
            found.append(to_arrays(simulation.own_model(0).state_dict()))
    assert_same_model(*found)


def test_a_stack_gives_the_same_result_under_dropout_and_keeps_its_size(lab, monkeypatch):
    keys = {"training": TRAINING, **with_model("linear"), **lasting(4, clients=5, dropout=0.4)}
    expected = lab.model(**keys, engine="plain")
    monkeypatch.setattr(assembly, "choose_engine", lambda _, *rest: gpu.choose_engine(*rest))
    with lab.simulation(**keys) as simulation:
        assert len({simulation.play_round(number)["clients"] for number in range(1, 5)}) > 1
        assert_same_model(simulation.global_model, expected)
        assert len(simulation.trainer.engine.stacks) == 1


def test_testing_less_often_changes_no_result(lab):
    often, seldom = (
        lab.run(**with_model("linear"), **lasting(5, eval_every=every)) for every in (1, 2)
    )
    losses = [row["loss"] for row in often["rounds"]]
    losses[1] = losses[3] = None
    assert [row.get("loss") for row in seldom["rounds"]] == losses
    assert seldom["final"] == often["final"]


def test_a_divergence_between_tests_is_seen_in_its_round(lab):
    keys = {"attacks": {"A": {"kind": "nan", "fraction": 0.3}}, **lasting(3, eval_every=9)}
    rounds = lab.run(**keys, **with_model("linear"))["rounds"]
    assert [row["diverged"] for row in rounds] == [False, True, True, True]
    assert [row.get("loss") for row in rounds[1:]] == [None, None, math.inf]


def test_the_keys_of_a_rows_parts_can_be_tuned(lab):
    tune = {"rho": [0.1], "compression.bits": [2, 4], "finetune": {"lr": [0.5]}}
    plan = lab.plan(**only("fedsam", compression="quantize", finetune={}, tune=tune))
    found = [
        (run.client.arguments["rho"], run.compression.arguments["bits"], run.finetune["lr"])
        for run in plan.runs.values()
    ]
    assert found == [(0.1, 2, 0.5), (0.1, 4, 0.5)]


def test_a_method_by_its_name_is_the_same_run_as_fedavg_with_that_client(lab):
    rows = {
        "A": {"kind": "moon", "mu": 5},
        "B": {"kind": "fedavg", "client": {"kind": "moon", "mu": 5}},
    }
    assert len(lab.plan(strategies=rows).runs) == 1


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        (only("moon", client="fedsam"), "client: moon is itself a client"),
        (only("dp-fixed", weighting="size"), "weighting: unknown key"),
        (only("dp-adaptive-flower") | lasting(1, clients=10, dropout=0.1), "skips every round"),
        (only("fedavg", finetune={"epochs": 1, "steps": 2}), "takes the place of epochs"),
        (only("fedsam", tune={"rho": [-1]}), "will not do"),
        (only("centralized", personal="last-layer"), "does not federate"),
    ],
)
def test_a_combination_that_has_no_meaning_is_refused(lab, keys, message):
    with pytest.raises(UserError, match=message):
        lab.plan(**keys)


def other_task(lab, task):
    """A number that is the sum of a row, or tokens that count upwards."""
    rng = np.random.default_rng(0)
    if task == "regression":
        rows = rng.normal(size=(150, 3))
        np.savez(lab.folder / "t.npz", x_train=rows, y_train=rows.sum(axis=1))
        model = "mlp"
    else:
        np.savez(lab.folder / "t.npz", x_train=(rng.integers(5, size=(150, 1)) + np.arange(6)) % 5)
        model = {"kind": "lstm", "width": 8, "layers": 1}
    return {"datasets": {"D": {"kind": "npz", "path": "t.npz", "task": task, "model": model}}}


@pytest.mark.parametrize("task", ["regression", "next-token"])
@pytest.mark.parametrize("row", ROWS)
def test_every_method_learns_the_other_tasks(lab, row, task):
    keys = {"training": SGD | {"lr": 0.05}, **ROWS[row], **other_task(lab, task)}
    if (row, task) == ("fedlc", "regression"):
        with pytest.raises(UserError, match="fedlc needs classes"):
            lab.plan(**keys)
        return
    with lab.simulation(**keys) as simulation:
        first, _, last = (simulation.play_round(number)["loss"] for number in range(3))
        assert last < first
        assert min(simulation.final_measures()["test_size"]) > 0
