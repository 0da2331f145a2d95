"""Clients' state on disk gives the same run as in memory, and is written only when it changes."""

import math
import shutil

import pytest
from flwr.app import ConfigRecord, RecordDict
from helpers import SGD, lasting, numbers, only, with_model

from fedstudy.federation import idle_clients
from fedstudy.federation.simulation import Simulation
from fedstudy.planning.jobs import Jobs
from fedstudy.running import run

SQUEEZED = only("scaffold", compression={"kind": "top-k", "fraction": 0.5})


def keys(rounds):
    sampling = lasting(rounds, clients=6, participation=0.5)
    return with_model("linear") | SQUEEZED | {"training": SGD} | sampling


@pytest.fixture
def in_memory(lab, monkeypatch):
    """The numbers of four rounds with all state in memory. Later runs have all on disk."""
    expected = numbers(lab.run("in-memory", **keys(4)))
    assert not list(lab.folder.glob("in-memory/cache/runs/*/clients"))
    monkeypatch.setattr(idle_clients, "MOST_BYTES_IN_MEMORY", 0)
    return expected


def files(lab):
    return set(lab.folder.glob("results/cache/runs/*/clients/*"))


def first_rounds(record):
    return [attempt["first_round"] for attempt in record["attempts"]]


def test_a_run_that_is_killed_in_a_round_and_moved_resumes_exactly(lab, in_memory, monkeypatch):
    play = Simulation.play_round

    def killed_after_training(self, number, previous):
        row = play(self, number, previous)
        if number == 3:
            raise KeyboardInterrupt
        return row

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(run, "CHECKPOINT_SHARE", math.inf)
        patch.setattr(Simulation, "play_round", killed_after_training)
        lab.run("before", **keys(4))
    (lab.folder / "before").rename(lab.folder / "results")
    record = lab.run(**keys(4))
    assert (numbers(record), first_rounds(record)) == (in_memory, [0, 3])
    assert 3 <= len(files(lab)) <= 6  # nothing is left of earlier rounds


def test_a_longer_run_writes_only_its_own_clients_and_spares_the_shorter_one(lab, in_memory):
    lab.run(**keys(2))
    before = files(lab)
    lab.run(**keys(3))
    assert before < files(lab)
    assert len(files(lab) - before) == 3
    next(lab.folder.glob("results/cache/runs/*/3.npz")).unlink()
    record = lab.run(**keys(4))
    assert (numbers(record), first_rounds(record)) == (in_memory, [0, 3])


@pytest.mark.parametrize("damage", ["lost", "changed"])
def test_a_damaged_file_is_never_used(lab, in_memory, damage):
    lab.run(**keys(2))
    file = min(files(lab))
    file.unlink() if damage == "lost" else file.write_bytes(file.read_bytes() + b".")
    record = lab.run(**keys(4))
    assert (numbers(record), first_rounds(record)) == (in_memory, [0])


def test_a_finished_run_needs_no_files_and_a_forced_one_replaces_them(lab, in_memory, capsys):
    plan = lab.plan(**keys(4))
    lab.records(plan)
    before = files(lab)
    (job,) = Jobs(plan).runs.values()
    lab.do(plan, job.model_copy(update={"redo": "now"}))
    assert len(files(lab)) == len(before)
    assert not files(lab) & before
    shutil.rmtree(min(before).parent)
    lab.do(plan, job)
    assert "already finished" in capsys.readouterr().out


def test_files_hold_only_what_is_large_and_current(tmp_path, monkeypatch):
    monkeypatch.setattr(idle_clients, "MOST_BYTES_IN_MEMORY", 15_000)
    states = idle_clients.IdleClients()
    states.folder = tmp_path

    def keep(client, letter):
        states.keep(client, RecordDict({"c": ConfigRecord({"text": letter * 10_000})}))
        return set(tmp_path.iterdir())

    assert keep(0, "a") == keep(0, "b") == set()
    first = keep(1, "a")
    assert keep(1, "a") == first
    assert len(keep(1, "b") - first) == len(list(tmp_path.iterdir())) == 1
    assert states[0] == states[1]
    states.keep(1, RecordDict())
    assert (list(states), list(tmp_path.iterdir())) == ([0], [])
