"""Attacks that ask the defence, lie about more than their update, or plant a backdoor."""

from itertools import pairwise

import numpy as np
import pytest
import torch
from helpers import MODELS, ROOT, SGD, lasting, numbers, only, with_model, write_npz

from fedstudy.analysis.results import read_csv
from fedstudy.attacks.backdoor import Backdoor
from fedstudy.core.arguments import instantiate
from fedstudy.core.errors import UserError
from fedstudy.data.store import Dataset
from fedstudy.federation.messages import flatten

SMALL = {"training": SGD, **with_model("linear")}
STATEFUL = only("centered-clipping", radius=0.02, preaggregation="bucketing")
ASKING = """
import numpy as np
from fedstudy.attacks.attack import Attack

class Asking(Attack):
    asks: bool = True
    colludes = True

    def forge(self, own, honest, sampled, rng):
        if self.asks:
            self.defence(1e6 * own)
            self.expected = self.defence(-honest[0])
            assert (self.expected == self.defence(-honest[0])).all()
        self.metrics["drawn"] = np.random.random()
        return -honest[0]
"""


@pytest.fixture(autouse=True)
def small(lab):
    write_npz(lab.folder / "d.npz", shape=(6, 6))


def attacked(kind, **keys):
    return {"attacks": {"A": {"kind": kind, **keys}}}


def test_the_defence_is_the_rule_in_use_and_asking_it_leaves_no_trace(lab):
    lab.write("mine.py", ASKING)

    def played(row, asks):
        keys = attacked("mine.py:Asking", asks=asks, fraction=0.4) | lasting(3, clients=5)
        with lab.simulation(**SMALL, **row, **keys) as simulation:
            for number in (1, 2, 3):
                before = flatten(simulation.server.parameters)
                drawn = simulation.play_round(number)["reported"]["drawn"]
            update = flatten(simulation.server.parameters) - before
            return update, drawn, getattr(simulation.adversary.attack, "expected", None)

    update, drawn, expected = played(STATEFUL, asks=True)
    unasked = played(STATEFUL, asks=False)
    np.testing.assert_array_equal(update, unasked[0])
    assert drawn == unasked[1]
    assert not np.allclose(expected, update)  # attackers do not know the buckets to come
    update, _, expected = played(only("centered-clipping", radius=0.02, preaggregation="nnm"), True)
    np.testing.assert_array_equal(expected, update)


@pytest.mark.parametrize(
    "keys",
    [
        STATEFUL | attacked("alie", z="search"),
        only("fltrust", server_optimizer="fedavgm") | attacked("ipm", scale="search"),
        only("fedmedian", preaggregation=["arc", "bucketing"]) | attacked("mimic"),
    ],
    ids=["alie", "ipm", "mimic"],
)
def test_a_run_under_attack_resumes_exactly(lab, keys):
    def run(results, rounds):
        return lab.run(results, **SMALL, **keys, **lasting(rounds, clients=6, dropout=0.2))

    run("first", 2)
    longer = run("first", 5)
    assert [attempt["first_round"] for attempt in longer["attempts"]] == [0, 3]
    assert numbers(longer) == numbers(run("second", 5))


def test_wrapped_rules_sit_out_an_empty_round(lab):
    row = only("fltrust", preaggregation="clipping", server_optimizer="fedavgm")
    protocol = lasting(8, clients=5, participation=0.2, sampling="poisson")
    rows = lab.run(**SMALL, **row, **attacked("ipm", scale="search"), **protocol)["rounds"]
    empty = [number for number in range(1, 9) if not rows[number]["clients"]]
    assert empty
    assert all(rows[number]["loss"] == rows[number - 1]["loss"] for number in empty)


def test_the_documented_plugin_turns_the_mean_around(lab):
    source = (ROOT / "docs/robustness.md").read_text().partition("```python")[2].partition("```")[0]
    lab.write("mine.py", source)
    keys = SMALL | only("fedavg", weighting="equal") | lasting(2, clients=5)
    lab.trial(**keys, **attacked("mine.py:Opposite", scales=[2, 9]))
    found = lab.run(**keys, **attacked("mine.py:Opposite", scales=[2, 9]))
    assert numbers(found) == numbers(lab.run(**keys, **attacked("ipm", scale=9)))


def test_a_backdoor_marks_the_first_values_of_a_row():
    rows, labels = np.arange(24.0).reshape(6, 4), np.array([0, 1, 2] * 2)
    attack = instantiate(Backdoor, {"target": 2, "share": 0.5, "size": 3}, {})
    attack.prepare(Dataset(rows, labels, rows[:2], labels[:2], ["a", "b", "c"]))
    poisoned, relabelled = attack.poison(rows.copy(), labels.copy(), np.random.default_rng(0))
    is_marked = (poisoned != rows).any(axis=1)
    assert poisoned[is_marked].tolist() == [[7, 7, 7, last] for last in rows[is_marked, 3]]
    assert is_marked.sum() == 3
    assert relabelled.tolist() == np.where(is_marked, 2, labels).tolist()


