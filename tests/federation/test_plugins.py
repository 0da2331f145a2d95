import numpy as np
import pytest
from helpers import MODELS, numbers

from fedstudy.core.errors import UserError
from fedstudy.federation import wire
from fedstudy.running import jobs

SOURCE = """
from flwr.serverapp.strategy import FedAdam, FedAvg, FedProx, QFedAvg
from torch import nn
from fedstudy.training.client import Client

class InTheLoss(Client):
    def loss(self, loss, weights):
        distance = sum((w - self.start[name]).square().sum() for name, w in weights.items())
        return loss + 0.25 * distance

class Replacing(Client):
    def gradient(self, gradients, weights):
        for name in gradients:
            pull = 0.5 * (weights[name] - self.start[name])
            gradients[name] = (gradients[name] + pull).contiguous()

class Silent(FedAvg):
    def aggregate_train(self, server_round, replies):
        return None, None

class NoClient:
    pass

def too_few_scores(shape, classes):
    return nn.Sequential(nn.Flatten(), nn.Linear(784, 2))

def for_other_images(shape, classes):
    return nn.Sequential(nn.Flatten(), nn.Linear(3072, classes))

def awkward(shape, classes):
    import numpy, torch
    dense = nn.utils.spectral_norm(nn.Linear(288, classes))
    model = nn.Sequential(nn.Conv2d(1, 2, 5), nn.ReLU(), nn.MaxPool2d([2, 2]), nn.Flatten(), dense)
    dense.bias.data += torch.tensor(numpy.random.rand(classes))
    model.register_buffer("mask", torch.full((2,), -torch.inf))
    return model

class WithRate(FedAvg):
    def __init__(self, lr=1):
        super().__init__()

def dense_batch_norm(shape, classes):
    return nn.Sequential(nn.Flatten(), nn.BatchNorm1d(784), nn.Linear(784, classes))
"""


@pytest.fixture(autouse=True)
def plugin(lab):
    (lab.folder / "random.py").write_text(SOURCE)  # the name must not matter


def with_model(model):
    return {"datasets": {"D": {"kind": "npz", "path": "d.npz", "model": model}}}


def only(kind, **keys):
    return {"strategies": {"S": {"kind": kind, **keys}}}


def test_flowers_own_class_as_a_plugin_equals_the_built_in(lab):
    assert numbers(lab.run(**only("random.py:FedAdam", eta=0.01))) == numbers(
        lab.run(**only("fedadam", eta=0.01))
    )


def test_a_strategy_may_rename_its_records(lab):
    renamed = only("random.py:FedAvg", arrayrecord_key="model", configrecord_key="settings")
    assert numbers(lab.run(**renamed)) == numbers(lab.run())


def test_a_strategy_that_reads_the_training_loss_gets_it(lab):
    first, *_, last = numbers(lab.run(**only("random.py:QFedAvg", client_learning_rate=0.5)))
    assert last[1] < first[1]


@pytest.mark.parametrize("client", ["InTheLoss", "Replacing"])
def test_hooks_can_restate_fedprox(lab, client):
    training = {"optimizer": "sgd", "lr": 0.1, "batch_size": 16}
    expected = lab.model(**only("fedprox", proximal_mu=0.5), training=training)
    for name, array in lab.model(
        **only("fedavg", client=f"random.py:{client}"), training=training
    ).items():
        np.testing.assert_allclose(array, expected[name], atol=1e-5)


def test_an_awkward_model_trains_and_repeats(lab):
    first, again = (numbers(lab.run(name, **with_model("random.py:awkward"))) for name in "ab")
    assert first == again
    assert first[-1][1] < first[0][1]


def test_batch_norm_survives_a_last_batch_of_one(lab):
    record = lab.run(**with_model("random.py:dense_batch_norm"), training={"batch_size": 11})
    assert numbers(record)[-1][0] > 0.9  # each client has 56 examples


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        (only("random.py:Absent"), "strategies > S: random.py defines no 'Absent'"),
        (only("random.py:FedAvg", rate=1), "unexpected keyword argument 'rate'"),
        (only("random.py:WithRate", tune={"lr": [1, 2]}), "both a training key and an argument"),
        (only("random.py:NoClient"), "must be a flwr"),
        (only("random.py:FedProx", proximal_mu=1), "FedProx only sends mu"),
        (only("fedavg", client="random.py:NoClient"), "must be a subclass"),
        (
            with_model("random.py:too_few_scores"),
            r"datasets > D > model: .*\(batch, 3\), not \(2, 2\)",
        ),
        (with_model("random.py:for_other_images"), "datasets > D > model: a trial failed"),
        (with_model(f"{MODELS}:batch_norm_cnn") | only("dp-fixed"), "running_mean.*GroupNorm"),
    ],
)
def test_a_faulty_plugin_is_refused_before_any_job(lab, keys, message):
    with pytest.raises(UserError, match=message):
        jobs.check(lab.plan(**keys))


def test_a_round_is_never_skipped_silently_nor_awaited_for_ever(lab, monkeypatch):
    with pytest.raises(UserError, match="no model in round 1"):
        lab.run(**only("random.py:Silent"))
    monkeypatch.setattr(wire, "PATIENCE_SECONDS", 0)
    monkeypatch.setattr("flwr.serverapp.strategy.strategy_utils.sleep", lambda _: None)
    with pytest.raises(UserError, match="waits for more than the round's 3 clients"):
        lab.run(**only("random.py:FedAvg", min_available_nodes=5))
