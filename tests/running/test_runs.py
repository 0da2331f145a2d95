import errno
import json
import math
import shutil

import numpy as np
import psutil
import pytest
import torch
from helpers import MODELS, ROOT, SGD, lasting, numbers, write_npz

from fedstudy.core.errors import UserError
from fedstudy.federation.simulation import Simulation
from fedstudy.planning.jobs import Jobs
from fedstudy.running import checkpoints, jobs, run
from fedstudy.study.strategies import STRATEGIES

SKEWED = {"skew": {"kind": "dirichlet"}}
METHOD = ROOT / "studies" / "plugins" / "method.py"
ROWS = {kind: {"kind": kind} for kind in STRATEGIES} | {
    "fedrep": {"kind": "fedrep", "head_epochs": 1},
    "plug-in": {
        "kind": f"{METHOD}:SmoothedAvg",
        "smoothing": 0.5,
        "client": f"{METHOD}:SoftLabels",
        "compression": f"{METHOD}:Signs",
    },
    "moon": {"kind": "fedprox", "client": "moon"},
    "ditto": {"kind": "scaffold", "client": "ditto"},
    "fedbn": {"kind": "fedavg", "personal": "batch-norm"},
}


def on(model):
    return {"D": {"kind": "npz", "path": "d.npz", "model": f"{MODELS}:{model}", "augment": "crop"}}


def test_a_run_learns_and_records_what_it_did(lab):
    record = lab.run(**lasting(3))
    first, *_, last = record["rounds"]
    assert first["loss"] == pytest.approx(math.log(3), abs=0.05)
    assert last["accuracy"] > 0.9
    assert all(last[name] > 0 for name in ("agg_time", "train_time", "comm_time"))
    assert last["bytes_down"] == pytest.approx(3 * 4 * 79_299, rel=0.02)
    assert np.trace(record["final"]["confusion"]) == round(60 * last["accuracy"])
    assert record["final"]["holdout_size"] == [14, 14, 14]
    assert record["spec"]["versions"]["torch"] in record["attempts"][0]["torch"]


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
    whole = lab.model("whole", **keys, **lasting(4, clients=9))
    play = Simulation.play_round
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(run, "CHECKPOINT_SHARE", math.inf)
        patch.setattr(
            Simulation,
            "play_round",
            lambda self, n, last: play(self, n, last) if n < 2 else throw(KeyboardInterrupt),
        )
        lab.run(**keys, **lasting(3, clients=9))
    lab.run(**keys, **lasting(3, clients=9))
    resumed = lab.model(**keys, **lasting(4, clients=9))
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
    longer = lab.run(**lasting(3))
    shorter = lab.model(**lasting(2))
    np.testing.assert_array_equal(shorter["0.weight"], lab.model("fresh", **lasting(2))["0.weight"])
    assert numbers(lab.run(**lasting(2))) == numbers(longer)[:3]


@pytest.mark.parametrize("damage", ["emptied", "cut", "flipped"])
def test_a_damaged_checkpoint_costs_only_its_run(lab, damage):
    expected = numbers(lab.run())
    (path,) = lab.folder.glob("results/cache/runs/*/2.npz")
    content = bytearray(path.read_bytes())
    content[5000] ^= 1
    path.write_bytes({"emptied": b"", "cut": content[:-900], "flipped": content}[damage])
    assert checkpoints.furthest(path.parent, 2, bool, path.parent) is None
    assert numbers(lab.run()) == expected


def test_a_full_disk_keeps_the_last_checkpoint(lab, monkeypatch):
    lab.run(**lasting(1))

    def fill(file, **arrays):
        file.write(b"PK half")
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch, pytest.raises(UserError, match="No space"):
        patch.setattr(np, "savez", fill)
        lab.run()
    assert not list(lab.folder.glob("results/cache/runs/*/.*"))
    record = lab.run()
    assert [attempt["first_round"] for attempt in record["attempts"]] == [0, 2]
    assert numbers(record) == numbers(lab.run("fresh"))


