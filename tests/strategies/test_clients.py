"""Methods with a client side, against their papers' rules stated again."""

from functools import partial
from pkgutil import resolve_name

import numpy as np
import pytest
import torch
from helpers import assert_same_model, only, with_model, write_npz
from scipy.special import log_softmax
from softmax import RATE

from fedstudy.core.randomness import stream
from fedstudy.study.clients import CLIENTS
from fedstudy.study.fields import Kind


def sharpness_aware(p, w, client, rho):
    first = p.gradient(w, client)
    return p.gradient(w + rho * first / np.linalg.norm(first), client)


@pytest.mark.parametrize("rho", [None, 0.5])
def test_scaffold_alone_and_with_a_client_that_owns_its_step(problem, rho):
    p = problem("scaffold", client=rho and {"kind": "fedsam", "rho": rho})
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


@pytest.mark.parametrize("weighting", ["size", "equal"])
def test_scaffold_with_momentum_corrects_after_each_step(problem, weighting):
    p = problem("scaffold", weighting=weighting, training={"momentum": 0.6, "lr_decay": 0.5})
    shares = p.sizes if weighting == "size" else None
    own = np.zeros((3, 3, 10))

    def next_model(w, number):
        rate = RATE * 0.5 ** (number - 1)
        c = np.average(own, axis=0, weights=shares)
        ends = []
        for n in range(3):
            local, velocity = w, 0
            for _ in range(3):
                velocity = 0.6 * velocity + p.gradient(local, n)
                local = local - rate * velocity - rate * (c - own[n])
            own[n] += (w - local) / (3 * rate) - c
            ends.append(local)
        return np.average(ends, axis=0, weights=shares)

    p.follow(next_model)


def test_feddyn_is_the_papers_algorithm_with_some_clients_in_each_round(problem):
    p = problem("feddyn", alpha=0.5, experiment={"participation": 0.6})
    slopes, h = np.zeros((3, 3, 10)), np.zeros((3, 10))

    def next_model(w, number):
        ends = []
        for n in stream(0, "sampling", number).permutation(3)[:2]:
            ends.append(p.descend(w, lambda v, n=n: p.gradient(v, n) - slopes[n] + 0.5 * (v - w)))
            slopes[n] -= 0.5 * (ends[-1] - w)
        h[:] -= 0.5 / 3 * sum(end - w for end in ends)
        return np.mean(ends, axis=0) - h / 0.5

    p.follow(next_model, rounds=4)


@pytest.mark.parametrize("weighting", ["size", "equal"])
def test_those_who_drop_out_are_left_out_of_the_mean(problem, weighting):
    p = problem("fedavg", weighting=weighting, experiment={"dropout": 0.4})
    counts = []

    def next_model(w, number):
        present = [n for n in range(3) if stream(0, "absence", number, n).random() >= 0.4]
        counts.append(len(present))
        ends = [p.descend(w, lambda v, n=n: p.gradient(v, n)) for n in present]
        shares = p.sizes[present] if weighting == "size" else None
        return np.average(ends, axis=0, weights=shares) if present else w

    p.follow(next_model, rounds=6)
    assert 2 in counts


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
    p = problem("fedprox", proximal_mu=mu, client={"kind": "fedsam", "rho": 0.5})
    p.follow_averaging(lambda v, w, n: sharpness_aware(p, v, n, 0.5) + mu * (v - w))


def test_fedlc(problem):
    p = problem("fedlc", tau=2)
    counts = [np.bincount(p.y[own], minlength=3).clip(1e-8) for own in p.members]
    p.follow_averaging(lambda v, w, n: p.gradient(v, n, shift=-2 * counts[n] ** -0.25))


def test_ditto_trains_fedavgs_model_and_one_of_its_own(problem):
    p = problem("ditto", pull=2)
    own = [p.model()] * 3

    def next_model(w, _):
        for n in range(3):
            own[n] = p.descend(own[n], lambda v, n=n: p.gradient(v, n) + 2 * (v - w))
        ends = [p.descend(w, lambda v, n=n: p.gradient(v, n)) for n in range(3)]
        return np.average(ends, axis=0, weights=p.sizes)

    p.follow(next_model)
    p.assert_clients_use(own)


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


def test_fedrep_trains_the_head_and_then_the_body(problem):
    p = problem("fedrep", head_epochs=2, personal="*.bias")
    is_head = np.arange(10) == 9
    own = [p.model()] * 3

    def with_fitted_head(w, n):
        return p.descend(np.where(is_head, own[n], w), lambda v: p.gradient(v, n) * is_head, 2)

    def next_model(w, _):
        for n in range(3):
            own[n] = p.descend(with_fitted_head(w, n), lambda v, n=n: p.gradient(v, n) * ~is_head)
        return np.where(is_head, w, np.average(own, axis=0, weights=p.sizes))

    p.follow(next_model)
    p.assert_clients_use([with_fitted_head(p.model(), n) for n in range(3)])


