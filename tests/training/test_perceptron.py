"""The gradients that are written out for dense layers, against autograd's."""

import random

import pytest
import torch
from helpers import SGD, assert_same_model, lasting, only, with_model
from torch import nn
from torch.nn import functional

from fedstudy.training.engines import perceptron
from fedstudy.training.engines.chain import read_chain

OWN_CODE = """
from torch import nn
from fedstudy.training.client import Client

class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.last = nn.Linear(5, 3)
        self.first = nn.Linear(784, 5)

    def forward(self, x):
        return self.last(self.first(x.view(-1, 784)).relu())

class Shrinking(Client):
    def gradient(self, gradients, weights):
        for name, weight in weights.items():
            copy = weight.clone().requires_grad_()
            copy.square().sum().backward()
            gradients[name] += copy.grad

class Doubled(Client):
    def loss(self, loss, weights):
        return 2 * loss
"""


@pytest.mark.parametrize(
    ("model", "training", "row", "engine"),
    [
        ("linear", SGD, only("fedavg"), "perceptron"),
        ("own.py:Net", SGD, only("fedavg"), "perceptron"),
        ("own.py:Net", SGD, only("scaffold"), "perceptron"),
        ("mlp", SGD, only("fednova"), "perceptron"),
        ("mlp", SGD, only("scaffold"), "perceptron"),
        ("mlp", SGD, only("fedprox", proximal_mu=5), "perceptron"),
        ("mlp", SGD | {"momentum": 0.9, "weight_decay": 0.1}, only("fedavg"), "perceptron"),
        ("mlp", SGD | {"clip_grad_norm": 0.1}, only("fedavg"), "perceptron"),
        ("linear", {"batch_size": 16}, only("fedavg"), "perceptron"),
        ("linear", SGD, only("fedavg", client="own.py:Shrinking"), "perceptron"),
        ("linear", SGD, only("fedavg", client="own.py:Doubled"), "plain"),
        ("linear", SGD | {"precision": "bfloat16"}, only("fedavg"), "plain"),
    ],
)
def test_it_equals_plain_torch(lab, model, training, row, engine):
    """`linear` is small enough for its clients to be stacked, and `mlp` is not."""
    lab.write("own.py", OWN_CODE)
    keys = with_model(model) | row | {"training": training}
    assert_same_model(lab.model(**keys), lab.model(**keys, engine="plain"))
    ours, plain = lab.run(**keys), lab.run(**keys, engine="plain")
    assert ours["attempts"][0]["engine"] == engine
    losses = [record["rounds"][-1]["train_loss"] for record in (ours, plain)]
    assert losses[0] == pytest.approx(losses[1], rel=1e-4, abs=1e-6)


@pytest.mark.parametrize("training", [SGD, SGD | {"momentum": 0.9}])
def test_stacks_of_deep_models_on_uneven_clients(lab, monkeypatch, training):
    monkeypatch.setattr(perceptron, "MOST_STACKED_PARAMETERS", 10**6)
    monkeypatch.setattr(perceptron, "STACK_VALUES", 700_000)  # three clients
    monkeypatch.setattr(perceptron.PerceptronEngine, "fit", None)
    keys = with_model("mlp", augment=["crop"]) | lasting(2, clients=8) | {"training": training}
    assert_same_model(lab.model(**keys), lab.model(**keys, engine="plain"))


def changed(change):
    layer = nn.Linear(4, 4)
    change(layer)
    return [layer]


class Doubling(nn.Linear):
    def forward(self, x):
        return 2 * super().forward(x)


@pytest.mark.parametrize(
    "layers",
    [
        [],
        [nn.Linear(4, 4), nn.ReLU()],
        [nn.Linear(4, 4), nn.Linear(4, 4)],
        [nn.Linear(4, 4), nn.Tanh(), nn.Linear(4, 4)],
        [nn.Linear(4, 4, bias=False)],
        [nn.Linear(4, 4).double()],
        [tied := nn.Linear(4, 4), nn.ReLU(), tied],
        [Doubling(4, 4)],
        changed(lambda layer: layer.bias.requires_grad_(False)),
        changed(lambda layer: layer.weight.register_hook(torch.neg)),
        changed(lambda layer: layer.register_forward_hook(print)),
        changed(nn.utils.parametrizations.weight_norm),
    ],
)
def test_any_other_model_is_left_to_autograd(layers):
    assert not read_chain(nn.Sequential(*layers), torch.zeros(2, 4))


def test_only_rows_do_without_flattening():
    model = nn.Sequential(nn.Linear(4, 4), nn.ReLU(), nn.Linear(4, 3))
    assert read_chain(model, torch.zeros(2, 4)).weights == [
        "0.weight",
        "0.bias",
        "2.weight",
        "2.bias",
    ]
    assert not read_chain(model, torch.zeros(2, 5, 4))


class Written(nn.Module):
    calls = 0

    def __init__(self):
        super().__init__()
        self.a = nn.Linear(4, 4)
        self.b = nn.Linear(4, 3)

    def usual(self, x):
        return self.b(functional.relu(self.a(x.flatten(1))))


def counting(self, x):
    self.calls += 1
    return self.usual(x) if self.calls < 100 else -self.usual(x)


def clamping(self, x):
    for weight in self.parameters():
        weight.data.clamp_(-10, 10)
    return self.usual(x)


def frozen_at_first(self, x):
    with torch.no_grad():
        x = self.a(x.flatten(1)).relu()
    return self.b(x)


def changing_in_place(self, x):
    x.clamp_(-10, 10)
    return self.usual(x)


@pytest.mark.parametrize(
    ("forward", "is_chain"),
    [
        (Written.usual, True),
        (lambda m, x: m.b(torch.relu(m.a(x.view(x.size(0), -1)))), True),
        (lambda m, x: m.b(m.a(x.reshape(x.shape[0], 4)).relu_()), True),
        (lambda m, x: m.b(m.a(torch.flatten(x, 1)).relu()), True),
        (lambda m, x: m.b(m.a(x.view(-1, 2, 4)).relu()), False),
        (lambda m, x: m.b(m.a(x.flatten(1)).relu().detach()), False),
        (lambda m, x: m.b(m.a(m.a(x.flatten(1)).relu()).relu()), False),
        (lambda m, x: m.a(x.flatten(1)), False),
        (lambda m, x: m.usual(functional.dropout(x, 1e-9, m.training)), False),
        (lambda m, x: m.usual(x if x.size(0) > 1 else -x), False),
        (lambda m, x: m.usual(x if random.random() < 0.9999 else -x), False),
        (lambda m, x: m.usual(x if torch.rand(()) < 0.9999 else -x), False),
        (lambda m, x: m.usual(-x if isinstance(x, torch.Tensor) else x), False),
        (lambda m, x: (m.usual(x), x), False),
        (counting, False),
        (clamping, False),
        (frozen_at_first, False),
        (changing_in_place, False),
    ],
)
def test_a_class_is_a_chain_only_if_its_forward_does_nothing_else(forward, is_chain):
    model = type("Net", (Written,), {"forward": forward})()
    assert bool(read_chain(model, torch.randn(2, 2, 2))) == is_chain
