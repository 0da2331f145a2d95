import numpy as np
import pytest
from flwr.app import Message, RecordDict
from helpers import numbers
from scipy import stats

from fedstudy.attacks.alie import Alie
from fedstudy.attacks.gaussian import GaussianNoise
from fedstudy.attacks.inner_product import InnerProduct
from fedstudy.attacks.label_flip import LabelFlip
from fedstudy.attacks.sign_flip import SignFlip
from fedstudy.core.arguments import instantiate
from fedstudy.federation.adversary import Adversary
from fedstudy.federation.messages import parameters_of, to_record
from fedstudy.federation.wire import act_as_server

START = np.full(4000, 3, "f")
UPDATES = np.random.default_rng(0).normal(size=(10, 4000)).astype("f")


def adversary(cls, **arguments):
    return Adversary(instantiate(cls, arguments, {}), clients=10, attackers=2, seed=0)


def tampered(attack):
    act_as_server()
    contents = (RecordDict({"arrays": to_record({"w": START + update})}) for update in UPDATES)
    replies = {
        n: Message(content, dst_node_id=1, message_type="train")
        for n, content in enumerate(contents)
    }
    attack.tamper(1, {"w": START}, list(replies.items()))
    sent = np.array([parameters_of(reply)["w"] - START for reply in replies.values()])
    bad = np.isin(np.arange(10), list(attack.attackers))
    assert bad.sum() == 2
    np.testing.assert_allclose(sent[~bad], UPDATES[~bad], atol=1e-6)
    return sent[bad], UPDATES[bad], UPDATES[~bad]


@pytest.mark.parametrize(
    ("attack", "rule"),
    [
        (adversary(SignFlip, scale=3), lambda own, honest: -3 * own),
        (adversary(InnerProduct, scale=2), lambda own, honest: -2 * honest.mean(axis=0)),
        (
            adversary(Alie, z=1.5),
            lambda own, honest: honest.mean(axis=0) - 1.5 * honest.std(axis=0),
        ),
        # Two attackers need four more for a majority of ten.
        (
            adversary(Alie, z=None),
            lambda own, honest: honest.mean(axis=0) - stats.norm.ppf(0.6) * honest.std(axis=0),
        ),
    ],
)
def test_forged_updates(attack, rule):
    sent, own, honest = tampered(attack)
    np.testing.assert_allclose(sent, np.broadcast_to(rule(own, honest), sent.shape), atol=1e-5)


def test_noise_has_its_scale_and_differs_by_attacker():
    sent, *_ = tampered(adversary(GaussianNoise, scale=7))
    assert sent.std() == pytest.approx(7, rel=0.03)
    assert abs(np.corrcoef(sent)[0, 1]) < 0.1


def test_label_flip_mirrors_the_attackers_labels_only():
    attack = Adversary(LabelFlip(), clients=3, attackers=1, seed=0)
    found = attack.poisoned(np.array([0, 2, 9] * 3), np.split(np.arange(9), 3), classes=10)
    assert found.reshape(3, 3).tolist() == [
        [9, 7, 0] if n in attack.attackers else [0, 2, 9] for n in range(3)
    ]


@pytest.mark.parametrize("attack", [{"kind": "sign-flip", "scale": 9}, {"kind": "nan"}])
def test_an_attack_ruins_fedavg_and_spares_the_median(lab, attack):
    keys = {"attacks": {"A": attack}, "experiments": {"main": {"clients": 5, "rounds": 4}}}
    assert numbers(lab.run(**keys))[-1][0] < 0.5
    assert numbers(lab.run(**keys, strategies={"M": {"kind": "fedmedian"}}))[-1][0] > 0.9


def test_a_plugin_attack_takes_arguments_and_is_not_timed_as_training(lab, monkeypatch):
    lab.write(
        "mine.py",
        """
        from fedstudy.attacks.attack import Attack
        from fedstudy.federation import grid

        class Flip(Attack):
            by: float = 1.0

            def forge(self, own, honest, sampled, rng):
                grid.perf_counter.now += 1000
                return -self.by * own
        """,
    )

    def clock():
        clock.now += 1
        return clock.now

    clock.now = 0
    monkeypatch.setattr("fedstudy.federation.grid.perf_counter", clock)
    record = lab.run(attacks={"A": {"kind": "mine.py:Flip", "by": 3, "fraction": 0.3}})
    assert clock.now > 2000
    assert all(row["train_time"] + row["comm_time"] < 10 for row in record["rounds"][1:])
    built_in = lab.run(attacks={"A": {"kind": "sign-flip", "scale": 3, "fraction": 0.3}})
    assert numbers(record) == numbers(built_in)
