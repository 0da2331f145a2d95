"""Slips in a plug-in that would otherwise leave a method as plain FedAvg, or break resuming."""

import json

import pytest
from helpers import numbers, only, with_model

from fedstudy.analysis.results import read_csv
from fedstudy.core.errors import UserError

SLIPS = """\
import copy, functools, torch
from flwr.serverapp.strategy import FedAvg
from fedstudy.training.client import Client

class Misspelt(Client):
    def objectve(self, model, inputs, targets): ...

class MisspeltStrategy(FedAvg):
    def aggregate_training(self, server_round, replies): ...

class Helped(Client):
    prior: str = ""
    def losses(self, loss): return loss
    def update(self, weights): return self.losses(weights)

class ReturnsGradients(Client):
    def gradient(self, gradients, weights):
        return {name: 0 * gradient for name, gradient in gradients.items()}

class TrainsACopy(Client):
    def fit(self, model, batches):
        return copy.deepcopy(model)

class Forgetful(Client):
    def objective(self, model, inputs, targets):
        super().objective(model, inputs, targets)

@functools.cache
def unbounded(number): return {"k": torch.ones(2)}

@functools.lru_cache(maxsize=8)
def bounded(number): return {"k": torch.ones(2)}

def bump(counts=[0]): counts[0] += 1

class Caching(Client):
    name: str = ""
    by: float = 0.0
    def update(self, weights):
        globals()[self.name](self.number)
        globals()[self.name](0)["k"] += self.by
        return weights

class Defaulting(Client):
    def update(self, weights):
        bump()
        return weights
"""


@pytest.fixture(autouse=True)
def slips(lab):
    lab.write("p.py", SLIPS)


def client(cls, **arguments):
    return only("fedavg", client={"kind": f"p.py:{cls}", **arguments})


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        (client("Misspelt"), "p.py, line 6: nothing calls Misspelt.objectve.*'objective'"),
        (only("p.py:MisspeltStrategy"), "line 9: .*Did you mean 'aggregate_train'"),
        (client("TrainsACopy"), "line 21: round 1, client 0: fit must train the model"),
        (client("Forgetful"), "line 25: round 1, client 0: objective must return"),
        (client("Caching", name="unbounded", by=1), r"unbounded\(\)\['k'\] in p.py changed"),
        (client("Caching", name="bounded", by=1), r" bounded\(\)\['k'\] in p.py changed"),
        (client("Defaulting"), r"bump.counts\[0\] in p.py changed"),
    ],
)
def test_a_slip_is_refused_before_any_job(lab, keys, message):
    with pytest.raises(UserError, match=message):
        lab.trial(**keys)


@pytest.mark.parametrize(
    "keys",
    [client("Helped"), client("Caching", name="unbounded"), client("Caching", name="bounded")],
)
def test_what_only_looks_like_a_slip_runs(lab, keys):
    lab.trial(**keys)


def test_gradients_that_a_client_returns_are_used(lab):
    first, *_, last = numbers(lab.run(**client("ReturnsGradients")))
    assert last == pytest.approx(first)


def test_tuned_paths_that_end_alike_stay_apart_and_hidden(lab):
    tune = {"client.prior": ["/somewhere/a/w.txt", "/somewhere/b/w.txt"]}
    folder = lab.draw(**only("fedavg", client="p.py:Helped", tune=tune))
    shown = [json.loads(text)["client.prior"] for text in read_csv(folder / "tuning.csv")["tuned"]]
    assert shown == ["w.txt (number 1)", "w.txt (number 2)"]
    assert all(text in (folder / "study.yaml").read_text() for text in shown)


def test_moon_is_refused_where_no_layer_makes_features(lab):
    with pytest.raises(UserError, match="MOON needs a model with a trained layer"):
        lab.trial(**only("moon"), **with_model("linear"))
