import numpy as np
import pytest
from flwr.app import Message, RecordDict
from helpers import numbers
from scipy import stats

from fedstudy.federation import attacks
from fedstudy.federation.messages import parameters_of, to_record
from fedstudy.federation.wire import act_as_server

START = np.full(4000, 3, "f")
UPDATES = np.random.default_rng(0).normal(size=(10, 4000)).astype("f")


def tampered(attack):
    act_as_server()
    contents = (RecordDict({"arrays": to_record({"w": START + update})}) for update in UPDATES)
    replies = {
        n: Message(content, dst_node_id=1, message_type="train")
        for n, content in enumerate(contents)
    }
    attack.tamper(1, {"w": START}, replies)
    sent = np.array([parameters_of(reply)["w"] - START for reply in replies.values()])
    bad = np.isin(np.arange(10), list(attack.attackers))
    assert bad.sum() == 2
    np.testing.assert_allclose(sent[~bad], UPDATES[~bad], atol=1e-6)
    return sent[bad], UPDATES[bad], UPDATES[~bad]


@pytest.mark.parametrize(
    ("attack", "rule"),
    [
        (attacks.SignFlip(10, 0, 2, scale=3), lambda own, honest: -3 * own),
        (attacks.InnerProduct(10, 0, 2, scale=2), lambda own, honest: -2 * honest.mean(axis=0)),
        (
            attacks.Alie(10, 0, 2, z=1.5),
            lambda own, honest: honest.mean(axis=0) - 1.5 * honest.std(axis=0),
        ),
        # Two attackers need four more for a majority of ten.
        (
            attacks.Alie(10, 0, 2, z=None),
            lambda own, honest: honest.mean(axis=0) - stats.norm.ppf(0.6) * honest.std(axis=0),
        ),
    ],
)
def test_forged_updates(attack, rule):
    sent, own, honest = tampered(attack)
    np.testing.assert_allclose(sent, np.broadcast_to(rule(own, honest), sent.shape), atol=1e-5)


def test_noise_has_its_scale_and_differs_by_attacker():
    sent, *_ = tampered(attacks.GaussianNoise(10, 0, 2, scale=7))
    assert sent.std() == pytest.approx(7, rel=0.03)
    assert abs(np.corrcoef(sent)[0, 1]) < 0.1


def test_label_flip_mirrors_the_attackers_labels_only():
    attack = attacks.LabelFlip(3, 0, 1)
    found = attack.relabel([np.array([0, 2, 9])] * 3, classes=10)
    assert [own.tolist() for own in found] == [
        [9, 7, 0] if n in attack.attackers else [0, 2, 9] for n in range(3)
    ]


@pytest.mark.parametrize("attack", [{"kind": "sign-flip", "scale": 9}, {"kind": "nan"}])
def test_an_attack_ruins_fedavg_and_spares_the_median(lab, attack):
    keys = {"attacks": {"A": attack}, "experiments": {"main": {"clients": 5, "rounds": 4}}}
    assert numbers(lab.run(**keys))[-1][0] < 0.5
    assert numbers(lab.run(**keys, strategies={"M": {"kind": "fedmedian"}}))[-1][0] > 0.9