def test_fedreps_head_is_the_layer_that_runs_last_wherever_it_is_defined(lab):
    write_npz(lab.folder / "d.npz", shape=(3, 3))
    lab.write("net.py", TWO_LAYERS)
    with lab.simulation(**only("fedrep"), **with_model("net.py:Net")) as simulation:
        assert simulation.trainer.personal == {"head.weight", "head.bias"}


@pytest.mark.parametrize(
    ("finetune", "steps", "factor"), [({}, 1, 1), ({"steps": 2, "lr": 2 * RATE}, 2, 2)]
)
def test_finetuning_follows_the_last_round_with_the_plain_loss(problem, finetune, steps, factor):
    p = problem("fedprox", proximal_mu=2, finetune=finetune)
    p.follow_averaging(lambda v, w, n: p.gradient(v, n) + 2 * (v - w))
    w = p.model()
    p.assert_clients_use(
        [p.descend(w, lambda v, n=n: factor * p.gradient(v, n), steps) for n in range(3)]
    )


def with_momentum(w, gradient, steps):
    velocity = 0
    for _ in range(steps):
        velocity = 0.5 * velocity + gradient(w)
        w = w - RATE * velocity
    return w


@pytest.mark.parametrize(("length", "steps"), [({}, 3), ({"steps": 2}, 6)])
def test_centralized_is_one_unbroken_run_on_everyones_examples(problem, length, steps):
    p = problem("centralized", training={"momentum": 0.5, **length}, experiment={"dropout": 0.9})
    pooled = np.concatenate(p.simulation.partition.examples(held_out=False))
    start = p.model()
    gradient = partial(p.gradient, client=None, examples=pooled)
    p.follow(lambda _, number: with_momentum(start, gradient, steps * number))
    assert len(p.simulation.final_measures()["test_accuracy"]) == 3


def test_local_is_an_unbroken_run_for_each_client_and_shares_out_the_test_set(problem):
    p = problem("local", training={"momentum": 0.5})
    own = [with_momentum(p.model(), partial(p.gradient, client=n), 9) for n in range(3)]
    *_, last = (p.simulation.play_round(number) for number in (1, 2, 3))
    p.assert_clients_use(own)
    data = p.simulation.dataset
    x = np.column_stack([data.test_inputs.reshape(-1, 9) / 255, np.ones(60)])
    hands = np.split(stream(0, "dealing").permutation(60), 3)
    losses = [
        -log_softmax(x[hand] @ w.T, axis=1)[range(20), data.test_labels[hand]]
        for hand, w in zip(hands, own, strict=True)
    ]
    assert last["loss"] == pytest.approx(np.mean(losses), abs=1e-4)
    assert last["bytes_up"] == last["bytes_down"] == 0


TWO_LAYERS = """
from torch import nn

class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.head = nn.Linear(4, 3)
        self.body = nn.Linear(9, 4)

    def forward(self, x):
        return self.head(self.body(x.flatten(1)).tanh())
"""


def test_moon_minimises_the_papers_loss(lab):
    write_npz(lab.folder / "d.npz", shape=(3, 3))
    lab.write("net.py", TWO_LAYERS)
    with lab.simulation(
        training={"optimizer": "sgd", "lr": 0.5, "batch_size": 999, "epochs": 2},
        distributions={"P": "dirichlet"},
        **with_model("net.py:Net", mean=0, std=1),
        **only("moon", mu=5, temperature=0.3, weighting="equal"),
    ) as simulation:
        x = torch.tensor(simulation.dataset.train_inputs).flatten(1) / 255
        y = torch.tensor(simulation.dataset.train_labels)

        def loss(v, w, previous, own):
            z, near, far = ((x[own] @ u[2].T + u[3]).tanh() for u in (v, w, previous))
            a, b = ((z * u).sum(1) / z.norm(dim=1) / u.norm(dim=1) / 0.3 for u in (near, far))
            contrast = -(a.exp() / (a.exp() + b.exp())).log().mean()
            return torch.nn.functional.cross_entropy(z @ v[0].T + v[1], y[own]) + 5 * contrast

        w = [torch.tensor(array) for array in simulation.global_model.values()]
        last = [w] * 3
        for number in (1, 2, 3):
            for n, own in enumerate(simulation.trainer.members):
                v = w
                for _ in range(2):
                    gradients = torch.func.grad(loss)(v, w, last[n], own)
                    v = [u - 0.5 * g for u, g in zip(v, gradients, strict=True)]
                last[n] = v
            w = [sum(layer) / 3 for layer in zip(*last, strict=True)]
            row = simulation.play_round(number)
        found = simulation.global_model
        assert_same_model(found, dict(zip(found, w, strict=True)), atol=5e-5)
        assert row["reported"]["contrast"] != pytest.approx(np.log(2), abs=1e-3)


@pytest.mark.parametrize("kind", CLIENTS)
def test_a_clients_class_has_the_schemas_defaults(kind):
    row = CLIENTS[kind](kind=kind)
    for name, default in row.keys_beyond(Kind).items():
        assert getattr(resolve_name(row.reference), name) == default
