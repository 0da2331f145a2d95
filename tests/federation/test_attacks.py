import numpy as np
import pytest
from helpers import numbers
from scipy import stats

from fedstudy.attacks.alie import Alie
from fedstudy.attacks.gaussian import GaussianNoise
from fedstudy.attacks.inner_product import InnerProduct
from fedstudy.attacks.label_flip import LabelFlip
from fedstudy.attacks.mimic import Mimic
from fedstudy.attacks.sign_flip import SignFlip
from fedstudy.core.arguments import instantiate
from fedstudy.federation.adversary import Adversary
from fedstudy.federation.messages import as_reply, parameters_of
from fedstudy.federation.wire import act_as_server

START = np.full(4000, 3, "f")
UPDATES = np.random.default_rng(0).normal(size=(10, 4000)).astype("f")


def adversary(cls, **arguments):
    return Adversary(instantiate(cls, arguments, {}), clients=10, attackers=2, seed=0)


def replies_with(updates):
    act_as_server()
    return {n: as_reply({"w": START + update}) for n, update in updates.items()}


def tampered(attack, rehearse=None):
    replies = replies_with(dict(enumerate(UPDATES)))
    attack.tamper(1, {"w": START}, list(replies.items()), rehearse)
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


def test_mimics_keep_to_the_most_unusual_client_and_replace_it_while_it_is_away():
    attack = adversary(Mimic, who="last")
    assert attack.attackers == {8, 9}

    def copied(places):
        updates = {n: 0.01 * UPDATES[n] + place for n, place in places.items()}
        replies = replies_with(updates | {8: UPDATES[8], 9: UPDATES[9]})
        attack.tamper(1, {"w": START}, list(replies.items()), None)
        sent = {n: parameters_of(reply)["w"] for n, reply in replies.items()}
        (client,) = (n for n in places if (sent[n] == sent[8]).all() and (sent[n] == sent[9]).all())
        return client

    assert copied({0: 4, 1: 5, 2: 1, 3: 5, 4: 6}) == 2  # the furthest from their mean
    assert copied({0: -9, 1: 0, 2: 0, 3: 9}) == 2
    assert copied({0: 9, 1: -1, 3: 0}) == 1


@pytest.mark.parametrize(("cls", "key"), [(Alie, "z"), (InnerProduct, "scale")])
@pytest.mark.parametrize("reach", [0.3, 2.7, 21])
def test_the_search_finds_the_edge_of_what_a_defence_lets_in(cls, key, reach):
    attack = adversary(cls, **{key: "search"})
    honest = np.delete(UPDATES, list(attack.attackers), axis=0)
    mean = honest.mean(axis=0)
    limit = reach * np.linalg.norm(honest.std(axis=0) if cls is Alie else mean)

    def rehearse(replies):
        models = np.array([parameters_of(reply)["w"] for reply in replies])
        is_let_in = np.linalg.norm(models - START - mean, axis=1) <= limit
        is_let_in[list(set(range(10)) - attack.attackers)] = True
        return {"w": models[is_let_in].mean(axis=0)}

    sent, *_ = tampered(attack, rehearse)
    assert 0.9 * limit < np.linalg.norm(sent[0] - mean) <= limit
    found = attack.take_metrics()["attack_factor"] + (cls is InnerProduct)
    assert 0.9 * reach < found <= reach


def test_label_flip_mirrors_the_attackers_labels_only():
    attack = Adversary(LabelFlip(), clients=3, attackers=1, seed=0)
    _, found = attack.poisoned(None, np.array([0, 2, 9] * 3), np.split(np.arange(9), 3), classes=10)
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
