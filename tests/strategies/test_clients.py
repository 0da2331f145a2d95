"""Methods with a client side, against their papers' rules stated again in NumPy.

The model is softmax regression on full batches, so that NumPy can follow every step.
"""

from contextlib import ExitStack

import numpy as np
import pytest
from helpers import MODELS, ROOT, SGD, lasting, only, write_npz

from fedstudy.core.randomness import stream

METHODS = ROOT / "studies" / "plugins" / "methods.py"
RATE = 0.1


class Problem:
    """A simulation's data and model in NumPy. The model is a matrix, with the bias last."""

    def __init__(self, simulation):
        self.simulation = simulation
        inputs = simulation.dataset.train_inputs.reshape(-1, 9) / 255
        self.x = np.column_stack([inputs, np.ones(len(inputs))])
        self.y = simulation.dataset.train_labels
        self.members = simulation.trainer.members
        self.sizes = np.array([len(own) for own in self.members])

    def model(self, weights=None):
        weights = weights or self.simulation.global_model
        return np.column_stack([weights["1.weight"], weights["1.bias"]]).astype(float)

    def gradient(self, w, client, shift=0, examples=None):
        own = self.members[client] if examples is None else examples
        scores = np.exp(self.x[own] @ w.T + shift)
        errors = scores / scores.sum(axis=1, keepdims=True) - np.eye(3)[self.y[own]]
        return errors.T @ self.x[own] / len(own)

    def descend(self, w, gradient, steps=3):
        for _ in range(steps):
            w = w - RATE * gradient(w)
        return w

    def follow(self, next_model, rounds=3):
        """`next_model(w, round)` must give what the simulation does."""
        w = self.model()
        for number in range(1, rounds + 1):
            w = next_model(w, number)
            self.simulation.play_round(number)
            np.testing.assert_allclose(self.model(), w, atol=2e-5)

    def follow_averaging(self, gradient):
        """FedAvg of clients that descend along `gradient(local, start, client)`."""

        def next_model(w, _):
            ends = [self.descend(w, lambda v, n=n: gradient(v, w, n)) for n in range(3)]
            return np.average(ends, axis=0, weights=self.sizes)

        self.follow(next_model)


@pytest.fixture(params=["auto", "plain"])
def problem(lab, request):
    write_npz(lab.folder / "d.npz", shape=(3, 3))
    with ExitStack() as stack:

        def start(kind, training=None, **keys):
            simulation = lab.simulation(
                datasets={"D": {"kind": "npz", "path": "d.npz", "model": f"{MODELS}:linear"}},
                distributions={"P": "dirichlet"},
                training={"optimizer": "sgd", "lr": RATE, "batch_size": 999, "epochs": 3},
                engine=request.param,
                **only(kind, training=training or {}, **keys),
                **lasting(3),
            )
            return Problem(stack.enter_context(simulation))

        yield start


def sharpness_aware(p, w, client, rho):
    first = p.gradient(w, client)
    return p.gradient(w + rho * first / np.linalg.norm(first), client)


@pytest.mark.parametrize("rho", [None, 0.5])
def test_scaffold_alone_and_with_a_client_that_owns_its_step(problem, rho):
    p = problem("scaffold", client=rho and {"kind": f"{METHODS}:FedSAM", "rho": rho})
    own = np.zeros((3, 3, 10))

    def next_model(w, _):
        c = own.mean(axis=0)
        ends = np.array(
            [
                p.descend(w, lambda v, n=n: sharpness_aware(p, v, n, rho or 0) + c - own[n])
                for n in range(3)
            ]
        )
        own[:] = own - c + (w - ends) / (3 * RATE)
        return ends.mean(axis=0)

    p.follow(next_model)


