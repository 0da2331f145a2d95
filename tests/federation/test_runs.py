import errno
import json
import math
import shutil

import numpy as np
import psutil
import pytest
import torch
from helpers import MODELS, ROOT, numbers, write_npz

from fedstudy.core.errors import UserError
from fedstudy.data.store import Dataset, Partition
from fedstudy.federation.simulation import Simulation
from fedstudy.running import checkpoints, jobs, run
from fedstudy.study.strategies import STRATEGIES

SGD = {"optimizer": "sgd", "lr": 0.02, "batch_size": 16}
SKEWED = {"skew": {"kind": "dirichlet"}}
METHOD = ROOT / "studies" / "plugins" / "method.py"
ROWS = {kind: {"kind": kind} for kind in STRATEGIES} | {
    "plug-in": {"kind": f"{METHOD}:SmoothedAvg", "smoothing": 0.5, "client": f"{METHOD}:TopTenth"}
}


def on(model):
    return {"D": {"kind": "npz", "path": "d.npz", "model": f"{MODELS}:{model}", "augment": "crop"}}


def lasting(rounds, **keys):
    return {"main": {"clients": 3, "rounds": rounds, **keys}}


def simulation_of(lab, **keys):
    plan = lab.prepare(lab.plan(**keys))
    (spec,) = plan.grid.runs.values()
    dataset, partition = (
        plan.cache.dataset(spec.partition.dataset),
        plan.cache.partition(spec.partition.key),
    )
    return Simulation(spec, Dataset.open(dataset), Partition.open(partition), torch.device("cpu"))


def test_a_run_learns_and_records_what_it_did(lab):
    record = lab.run(experiments=lasting(3))
    first, *_, last = record["rounds"]
    assert first["loss"] == pytest.approx(math.log(3), abs=0.05)
    assert last["accuracy"] > 0.9
    assert all(last[name] > 0 for name in ("agg_time", "train_time", "comm_time"))
    assert last["bytes_down"] == pytest.approx(3 * 4 * 79_299, rel=0.02)
    assert np.trace(record["final"]["confusion"]) == round(60 * last["accuracy"])
    assert record["final"]["holdout_size"] == [14, 14, 14]
    assert record["spec"]["versions"]["torch"] in record["sittings"][0]["torch"]


@pytest.mark.parametrize("kind", ROWS)
def test_an_interrupted_then_lengthened_run_is_the_same_run(lab, kind, monkeypatch, capsys):
    """With BatchNorm, dropout and sampling, where the strategy allows."""
    keys = {
        "datasets": on("linear" if kind.startswith("dp") else "batch_norm_cnn"),
        "strategies": {"S": ROWS[kind]},
        "training": SGD,
        "distributions": SKEWED,
        "participation": 0.8,
    }
    write_npz(lab.folder / "d.npz", shape=(8, 8))
    whole = lab.model("whole", **keys, experiments=lasting(4, clients=9))
    play = Simulation.play_round
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(run, "CHECKPOINT_SHARE", math.inf)
        patch.setattr(
            Simulation,
            "play_round",
            lambda self, n: play(self, n) if n < 2 else throw(KeyboardInterrupt),
        )
        lab.run(**keys, experiments=lasting(3, clients=9))
    lab.run(**keys, experiments=lasting(3, clients=9))
    resumed = lab.model(**keys, experiments=lasting(4, clients=9))
    printed = capsys.readouterr().out
    assert "resuming after round 1/3" in printed
    assert "resuming after round 3/4" in printed
    for name, array in whole.items():
        np.testing.assert_array_equal(resumed[name], array)
        assert array.dtype == (np.int64 if "num_batches" in name else np.float32)
        assert "running_var" not in name or (array > 0).all()


def throw(error):
    raise error


def test_fewer_rounds_never_reuse_a_longer_runs_model(lab):
    longer = lab.run(experiments=lasting(3))
    shorter = lab.model(experiments=lasting(2))
    np.testing.assert_array_equal(
        shorter["0.weight"], lab.model("fresh", experiments=lasting(2))["0.weight"]
    )
    assert numbers(lab.run(experiments=lasting(2))) == numbers(longer)[:3]


@pytest.mark.parametrize("damage", ["emptied", "cut", "flipped"])
def test_a_damaged_checkpoint_costs_only_its_run(lab, damage):
    expected = numbers(lab.run())
    (path,) = lab.folder.glob("results/cache/runs/*/2.npz")
    content = bytearray(path.read_bytes())
    content[5000] ^= 1
    path.write_bytes({"emptied": b"", "cut": content[:-900], "flipped": content}[damage])
    assert checkpoints.furthest(path.parent, 2) is None
    assert numbers(lab.run()) == expected


def test_a_full_disk_keeps_the_last_checkpoint(lab, monkeypatch):
    lab.run(experiments=lasting(1))

    def fill(file, **arrays):
        file.write(b"PK half")
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr(np, "savez", fill)
        lab.run()
    assert not list(lab.folder.glob("results/cache/runs/*/.*"))
    record = lab.run()
    assert [sitting["first_round"] for sitting in record["sittings"]] == [0, 2]
    assert numbers(record) == numbers(lab.run("fresh"))