def test_a_finished_run_needs_no_data(lab):
    plan = lab.plan()
    (expected,) = lab.records(plan)
    shutil.rmtree(plan.cache.root / "datasets")
    (name,) = plan.runs
    plan.cache.record(name).unlink()
    lab.do(plan, Jobs(plan).runs[name])
    assert json.loads(plan.cache.record(name).read_bytes()) == expected


@pytest.mark.parametrize("kind", ["fedavg", "fedadam", "fedmedian", "dp-adaptive-flower"])
def test_divergence_is_a_result(lab, kind):
    rows = lab.run(
        training=SGD | {"lr": 1e30},
        strategies={"S": {"kind": kind}},
        **lasting(3, clients=6),
    )["rounds"]
    assert [row["diverged"] for row in rows] == [False, True, True, True]
    assert rows[-1]["loss"] == math.inf


def test_memory_stays_flat_over_300_rounds(lab, monkeypatch):
    write_npz(lab.folder / "d.npz", count=12)
    used = []
    play = Simulation.play_round

    def measured(*arguments):
        used.append(psutil.Process().memory_info().rss)
        return play(*arguments)

    monkeypatch.setattr(Simulation, "play_round", measured)
    lab.run(strategies={"S": {"kind": "fedadam"}}, **lasting(300, clients=2))
    assert used[-1] - used[50] < 30e6  # keeping one model a round would add 80 MB


def test_a_job_refuses_other_library_versions_than_its_key_names(lab, monkeypatch):
    plan = lab.prepare(lab.plan())
    monkeypatch.setattr(jobs, "package_version", lambda name: "9.9")
    with pytest.raises(UserError, match=r"torch 9\.9"):
        lab.records(plan)


def test_a_job_that_asked_for_a_gpu_does_not_run_without_one(lab, monkeypatch):
    plan = lab.prepare(lab.plan())
    plan.settings["device"] = "auto"
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    with pytest.raises(UserError, match="no working GPU"):
        lab.do(plan, *Jobs(plan).runs.values(), gpus=1)


def test_one_seed_gives_every_strategy_the_same_start_and_batches(lab):
    plain = lab.run(distributions=SKEWED)
    assert numbers(
        lab.run(distributions=SKEWED, strategies={"S": {"kind": "fedprox", "proximal_mu": 0}})
    ) == numbers(plain)
    assert numbers(
        lab.run(distributions=SKEWED, strategies={"S": {"kind": "fedprox", "proximal_mu": 1}})
    ) != numbers(plain)
    assert numbers(lab.run(distributions=SKEWED, seeds=[1]))[0] != numbers(plain)[0]


def test_participation_samples_other_clients_each_round(lab):
    seen = set()
    with lab.simulation(**lasting(1, clients=10, participation=0.3)) as simulation:
        for number in (1, 2, 3):
            assert simulation.play_round(number)["clients"] == 3
            seen.update(simulation.grid.online)
    assert 3 < len(seen) <= 9


def test_a_forced_run_trains_anew_and_keeps_the_old_result_until_it_is_whole(lab, monkeypatch):
    plan = lab.plan(**lasting(3))
    (old,) = lab.records(plan)
    (job,) = Jobs(plan).runs.values()
    forced = job.model_copy(update={"redo": "now"})
    stored = {path: path.read_bytes() for path in job.links().values()}
    play = Simulation.play_round
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(run, "CHECKPOINT_SHARE", math.inf)
        patch.setattr(
            Simulation,
            "play_round",
            lambda self, n, last: play(self, n, last) if n < 2 else throw(KeyboardInterrupt),
        )
        lab.do(plan, forced)
    assert stored == {path: path.read_bytes() for path in stored}
    lab.do(plan, forced)  # as a cluster's retry would
    (new,) = lab.records(plan)
    assert [attempt["first_round"] for attempt in new["attempts"]] == [0, 2]
    assert numbers(new) == numbers(old)
    assert not list(plan.cache.root.glob("runs/*/redo*"))
