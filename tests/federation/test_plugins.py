"""Each sort of plug-in, with its arguments and its mistakes."""

import numpy as np
import pytest
from helpers import SGD, assert_same_model, lasting, numbers, only, with_model, write_npz

from fedstudy.analysis.results import read_csv
from fedstudy.core.errors import UserError

SOURCE = """\
import sys
from dataclasses import dataclass
import numpy as np
from flwr.serverapp.strategy import FedAvg
from torch import nn
from fedstudy.training.client import Client

class Stops(FedAvg):
    def aggregate_train(self, number, replies):
        return next(iter([])) if number == 2 else super().aggregate_train(number, replies)

class Asserts(Client):
    def update(self, weights):
        assert (self.round, self.number) != (2, 1)
        return weights

class Exits(Client):
    def objective(self, model, inputs, targets):
        sys.exit()

def for_other_images(shape, classes):
    return nn.Sequential(nn.Flatten(), nn.Linear(3072, classes))

class InTheLoss(Client):
    def loss(self, loss, weights):
        distance = sum((w - self.start[name]).square().sum() for name, w in weights.items())
        return loss + 0.25 * distance

class Replacing(Client):
    def gradient(self, gradients, weights):
        for name in gradients:
            pull = 0.5 * (weights[name] - self.start[name])
            total = gradients[name] + pull
            gradients[name] = total.t().contiguous().t() if pull.dim() == 2 else total

class Scaled(Client):
    by: float = 1.0

    def update(self, weights):
        return {n: self.start[n] + self.by * (w - self.start[n]) for n, w in weights.items()}

@dataclass
class ScaledDataclass(Scaled):
    by: float = 1.0

class ScaledInit(Scaled):
    def __init__(self, factor):
        self.by = factor

class WithRate(FedAvg):
    def __init__(self, lr=1):
        super().__init__()

class NoClient:
    pass

class Forgetful(Client):
    def update(self, weights):
        weights.popitem()
        return weights

def too_few_scores(shape, classes):
    return nn.Sequential(nn.Flatten(), nn.Linear(784, 2))

def dense_batch_norm(shape, classes):
    return nn.Sequential(nn.Flatten(), nn.BatchNorm1d(784), nn.Linear(784, classes))

def wide(shape, classes, width=1):
    return nn.Sequential(nn.Flatten(), nn.Linear(784, width), nn.Linear(width, classes))

class Picky(nn.Linear):
    def __init__(self):
        super().__init__(784, 3)

    def forward(self, images):
        pixels = (images * 0.2 + 0.5) * 255
        assert (pixels - pixels.round()).abs().max() < 1e-3 and pixels.std() > 10
        return super().forward(images.flatten(1))

def by_label(dataset, clients, rng, shift):
    return (dataset.train_labels + shift) % clients

def nobody(dataset, clients, rng):
    return np.zeros(len(dataset.train_labels), int)

def load(path):
    return dict(np.load(path))

def legacy():
    from flwr.server.strategy import FedAvg
    return FedAvg()
"""
LEGACY = """
from flwr.server.strategy import FedAvg

class Old(FedAvg):
    def __init__(self, *, initial_parameters):
        super().__init__(initial_parameters=initial_parameters)
"""


@pytest.fixture(autouse=True)
def plugin(lab):
    lab.write("random.py", SOURCE)  # the name must not matter
    lab.write("old.py", LEGACY)


@pytest.mark.parametrize("client", ["InTheLoss", "Replacing"])
def test_the_smallest_hooks_can_restate_fedprox(lab, client):
    training = SGD | {"lr": 0.1}
    assert_same_model(
        lab.model(**only("fedavg", client=f"random.py:{client}"), training=training),
        lab.model(**only("fedprox", proximal_mu=0.5), training=training),
    )


@pytest.mark.parametrize(
    "client",
    [
        {"kind": "random.py:Scaled", "by": 0.5},
        {"kind": "random.py:ScaledDataclass", "by": 0.5},
        {"kind": "random.py:ScaledInit", "factor": 0.5},
    ],
)
def test_a_client_gets_its_arguments_however_it_declares_them(lab, client):
    halved = only("fedavgm", server_momentum=0, server_learning_rate=0.5)
    assert_same_model(
        lab.model(**only("fedavg", client=client), training=SGD), lab.model(**halved, training=SGD)
    )


@pytest.mark.parametrize(
    "tune", [{"by": [0, 1]}, {"client.by": [0, 1]}, {"client": {"by": [0, 1]}}]
)
def test_arguments_of_clients_and_models_can_be_tuned(lab, tune):
    row = only("fedavg", client="random.py:Scaled", tune=tune | {"model.width": [4, 8]})
    specs = lab.plan(**row, **with_model("random.py:wide")).runs.values()
    found = [(spec.client.arguments["by"], spec.model.arguments["width"]) for spec in specs]
    assert found == [(0, 4), (0, 8), (1, 4), (1, 8)]


def test_a_model_gets_its_arguments(lab):
    model = lab.model(**with_model({"kind": "random.py:wide", "width": 7}))
    assert model["1.weight"].shape == (7, 784)


