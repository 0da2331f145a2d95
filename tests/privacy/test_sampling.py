"""Poisson sampling, and the rounds of any size that it brings."""

import math
from itertools import count

import numpy as np
import pytest
from helpers import SGD, assert_same_model, lasting, only, with_model
from scipy import stats

from fedstudy.analysis.results import Results
from fedstudy.analysis.study_copy import settings_digest
from fedstudy.core.errors import UserError
from fedstudy.federation import assembly
from fedstudy.federation import simulation as simulation_module
from fedstudy.federation.messages import flatten
from fedstudy.federation.sampling import expected_clients, sample_clients
from fedstudy.study.clients import CLIENTS
from fedstudy.study.strategies import STRATEGIES
from fedstudy.training.engines.gpu import engine as gpu

LINEAR = {"training": SGD, "engine": "plain", **with_model("linear")}


def poisson(rounds, clients, rate, **keys):
    return lasting(rounds, clients=clients, participation=rate, sampling="poisson", **keys)


def spec_of(lab, **keys):
    (spec,) = lab.plan(**keys).runs.values()
    return spec


def test_each_client_is_sampled_independently_at_the_very_rate_given(lab):
    spec = spec_of(lab, **poisson(1, clients=10, rate=0.25))  # 2.5 clients, which is not rounded
    chosen = np.zeros((4000, 10))
    for number, row in enumerate(chosen, start=1):
        row[sample_clients(spec, number)] = 1
    assert expected_clients(spec) == 2.5
    np.testing.assert_allclose(chosen.mean(axis=0), 0.25, atol=0.025)
    sizes = np.bincount(chosen.sum(axis=1).astype(int), minlength=11) / len(chosen)
    np.testing.assert_allclose(sizes, stats.binom.pmf(range(11), 10, 0.25), atol=0.02)
    with_next_round = np.corrcoef(np.hstack([chosen[1:], chosen[:-1]]).T)
    assert abs(with_next_round - np.eye(20)).max() < 0.06


def test_the_sampler_is_in_the_key_unless_everyone_takes_part(lab):
    def identity(**keys):
        plan = lab.plan(**lasting(1, clients=10, **keys))
        return plan.entries[0].run, settings_digest(plan, plan.entries[0])

    assert identity(sampling="poisson") == identity()
    some = [identity(participation=rate, sampling="poisson") for rate in (0.5, 0.51)]
    assert len({*identity(participation=0.5), *some[0], *some[1]}) == 6


@pytest.mark.parametrize("kind", sorted(STRATEGIES.keys() - CLIENTS - {"dp-adaptive-flower"}))
def test_every_strategy_plays_rounds_of_any_size(lab, monkeypatch, kind):
    """An empty round moves only a private model. The first round is one."""
    sizes = [None, 0, 1, 12, 0, 2]
    monkeypatch.setattr(simulation_module, "sample_clients", lambda _, n: list(range(sizes[n])))
    keys = LINEAR | only(kind) | poisson(5, clients=12, rate=0.9)
    with lab.simulation(**keys) as simulation:
        for number in range(1, 6):
            before = flatten(simulation.global_model)
            row = simulation.play_round(number)
            assert math.isfinite(row["loss"])
            if kind != "centralized":
                assert row["clients"] == sizes[number]
            if not row["clients"]:
                has_moved = (flatten(simulation.global_model) != before).any()
                assert has_moved == STRATEGIES[kind].private


def test_a_plug_in_strategy_sits_out_a_round_that_is_too_small_for_it(lab, monkeypatch):
    monkeypatch.setattr(simulation_module, "sample_clients", lambda _, n: list(range(n)))
    lab.write("p.py", "from flwr.serverapp.strategy import FedAvg")
    with lab.simulation(**LINEAR, **only("p.py:FedAvg"), **poisson(2, 3, 0.5)) as simulation:
        assert [simulation.play_round(number)["clients"] for number in (1, 2)] == [0, 2]


def test_flowers_adaptive_clipping_refuses_it(lab):
    with pytest.raises(UserError, match="same number of clients in every round"):
        lab.plan(**only("dp-adaptive-flower"), **poisson(1, clients=20, rate=0.5))


def test_a_longer_run_carries_a_shorter_one_on_exactly(lab):
    row = only("dp-adaptive", noise_multiplier=0.05, server_optimizer="fedavgm")

    def run(results, rounds):
        return lab.run(results, **LINEAR, **row, **poisson(rounds, clients=5, rate=0.25))

    run("first", 4)
    longer, at_once = run("first", 8), run("second", 8)
    assert [attempt["first_round"] for attempt in longer["attempts"]] == [0, 5]
    assert {0, 1, 2} <= {one["clients"] for one in longer["rounds"][1:]}
    assert [one["loss"] for one in longer["rounds"]] == [one["loss"] for one in at_once["rounds"]]


def test_stacks_of_ever_new_sizes_do_not_pile_up(lab, monkeypatch):
    keys = LINEAR | poisson(6, clients=10, rate=0.5)
    expected = lab.model(**keys)
    monkeypatch.setattr(assembly, "choose_engine", lambda _, *rest: gpu.choose_engine(*rest))
    with lab.simulation(**keys) as simulation:
        assert len({simulation.play_round(number)["clients"] for number in range(1, 7)}) > 2
        assert_same_model(simulation.global_model, expected)
        assert len(simulation.trainer.engine.stacks) == 1


def test_a_plug_in_is_tried_even_if_the_first_round_is_empty(lab):
    lab.write(
        "p.py",
        """
        from fedstudy.training.client import Client
        class Broken(Client):
            def objective(self, model, inputs, targets):
                raise ValueError("out of biscuits")
        """,
    )
    with pytest.raises(UserError, match="out of biscuits"):
        lab.trial(**only("fedavg", client="p.py:Broken"), **poisson(1, clients=3, rate=1e-6))


@pytest.mark.parametrize("rate", [0.3, 1e-6])
def test_tables_are_drawn_when_the_last_round_or_every_round_is_empty(lab, rate):
    spec = spec_of(lab, **poisson(1, clients=3, rate=rate))
    rounds = next(number for number in count(3) if not sample_clients(spec, number))
    rows = {"Plain": "fedavg", "Private": {"kind": "dp-fixed", "noise_multiplier": 1}}
    keys = {"strategies": rows, "network": {"mbps": 1, "latency_ms": 5}}
    folder = lab.draw("tables", **LINEAR, **keys, **poisson(rounds, clients=3, rate=rate))
    results = Results(folder)
    assert results.rounds["clients"].iloc[-1] == 0
    assert results.summary[["accuracy_mean", "modelled_time_mean"]].notna().all(axis=None)
    tables = " ".join(path.read_text() for path in (folder / "tables").iterdir())
    assert "nan" not in tables.split()
    assert "a round)" not in tables  # which would say that a row had fewer clients than it should