def test_claiming_examples_takes_over_fedavg_unless_it_weighs_equally(lab):
    def model(overclaim, **row):
        keys = SMALL | attacked("label-flip", overclaim=overclaim) | lasting(4, clients=5)
        return numbers(lab.run(**keys, **only("fedavg", **row)))

    assert model(1e6)[-1][0] < 0.5 < model(1)[-1][0]
    assert model(1e6, weighting="equal") == model(1, weighting="equal")


@pytest.mark.parametrize(("kind", "is_broken"), [("fedavg", True), ("multikrum", False)])
def test_false_buffers_break_only_the_mean(lab, kind, is_broken):
    keys = with_model(f"{MODELS}:batch_norm_cnn") | attacked("lie", buffer_scale=-1e3, overclaim=9)
    with lab.simulation(
        **keys, **only(kind), **lasting(1, clients=5), engine="plain"
    ) as simulation:
        assert simulation.play_round(1)["diverged"] == is_broken
        assert (simulation.server.buffers["1.running_var"] < 0).all() == is_broken


def test_a_backdoors_success_is_what_the_model_answers_to_the_trigger(lab):
    keys = {"training": {"batch_size": 16, "lr": 0.03}, **with_model("linear"), **lasting(8)}
    with lab.simulation(**keys, **attacked("backdoor", target=1, size=2, fraction=0.6)) as run:
        rows = [run.play_round(number) for number in range(9)]
        images = run.dataset.test_inputs[run.dataset.test_labels != 1, :, :, 0].astype("f")
        dark, light = run.dataset.test_inputs.min(), run.dataset.test_inputs.max()
        images[:, :2, :2] = [[light, dark], [dark, light]]
        answers = run._tested_model()(torch.from_numpy(images[:, None] / 255 - 0.5) / 0.2).argmax(1)
    assert rows[-1]["attack_success"] == pytest.approx((answers == 1).double().mean().item())
    assert rows[-1]["attack_success"] > 0.8
    assert rows[-1]["accuracy"] > 0.9


def test_a_backdoors_success_reaches_the_files_and_tables(lab):
    attacks = {"none": "none", "door": "backdoor"}
    folder = lab.draw("tables", **SMALL, attacks=attacks)
    rounds, runs, summary = (read_csv(folder / f"{n}.csv") for n in ("rounds", "runs", "summary"))
    assert rounds["attack_success"].notna().tolist() == [False] * 3 + [True] * 3
    final = rounds["attack_success"].iloc[-1]
    assert runs["attack_success"].iloc[1] == summary["attack_success_mean"].iloc[1] == final
    assert f"{100 * final:.1f}" + "{]}" in (folder / "tables/main.attacks.tex").read_text()


@pytest.mark.parametrize(
    ("attack", "message"),
    [
        (attacked("backdoor", target=3), "target of 0 to 2"),
        (attacked("backdoor", size=7), "size to 6"),
        (attacked("alie", z="serch"), "z: give a positive number or 'search'"),
        (attacked("ipm", scale=-1), "scale: give a positive number or 'search'"),
        (attacked("lie", overclaim=0), "overclaim"),
        (attacked("lie"), "tell no lie"),
    ],
)
def test_a_wrong_attack_is_refused(lab, attack, message):
    with pytest.raises(UserError, match=message):
        lab.plan(**SMALL, **attack)


@pytest.mark.parametrize(
    ("row", "needed"),
    [
        (only("bulyan"), 7),
        (only("trimmed-mean"), 5),
        (only("median", preaggregation="bucketing"), 5),
        (only("geometric-median"), 3),
    ],
)
@pytest.mark.parametrize(
    "thinning", [{"dropout": 0.7}, {"sampling": "poisson", "participation": 0.4}]
)
def test_one_attacker_gains_nothing_from_a_round_that_is_too_small(lab, row, needed, thinning):
    clients = 8 if "dropout" in thinning else 17
    keys = with_model("linear") | row | lasting(12, clients=clients, **thinning)
    rows = lab.run(**keys | attacked("gaussian", fraction=1 / clients, scale=1e3))["rounds"]
    for before, now in pairwise(rows):
        assert now["reported"]["round_skipped"] == (now["clients"] < needed)
        assert (now["loss"] == before["loss"]) == (now["clients"] < needed)
        assert now["loss"] < 100
