"""The training keys, against a loop written out in plain torch, under every engine."""

import math

import numpy as np
import pytest
import torch
from helpers import SGD, assert_same_model, lasting, numbers, only, with_model, write_npz
from ruamel.yaml import YAML
from torch import nn

from fedstudy.core.errors import UserError
from fedstudy.core.randomness import stream
from fedstudy.core.settings import TrainingSettings
from fedstudy.federation import assembly
from fedstudy.study.schema import Study
from fedstudy.training.engines.gpu import engine as gpu
from fedstudy.training.schedule import in_round

SOURCE = """
import torch
from flwr.serverapp.strategy import FedAvg
from fedstudy.training.client import Client

class Sending(FedAvg):
    def __init__(self, **sent):
        super().__init__()
        self.sent = sent

    def configure_train(self, number, arrays, config, grid):
        config.update(self.sent)
        return super().configure_train(number, arrays, config, grid)

class OwnOptimizer(Client):
    def fit(self, model, batches):
        optimizer = torch.optim.SGD(model.parameters(), self.config["lr"])
        for inputs, targets in batches:
            self.step(model, inputs, targets, optimizer)
"""
OPTIMIZERS = {"sgd": torch.optim.SGD, "adam": torch.optim.Adam, "adamw": torch.optim.AdamW}
PROTOCOL = {"lr": 0.05, "lr_decay": 0.8, "cosine_rounds": 3, "clip_grad_norm": 1.5, "steps": 3}


@pytest.fixture(autouse=True)
def small(lab):
    write_npz(lab.folder / "d.npz", shape=(3, 3))
    lab.write("p.py", SOURCE)


def by_hand(simulation, optimizer, rates):
    """FedProx with mu = 1 on full batches. Also returns the norms that were clipped or not."""
    inputs = (torch.tensor(simulation.dataset.train_inputs).flatten(1) / 255 - 0.5) / 0.2
    labels = torch.tensor(simulation.dataset.train_labels)
    members = simulation.trainer.members
    start = [torch.tensor(array) for array in simulation.global_model.values()]
    norms = []
    for rate in rates:
        mean = [0, 0]
        for own in members:
            weights = [w.clone().requires_grad_() for w in start]
            stepper = OPTIMIZERS[optimizer](weights, rate, weight_decay=0.3)
            for _ in range(3):
                stepper.zero_grad()
                scores = nn.functional.linear(inputs[own], *weights)
                distance = sum(
                    (w - w0).square().sum() for w, w0 in zip(weights, start, strict=True)
                )
                (nn.functional.cross_entropy(scores, labels[own]) + distance / 2).backward()
                norms.append(nn.utils.clip_grad_norm_(weights, 1.5))
                stepper.step()
            share = len(own) / sum(map(len, members))
            mean = [m + share * w.detach() for m, w in zip(mean, weights, strict=True)]
        start = mean
    return dict(zip(simulation.global_model, start, strict=True)), norms


@pytest.mark.parametrize("engine", ["plain", "auto", "stacked"])
@pytest.mark.parametrize("optimizer", OPTIMIZERS)
def test_every_engine_follows_the_whole_protocol(lab, monkeypatch, engine, optimizer):
    if engine == "stacked":
        monkeypatch.setattr(assembly, "choose_engine", lambda _, *rest: gpu.choose_engine(*rest))
    with lab.simulation(
        training=PROTOCOL | {"optimizer": optimizer, "weight_decay": 0.3, "batch_size": 999},
        distributions={"P": "dirichlet"},
        engine="plain" if engine == "plain" else "auto",
        **with_model("linear"),
        **only("fedprox", proximal_mu=1),
    ) as simulation:
        rates = [0.05, 0.05 * 0.8 * 0.75, 0.05 * 0.8**2 * 0.25, 0.05 * 0.8**3 * 0.25]
        expected, norms = by_hand(simulation, optimizer, rates)
        for number in (1, 2, 3, 4):
            simulation.play_round(number)
        assert_same_model(simulation.global_model, expected, atol=5e-5)
        assert min(norms) < 1.5 < max(norms)
        assert (simulation.trainer.engine.name == "stacked") == (engine == "stacked")


def test_the_cosine_schedule_is_torchs():
    optimizer = torch.optim.SGD([torch.zeros(1, requires_grad=True)], 0.1)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, T_max=7)
    for number in range(1, 8):
        ours = in_round(TrainingSettings(lr=0.1, cosine_rounds=7), number).lr
        assert ours == pytest.approx(schedule.get_last_lr()[0])
        optimizer.step()
        schedule.step()


def test_the_protocol_reaches_a_client_with_an_optimiser_of_its_own(lab):
    keys = {"training": SGD | PROTOCOL, **with_model("linear")}
    assert_same_model(
        lab.model(**keys, **only("fedavg", client="p.py:OwnOptimizer")), lab.model(**keys)
    )


def test_steps_run_through_shuffled_passes_and_are_the_same_for_every_client(lab):
    keys = {"training": SGD | {"steps": 9}, "distributions": {"P": "quantity"}}
    with lab.simulation(**keys, **with_model("linear")) as simulation:
        for client, own in enumerate(simulation.trainer.members):
            draws = simulation.trainer._join(simulation._final_request(client))[1].draws
            first_pass = np.concatenate(draws[: math.ceil(len(own) / 16)])[:, 0]
            expected = stream(0, "batches", 2, client).permutation(own)
            assert len(draws) == 9
            assert first_pass.tolist() == expected[: len(first_pass)].tolist()


def test_steps_and_epochs_replace_each_other_wherever_they_are_set(lab):
    """Each client has four batches."""

    def run(study, row):
        return numbers(lab.run(training=SGD | study, **row, **with_model("linear")))

    expected = run({"epochs": 2}, {})
    assert expected != run({"steps": 7}, {})
    assert expected == run({"steps": 8}, {})
    assert expected == run({"steps": 1}, only("fedavg", training={"epochs": 2}))
    assert expected == run({"epochs": 5}, only("fedavg", training={"steps": 8}))
    assert expected == run({"steps": 1}, only("p.py:Sending", epochs=2))
    assert expected == run({"epochs": 5}, only("p.py:Sending", steps=8))
    with pytest.raises(UserError, match="training > steps: it takes the place of epochs"):
        lab.plan(training={"epochs": 1, "steps": 1})


def test_a_longer_run_on_a_schedule_carries_on_exactly(lab):
    keys = {"training": SGD | PROTOCOL, **with_model("linear")}
    lab.run(**keys, **lasting(2))
    assert numbers(lab.run(**keys, **lasting(4))) == numbers(lab.run("other", **keys, **lasting(4)))


def test_the_folders_copy_of_a_study_with_steps_can_be_read(lab):
    folder = lab.draw(training=SGD | PROTOCOL, **with_model("linear"))
    assert Study.model_validate(YAML(typ="safe").load(folder / "study.yaml")).training.steps == 3
