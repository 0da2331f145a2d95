"""The gradients that are written out for dense layers, against autograd's."""

import pytest
import torch
from helpers import SGD, assert_same_model, lasting, only, with_model
from torch import nn

from fedstudy.training.engines import perceptron
from fedstudy.training.engines.perceptron import is_perceptron

OWN_LOSS = """
from fedstudy.training.client import Client

class Doubled(Client):
    def loss(self, loss, weights):
        return 2 * loss
"""


@pytest.mark.parametrize(
    ("model", "training", "row", "engine"),
    [
        ("linear", SGD, only("fedavg"), "perceptron"),
        ("mlp", SGD, only("fednova"), "perceptron"),
        ("mlp", SGD, only("scaffold"), "perceptron"),
        ("mlp", SGD, only("fedprox", proximal_mu=5), "perceptron"),
        ("mlp", SGD | {"momentum": 0.9, "weight_decay": 0.1}, only("fedavg"), "perceptron"),
        ("mlp", SGD | {"clip_grad_norm": 0.1}, only("fedavg"), "perceptron"),
        ("linear", {"batch_size": 16}, only("fedavg"), "perceptron"),
        ("linear", SGD, only("fedavg", client="own.py:Doubled"), "plain"),
        ("linear", SGD | {"precision": "bfloat16"}, only("fedavg"), "plain"),
    ],
)
def test_it_equals_plain_torch(lab, model, training, row, engine):
    """`linear` is small enough for its clients to be stacked, and `mlp` is not."""
    lab.write("own.py", OWN_LOSS)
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
        [nn.Flatten(0), nn.Linear(4, 4)],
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
    assert not is_perceptron(nn.Sequential(*layers), torch.zeros(2, 4))


def test_only_rows_do_without_flattening():
    model = nn.Sequential(nn.Linear(4, 4), nn.ReLU(), nn.Linear(4, 3))
    assert is_perceptron(model, torch.zeros(2, 4))
    assert not is_perceptron(model, torch.zeros(2, 5, 4))
