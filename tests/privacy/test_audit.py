"""An audit: how well can an observer of the global model tell whether a planted client is there?

Each round of a real simulation is one trial of a run of one round. The planted client pushes one
weight as far as it can, and the observer guesses "there" when that weight has moved far. Privacy
demands that P(there | there) <= exp(ε) P(there | not there) + δ (Kairouz, Oh and Viswanath, 2015).
"""

import math

import numpy as np
import pytest
from helpers import lasting, only, with_model
from scipy import stats

from fedstudy.analysis.privacy import guarantee

TRIALS = 150
DELTA = 0.05  # large, so that this few trials can come near the bound
THRESHOLD = 0.75  # in clip norms
EXPERIMENT = lasting(1, clients=2, participation=0.5, sampling="poisson", eval_every=1000)
PLANTED = """
from fedstudy.training.client import Client

class Planted(Client):
    push: float = 0.0

    def fit(self, model, batches):
        pass

    def update(self, weights):
        if self.number == 0:
            weights["1.bias"][0] += self.push
        return weights
"""


def keys(noise, push):
    row = only("dp-fixed", noise_multiplier=noise, client={"kind": "p.py:Planted", "push": push})
    return {"delta": DELTA, "engine": "plain", **row, **with_model("linear"), **EXPERIMENT}


def guesses_of_there(lab, noise, push, seed):
    with lab.simulation(**keys(noise, push), seeds=[seed]) as simulation:
        weight = [simulation.global_model["1.bias"][0]]
        for number in range(1, TRIALS + 1):
            simulation.play_round(number)
            weight.append(simulation.global_model["1.bias"][0])
    return int((np.diff(weight) > THRESHOLD).sum())


def measured_epsilon(lab, noise):
    """A lower bound, from the ends of Clopper and Pearson's 90% intervals."""
    right = stats.binomtest(guesses_of_there(lab, noise, push=100, seed=0), TRIALS)
    wrong = stats.binomtest(guesses_of_there(lab, noise, push=0, seed=1), TRIALS)
    ratio = (right.proportion_ci(0.9).low - DELTA) / wrong.proportion_ci(0.9).high
    return math.log(max(ratio, 1))


@pytest.mark.parametrize(("share_of_noise", "is_under"), [(1, True), (0.5, False), (0, False)])
def test_the_observer_stays_under_the_bound_only_with_all_the_noise(lab, share_of_noise, is_under):
    lab.write("p.py", PLANTED)
    noise = 0.7
    study = lab.plan(**keys(noise, push=100)).study
    bound = guarantee(study, "main", "none", "S", noise)["epsilon"]
    measured = measured_epsilon(lab, share_of_noise * noise)
    print(f"measured {measured:.2f}, bound {bound:.2f}")
    assert (measured <= bound) == is_under
