"""Any model that is valid under plain torch trains as it does there."""

import numpy as np
import pytest
import torch
from helpers import SGD, assert_same_model, lasting, numbers, only, with_model
from hypothesis import given
from hypothesis import strategies as st
from torch.nn import functional

from fedstudy.core.errors import UserError
from fedstudy.core.randomness import derived_seed, stream
from fedstudy.training.model import call_factory
from fedstudy.training.models.cifar_cnn import cifar_cnn
from fedstudy.training.models.cnn import cnn
from fedstudy.training.models.lenet import lenet
from fedstudy.training.models.mnist_cnn import mnist_cnn
from fedstudy.training.seeding import seed_globals

SOURCE = """
import random
import numpy as np
import torch
from torch import nn
from torch.nn import functional
from fedstudy.training.client import Client

def plain(shape, classes):
    return nn.Sequential(
        nn.Conv2d(1, 16, 5), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten(), nn.Linear(2304, classes)
    )

def masked(shape, classes):
    model = plain(shape, classes)
    model[0].weight.register_hook(lambda gradient: gradient * 0)
    return model

def dropped(shape, classes):
    model = plain(shape, classes)
    model[1].register_forward_hook(lambda m, _, out: functional.dropout(out, 0.5, m.training))
    return model

def closure(shape, classes):
    calls = []
    def hook(layer, _, out):
        calls.append(1)
        return out / len(calls)
    model = plain(shape, classes)
    model[4].register_forward_hook(hook)
    return model

class Base(nn.Module):
    def __init__(self):
        super().__init__()
        self.body, self.head = nn.Linear(784, 3), nn.Linear(3, 3)

    def forward(self, images):
        return self.head(self.features(self.body(images.flatten(1))))

class Counter(Base):
    calls = 0
    def features(self, x):
        self.calls += self.training
        return x * min(1, (1 + self.calls) / 3)

class Unsaved(Base):
    def __init__(self):
        super().__init__()
        self.register_buffer("mean", torch.zeros(3), persistent=False)
    def features(self, x):
        if self.training:
            self.mean.lerp_(x.detach().mean(0), 0.3)
        return x - self.mean

class Rebound(Base):
    def __init__(self):
        super().__init__()
        self.register_buffer("mean", torch.zeros(3))
        self.register_buffer("mask", torch.full((2,), -torch.inf))
        self.slow = nn.Parameter(torch.zeros(3), requires_grad=False)
    def features(self, x):
        if self.training:
            self.mean = 0.7 * self.mean + 0.3 * x.detach().mean(0)
            self.slow.data += 0.01 * x.detach().mean(0)
        return x - self.mean + self.slow

class Random(Base):
    def __init__(self):
        super().__init__()
        self.rng = np.random.default_rng(1)
    def features(self, x):
        draws = random.random() + np.random.rand() + self.rng.random()
        return x * (1 + self.training * draws / 3)

class Tied(Base):
    def __init__(self):
        super().__init__()
        self.again = nn.Linear(3, 3)
        self.again.weight = self.head.weight
        self.unused = nn.Linear(2, 2)
    def features(self, x):
        return self.again(x)

class Double(Base):
    def __init__(self):
        super().__init__()
        self.head.double()
    def features(self, x):
        return x.double()

class FeaturesFirst(Base):
    def forward(self, images):
        features = self.body(images.view(-1, 784))
        return features, self.head(features)
    scores = staticmethod(lambda outputs: outputs[1])

class Auxiliary(Base):
    def forward(self, images):
        features = self.body(images.flatten(1))
        return (self.head(features), features) if self.training else self.head(features)
    scores = staticmethod(lambda outputs: outputs[0])

class Named(Base):
    def forward(self, images):
        features = self.body(images.flatten(1))
        return {"deeper": self.head(features), "logits": features}
    scores = staticmethod(lambda outputs: outputs["logits"])

def normed(shape, classes):
    dense = nn.utils.spectral_norm(nn.Linear(16, classes))
    return nn.Sequential(nn.Flatten(), nn.Linear(784, 16), nn.BatchNorm1d(16), nn.Dropout(), dense)

def frozen(shape, classes):
    body = nn.Linear(784, 500).requires_grad_(False)
    body.register_buffer("table", torch.ones(100_000))
    return nn.Sequential(nn.Flatten(), body, nn.ReLU(), nn.Linear(500, classes))

class Hooking(Client):
    def fit(self, model, batches):
        if self.number == 0:
            model[0].weight.register_hook(lambda gradient: gradient * 0)
        super().fit(model, batches)
        self.metrics["moved"] = float(not model[0].weight.equal(self.start["0.weight"]))

class Shared(Client):
    seen = []
    def update(self, weights):
        self.seen.append(self.number)
        return weights

class Counting(Base):
    calls = 0
    def features(self, x):
        Counting.calls += 1
        return x

LAST = {"bias": torch.zeros(3)}
class Global(Client):
    def update(self, weights):
        LAST["bias"] += weights["9.bias"]
        return weights
"""
IDIOMS = [
    *("masked", "dropped", "closure", "normed", "frozen"),
    *("Counter", "Unsaved", "Rebound", "Random", "Tied", "Double"),
    *("FeaturesFirst", "Auxiliary", "Named"),
]