def test_a_model_only_ever_sees_real_examples(lab):
    lab.trial(**with_model("random.py:Picky"))
    assert numbers(lab.run(**with_model("random.py:Picky")))[-1][0] > 0.9


def test_a_distribution_as_a_plugin(lab):
    folder = lab.draw(distributions={"P": {"kind": "random.py:by_label", "shift": 1}})
    held = read_csv(folder / "partitions.csv").query("examples > 0")
    assert held[["client", "class", "examples"]].values.tolist() == [
        [0, "2", 70],
        [1, "0", 70],
        [2, "1", 70],
    ]


def test_a_dataset_as_a_plugin_is_known_by_its_arrays(lab):
    row = {"kind": "random.py:load", "path": str(lab.folder / "d.npz"), "mean": 0.5, "std": 0.2}
    assert numbers(lab.run(datasets={"D": row})) == numbers(lab.run())
    before = lab.plan(datasets={"D": row}).runs.keys()
    lab.write("random.py", SOURCE + "\nCHANGED = 1\n")
    assert lab.plan(datasets={"D": row}).runs.keys() == before
    write_npz(lab.folder / "d.npz", count=90)
    assert lab.plan(datasets={"D": row}).runs.keys() != before


def test_batch_norm_survives_a_last_batch_of_one(lab):
    record = lab.run(**with_model("random.py:dense_batch_norm"), training={"batch_size": 11})
    assert numbers(record)[-1][0] > 0.9  # each client has 56 examples


def test_a_batch_norm_client_with_one_example_is_named_before_any_job(lab):
    write_npz(
        lab.folder / "d.npz", client_train=np.array(["Leeds"] + ["Bath", "York"] * 104 + ["Bath"])
    )
    with pytest.raises(UserError, match=r"client 1 \('Leeds'\) has only one to train on"):
        lab.trial(**with_model("random.py:dense_batch_norm"), distributions={"Sites": "given"})


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        (
            only("random.py:Stop"),
            "strategies > S: random.py defines no 'Stop'. Did you mean 'Stops'",
        ),
        (only("random.py:FedAvg", rate=1), "unexpected keyword argument 'rate'"),
        (only("random.py:WithRate", tune={"lr": [1, 2]}), "both a training key and an argument"),
        (only("random.py:NoClient"), "must be a flwr"),
        (only("old.py:Old"), "Old has aggregate_fit.*legacy.*rename configure_fit"),
        (only("random.py:legacy"), "has aggregate_fit.*legacy"),
        (only("fedavg", client="random.py:NoClient"), "must be a subclass"),
        (only("fedavg", client={"kind": "random.py:Scaled", "b": 1}), "no argument 'b'.*mean 'by'"),
        (only("fedavg", client={"kind": "random.py:Scaled", "by": "x"}), "float for 'by', not 'x'"),
        (only("fedavg", client="random.py:Forgetful"), "client 0: the client's update must return"),
        (
            only("fedavg", client="random.py:Exits"),
            "random.py, line 19: round 1, client 0: SystemExit",
        ),
        (only("fedavg", personal="9.bais"), "'9.bais' fits no weight. Did you mean '9.bias'"),
        ({"attacks": {"A": "random.py:NoClient"}}, "attack 'A': NoClient must be a subclass"),
        ({"distributions": {"P": "random.py:nobody"}}, "distributions > P: .*each of the clients"),
        (
            {"datasets": {"D": "random.py:NoClient"}},
            "datasets > D: the function must return a dict",
        ),
        (
            with_model("random.py:too_few_scores"),
            r"datasets > D > model: .*\(batch, 3\), not \(8, 2\)",
        ),
        (with_model("random.py:for_other_images"), "D > model: random.py, line 21: RuntimeError"),
        (
            with_model("random.py:dense_batch_norm") | {"training": {"batch_size": 1}},
            "batch_size of 1",
        ),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "",
)
def test_a_faulty_plugin_is_refused_before_any_job(lab, keys, message):
    with pytest.raises(UserError, match=message):
        lab.trial(**keys)


@pytest.mark.parametrize(("engine", "optimizer"), [("auto", "FusedOptimizer"), ("plain", "Adam")])
def test_a_trial_uses_torchs_optimisers_only_where_the_run_will(lab, engine, optimizer):
    """Importing them takes longer than the rest of the trial."""
    lab.write(
        "telling.py",
        """
        from fedstudy.training.client import Client

        class Tells(Client):
            def objective(self, model, inputs, targets):
                raise ValueError(type(self.make_optimizer(model)).__name__)
        """,
    )
    with pytest.raises(UserError, match=f"ValueError: {optimizer}$"):
        lab.trial(engine=engine, **only("fedavg", client="telling.py:Tells"))


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        (
            only("random.py:Stops"),
            "random.py, line 10: round 2: StopIteration: raised by `return next",
        ),
        (
            only("fedavg", client="random.py:Asserts"),
            "random.py, line 14: round 2, client 1: AssertionError: raised by `assert",
        ),
    ],
)
def test_a_later_failure_names_the_file_line_round_and_client(lab, keys, message):
    with pytest.raises(UserError, match=f"^{message}"):
        lab.run(**keys, **lasting(2))