def test_fednova_with_momentum_and_unequal_steps(problem):
    p = problem("fednova", training={"momentum": 0.5, "batch_size": 16, "epochs": 1})
    shares = p.sizes / p.sizes.sum()
    fedavg_gaps = []

    def next_model(w, number):
        updates, effective_steps = [], []
        for client, own in enumerate(p.members):
            order = stream(0, "batches", number, client).permutation(own)
            local, velocity, weight, total = w, 0, 0, 0
            for batch in np.split(order, range(16, len(order), 16)):
                velocity = 0.5 * velocity + p.gradient(local, client, examples=batch)
                local = local - RATE * velocity
                weight = 0.5 * weight + 1
                total += weight
            updates.append(local - w)
            effective_steps.append(total)
        step = shares @ effective_steps * np.tensordot(shares / effective_steps, updates, 1)
        fedavg_gaps.append(np.abs(step - np.tensordot(shares, updates, 1)).max())
        return w + step

    p.follow(next_model)
    assert min(fedavg_gaps) > 1e-3


@pytest.mark.parametrize("mu", [0, 2])
def test_fedsam_with_and_without_a_proximal_term(problem, mu):
    p = problem("fedprox", proximal_mu=mu, client={"kind": f"{METHODS}:FedSAM", "rho": 0.5})
    p.follow_averaging(lambda v, w, n: sharpness_aware(p, v, n, 0.5) + mu * (v - w))


def test_fedlc(problem):
    p = problem("fedavg", client={"kind": f"{METHODS}:FedLC", "tau": 2})
    counts = [np.bincount(p.y[own], minlength=3).clip(1e-8) for own in p.members]
    p.follow_averaging(lambda v, w, n: p.gradient(v, n, shift=-2 * counts[n] ** -0.25))


def test_ditto_trains_fedavgs_model_and_one_of_its_own(problem):
    p = problem("fedavg", client={"kind": f"{METHODS}:Ditto", "pull": 2})
    own = [p.model()] * 3

    def next_model(w, _):
        for n in range(3):
            own[n] = p.descend(own[n], lambda v, n=n: p.gradient(v, n) + 2 * (v - w))
        ends = [p.descend(w, lambda v, n=n: p.gradient(v, n)) for n in range(3)]
        return np.average(ends, axis=0, weights=p.sizes)

    p.follow(next_model)
    final = p.simulation.final_measures()
    assert final["personalised"]
    for n, holdout in enumerate(p.simulation.clients.holdouts):
        right = (p.x[holdout] @ own[n].T).argmax(axis=1) == p.y[holdout]
        assert final["holdout_accuracy"][n] == pytest.approx(right.mean())


def test_a_personal_bias_stays_with_its_client(problem):
    p = problem("fedavg", personal="*.bias")
    w = p.model()
    biases = [w[:, -1]] * 3
    for number in (1, 2, 3):
        starts = [np.column_stack([w[:, :-1], bias]) for bias in biases]
        ends = [p.descend(start, lambda v, n=n: p.gradient(v, n)) for n, start in enumerate(starts)]
        biases = [end[:, -1] for end in ends]
        w[:, :-1] = np.average(ends, axis=0, weights=p.sizes)[:, :-1]
        p.simulation.play_round(number)
        np.testing.assert_allclose(p.model(), w, atol=2e-5)
    assert list(p.simulation.server.parameters) == ["1.weight"]


def test_moon_starts_as_fedavg_and_then_departs(lab):
    """In round 1 both other models are the global one, so the contrast is a constant log 2."""
    rows = lab.run(**only("fedavg", client=f"{METHODS}:Moon"), training=SGD)["rounds"]
    plain = lab.run(training=SGD)["rounds"]
    assert rows[1]["reported"]["contrast"] == pytest.approx(np.log(2))
    assert rows[1]["loss"] == pytest.approx(plain[1]["loss"], abs=1e-5)
    assert rows[2]["reported"]["contrast"] != pytest.approx(np.log(2), abs=1e-4)
    assert rows[2]["loss"] != pytest.approx(plain[2]["loss"], abs=1e-5)