@pytest.fixture(autouse=True)
def plugin(lab):
    lab.write("net.py", SOURCE)


def plain_fedavg(make, dataset, members, rounds):
    """As a Flower app would: each client builds the model anew, and loads the state_dict."""

    def build():
        seed_globals(derived_seed(0, "model"))
        return make()

    inputs = (torch.tensor(dataset.train_inputs).permute(0, 3, 1, 2) / 255 - 0.5) / 0.2
    inputs = inputs.clone(memory_format=torch.contiguous_format)
    targets = torch.tensor(dataset.train_labels)
    state = build().state_dict()
    for number in range(1, rounds + 1):
        states = []
        for client, own in enumerate(members):
            model = build()
            model.load_state_dict(state)
            seed_globals(derived_seed(0, "dropout", number, client))
            optimizer = torch.optim.SGD(model.parameters(), SGD["lr"], momentum=0.5)
            order = stream(0, "batches", number, client).permutation(own)
            for batch in torch.tensor(order).split(SGD["batch_size"]):
                optimizer.zero_grad()
                scores = getattr(model, "scores", lambda outputs: outputs)(model(inputs[batch]))
                functional.cross_entropy(scores, targets[batch]).backward()
                optimizer.step()
            states.append(model.state_dict())
        state = {name: sum(one[name].double() for one in states) / len(states) for name in state}
    return {name: tensor.numpy() for name, tensor in state.items()}


@pytest.mark.parametrize("engine", ["auto", "plain"])
@pytest.mark.parametrize("name", IDIOMS)
def test_a_model_trains_as_in_a_plain_torch_federation(lab, name, engine):
    keys = {"training": SGD | {"momentum": 0.5}, "engine": engine, **with_model(f"net.py:{name}")}
    with lab.simulation(**keys) as simulation:
        factory = simulation.plugins.load(simulation.spec.model)
        for number in range(3):
            simulation.play_round(number)
        make = factory if name[0].isupper() else lambda: factory((1, 28, 28), 3)
        expected = plain_fedavg(make, simulation.dataset, simulation.trainer.members, rounds=2)
        assert_same_model(simulation.global_model, expected, atol=2e-4)


@pytest.mark.parametrize("name", ["Unsaved", "Counter", "Random", "closure"])
def test_state_in_a_model_leaves_a_resumed_run_as_a_fresh_one(lab, name):
    keys = {"training": SGD, **with_model(f"net.py:{name}")}
    lab.run(**keys, **lasting(1))
    assert numbers(lab.run(**keys, **lasting(3))) == numbers(lab.run("fresh", **keys, **lasting(3)))


def test_what_one_client_does_to_the_model_object_reaches_no_other(lab):
    record = lab.run(**only("fedavg", client="net.py:Hooking"))
    assert record["rounds"][-1]["reported"]["moved"] == pytest.approx(2 / 3)