def test_a_finished_run_needs_no_data(lab):
    plan = lab.plan()
    (expected,) = lab.records(plan)
    shutil.rmtree(plan.cache.root / "datasets")
    (name,) = plan.grid.runs
    plan.cache.record(name).unlink()
    jobs.federate(plan, name, "0")
    assert json.loads(plan.cache.record(name).read_bytes()) == expected


@pytest.mark.parametrize("kind", ["fedavg", "fedadam", "fedmedian", "dp-adaptive-flower"])
def test_divergence_is_a_result(lab, kind):
    rows = lab.run(
        training=SGD | {"lr": 1e30},
        strategies={"S": {"kind": kind}},
        experiments=lasting(3, clients=6),
    )["rounds"]
    assert [row["diverged"] for row in rows] == [False, True, True, True]
    assert rows[-1]["loss"] == math.inf


def test_memory_stays_flat_over_500_rounds(lab):
    write_npz(lab.folder / "d.npz", count=12)
    simulation = simulation_of(
        lab, strategies={"S": {"kind": "fedadam"}}, experiments=lasting(1, clients=2)
    )
    used = []
    for number in range(1, 501):
        simulation.play_round(number)
        used.append(psutil.Process().memory_info().rss)
    assert used[-1] - used[50] < 30e6  # keeping one model a round would add 140 MB


def test_a_job_refuses_other_library_versions_than_its_key_names(lab, monkeypatch):
    plan = lab.prepare(lab.plan())
    monkeypatch.setattr(jobs, "library_versions", lambda: plan.versions | {"torch": "9.9"})
    with pytest.raises(UserError, match=r"torch 9\.9"):
        jobs.federate(plan, next(iter(plan.grid.runs)), "0")


def test_a_job_that_asked_for_a_gpu_does_not_run_without_one(lab, monkeypatch):
    plan = lab.prepare(lab.plan())
    plan.settings["device"] = "auto"
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    with pytest.raises(UserError, match="no working GPU"):
        jobs.federate(plan, next(iter(plan.grid.runs)), "1")


def test_one_seed_gives_every_strategy_the_same_start_and_batches(lab):
    plain = lab.run(distributions=SKEWED)
    assert numbers(
        lab.run(distributions=SKEWED, strategies={"S": {"kind": "fedprox", "proximal_mu": 0}})
    ) == numbers(plain)
    assert numbers(
        lab.run(distributions=SKEWED, strategies={"S": {"kind": "fedprox", "proximal_mu": 1}})
    ) != numbers(plain)
    assert numbers(lab.run(distributions=SKEWED, seeds=[1]))[0] != numbers(plain)[0]


def softmax_gradient(weights, x, y):
    scores = np.exp(x @ weights.T)
    return (scores / scores.sum(axis=1, keepdims=True) - np.eye(3)[y]).T @ x / len(y)


@pytest.mark.parametrize(("kind", "momentum"), [("scaffold", 0), ("fednova", 0.9)])
def test_two_sided_methods_match_their_papers(lab, kind, momentum):
    """Softmax regression on full batches, so that NumPy can follow every step."""
    write_npz(lab.folder / "d.npz", shape=(3, 3))
    simulation = simulation_of(
        lab,
        datasets={"D": on("linear")["D"] | {"augment": []}},
        distributions=SKEWED,
        strategies={"S": {"kind": kind}},
        training={
            "optimizer": "sgd",
            "lr": 0.1,
            "momentum": momentum,
            "batch_size": 999,
            "epochs": 3,
        },
    )

    def current():
        return np.column_stack([simulation.model["1.weight"], simulation.model["1.bias"]]).astype(
            float
        )

    x = np.column_stack([simulation.dataset.train_inputs.reshape(-1, 9) / 255, np.ones(210)])
    y, members = simulation.dataset.train_labels, simulation.clients.examples
    w, c, own_c = current(), 0, np.zeros((3, 3, 10))
    for number in range(1, 5):
        ends = []
        for i, own in enumerate(members):
            local, velocity = w, 0
            for _ in range(3):
                velocity = (
                    momentum * velocity + softmax_gradient(local, x[own], y[own]) + c - own_c[i]
                )
                local = local - 0.1 * velocity
            ends.append(local)
        if kind == "scaffold":
            own_c = own_c - c + (w - np.array(ends)) / 0.3
            c = own_c.mean(axis=0)
        # With equal steps FedNova is FedAvg; its rule for unequal ones is tested with the others.
        w = np.average(
            ends, axis=0, weights=None if kind == "scaffold" else list(map(len, members))
        )
        simulation.play_round(number)
        np.testing.assert_allclose(current(), w, atol=1e-5)


def test_fednova_counts_each_gradients_total_weight():
    from fedstudy.core.settings import TrainingSettings
    from fedstudy.strategies.fednova import NovaClient

    client = NovaClient(0, {}, {}, TrainingSettings("sgd", momentum=0.5), steps=3)
    client.update({})
    assert client.metrics["effective-steps"] == pytest.approx(1.75 + 1.5 + 1)


def test_participation_samples_other_clients_each_round(lab):
    simulation = simulation_of(lab, experiments=lasting(1, clients=10, participation=0.3))
    assert [simulation.play_round(number)["clients"] for number in (1, 2, 3)] == [3, 3, 3]
    assert 3 < len(simulation.clients.states) <= 9