@pytest.mark.parametrize(
    ("keys", "changed"),
    [
        (only("fedavg", client="net.py:Shared"), r"Shared.seen\[0\]"),
        (only("fedavg", client="net.py:Global"), r"LAST\['bias'\]"),
        (with_model("net.py:Counting"), "Counting.calls"),
    ],
)
def test_state_in_a_class_or_a_global_is_refused_with_where_to_put_it(lab, keys, changed):
    for attempt in (lab.trial, lab.run):
        with pytest.raises(UserError, match=f"{changed} in net.py changed.*self.state"):
            attempt(**keys)


def test_frozen_weights_and_constants_are_never_sent(lab):
    last = lab.run(**with_model("net.py:frozen"))["rounds"][-1]
    head = 4 * (500 * 3 + 3)
    for sent in (last["bytes_down"], last["bytes_up"]):
        assert head < sent / 3 < head + 2000


@pytest.mark.parametrize(("kind", "merge"), [("fedavg", "mean"), ("fedmedian", "median")])
def test_buffers_are_merged_by_examples_or_by_median(lab, kind, merge):
    """With one batch and momentum 0.1, a client's running mean is a tenth of its data's mean."""
    lab.write(
        "norm.py",
        "from torch import nn\n"
        "def f(): return nn.Sequential(nn.Flatten(), nn.BatchNorm1d(784), nn.Linear(784, 3))",
    )
    keys = {"training": {"batch_size": 999}, "distributions": {"P": "dirichlet"}}
    with lab.simulation(**keys, **only(kind), **with_model("norm.py:f")) as simulation:
        simulation.play_round(1)
        members = simulation.trainer.members
        inputs = (simulation.dataset.train_inputs.reshape(-1, 784) / 255 - 0.5) / 0.2
        means = [0.1 * inputs[own].mean(axis=0) for own in members]
        expected = {
            "mean": np.average(means, axis=0, weights=[len(own) for own in members]),
            "median": np.median(means, axis=0),
        }[merge]
        np.testing.assert_allclose(simulation.global_model["1.running_mean"], expected, atol=1e-6)
        assert np.abs(np.mean(means, axis=0) - expected).max() > 1e-3


@pytest.mark.parametrize(
    ("signature", "arguments", "expected"),
    [
        ("", {}, {}),
        ("a, b", {}, {"a": (1, 9, 9), "b": 4}),
        (
            "size, num_classes, width=2",
            {"width": 3},
            {"size": (1, 9, 9), "num_classes": 4, "width": 3},
        ),
        ("num_classes=10, in_channels=3", {}, {"num_classes": 4, "in_channels": 1}),
        ("width=2, depth=3", {}, {"width": 2, "depth": 3}),
        ("width, classes", {"width": 5}, {"width": 5, "classes": 4}),
        ("*given", {}, {"given": ((1, 9, 9), 4)}),
        ("shape, *rest", {}, {"shape": (1, 9, 9), "rest": (4,)}),
        ("s=None, k=10", {}, {"s": None, "k": 10}),
    ],
)
def test_a_model_is_given_what_its_signature_asks_for(signature, arguments, expected):
    scope = {"nn": torch.nn}
    exec(
        f"def make({signature}):\n"
        " given_ = dict(locals()); m = nn.ReLU(); m.got = given_; return m",
        scope,
    )
    assert call_factory(scope["make"], arguments, (1, 9, 9), 4).got == expected


def test_the_papers_models_have_the_documented_sizes():
    models = [mnist_cnn((1, 28, 28), 10), cifar_cnn((3, 32, 32), 10), lenet((1, 28, 28), 10)]
    assert [sum(p.numel() for p in m.parameters()) for m in models] == [80_202, 62_006, 44_426]


@given(channels=st.integers(1, 4), height=st.integers(1, 70), width=st.integers(1, 70))
def test_the_adaptive_models_take_any_image_that_they_claim_to(channels, height, width):
    shape = (channels, height, width)
    for make in [cnn, lenet] if min(height, width) >= 16 else [cnn]:
        assert make(shape, 5)(torch.zeros(2, *shape)).shape == (2, 5)
