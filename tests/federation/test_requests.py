"""What a Flower strategy asks of its clients is done, or refused."""

import pytest
from helpers import MODELS, SGD, assert_same_model, lasting, numbers, only, with_model

from fedstudy.core.errors import UserError
from fedstudy.federation import grid

SOURCE = """
import torch
from flwr.app import ConfigRecord, Message, RecordDict
from flwr.serverapp import strategy as flower
from flwr.serverapp.strategy import FedAdam, FedAvg, FedProx, QFedAvg
from fedstudy.training.client import Client, DropOut

class Sending(FedAvg):
    def __init__(self, **sent):
        super().__init__()
        self.sent = sent

    def configure_train(self, number, arrays, config, grid):
        assert number > 1 or (config["lr"], config["batch_size"]) == (0.02, 16)
        config.update(self.sent)
        return super().configure_train(number, arrays, config, grid)

class SendingArrays(FedAvg):
    def configure_train(self, number, arrays, config, grid):
        messages = list(super().configure_train(number, arrays, config, grid))
        messages[0].content["extra"] = arrays
        return messages

def clipping(side, num_sampled_clients, mu=0):
    wrapper = getattr(flower, f"DifferentialPrivacy{side}Clipping")
    inner = FedProx(proximal_mu=mu) if mu else FedAvg()
    norm = {"clipping_norm" if "Fixed" in side else "initial_clipping_norm": 0.02}
    return wrapper(inner, noise_multiplier=0.0, num_sampled_clients=num_sampled_clients, **norm)

class Counting(FedAvg):
    def __init__(self, num_clients, num_sampled_clients):
        super().__init__()
        self.told = {"all": num_clients, "some": num_sampled_clients}

    def aggregate_train(self, number, replies):
        return super().aggregate_train(number, replies)[0], self.told

class Asking(FedAvg):
    def configure_train(self, number, arrays, config, grid):
        question = RecordDict({"arrays": arrays})
        asked = [Message(question, node, "evaluate") for node in grid.get_node_ids()]
        self.before = [r.content["metrics"]["eval_loss"] for r in grid.send_and_receive(asked)]
        return super().configure_train(number, arrays, config, grid)

    def aggregate_evaluate(self, number, replies):
        return dict(super().aggregate_evaluate(number, replies), before=sum(self.before) / 3)

class Flagged(FedAvg):
    def aggregate_train(self, number, replies):
        kept = [r for r in replies if next(iter(r.content.config_records.values()))["ready"]]
        return super().aggregate_train(number, kept)

class Flagging(Client):
    def update(self, weights):
        self.reply["flags"] = ConfigRecord({"ready": self.number != 1})
        return weights

class Failing(Client):
    who: list = [1]

    def update(self, weights):
        if self.number in self.who:
            raise DropOut("no signal")
        return weights

class OwnOptimizer(Client):
    def fit(self, model, batches):
        optimizer = torch.optim.SGD(model.parameters(), 0.02)
        for inputs, targets in batches:
            def closure():
                optimizer.zero_grad()
                torch.nn.functional.cross_entropy(model(inputs), targets).backward()
            optimizer.step(closure)

class NoOptimizer(Client):
    def fit(self, model, batches):
        pass

class Late(Client):
    def update(self, weights):
        if self.round > 1:
            self.metrics["heard"] = self.config["hint"]
        return weights

class Silent(FedAvg):
    def aggregate_train(self, server_round, replies):
        return None, None
"""


@pytest.fixture(autouse=True)
def plugin(lab):
    lab.write("p.py", SOURCE)


def row(kind, **keys):
    return {"training": SGD, **only(kind, **keys)}


def test_flowers_own_class_as_a_plugin_equals_the_built_in(lab):
    assert numbers(lab.run(**row("p.py:FedAdam", eta=0.01))) == numbers(
        lab.run(**row("fedadam", eta=0.01))
    )


def test_a_strategy_may_rename_its_records(lab):
    renamed = row("p.py:FedAvg", arrayrecord_key="model", configrecord_key="settings")
    assert numbers(lab.run(**renamed)) == numbers(lab.run(training=SGD))


def test_a_strategy_that_reads_the_training_loss_gets_it(lab):
    first, *_, last = numbers(lab.run(**row("p.py:QFedAvg", client_learning_rate=0.5)))
    assert last[1] < first[1]


@pytest.mark.parametrize(
    "change",
    [
        {"lr": 0.0},
        {"lr": 0.05},
        {"epochs": 2},
        {"batch_size": 9},
        {"momentum": 0.5},
        {"optimizer": "adam"},
    ],
    ids=str,
)
def test_clients_obey_changed_training_settings(lab, change):
    sent = numbers(lab.run(**row("p.py:Sending", **change)))
    assert sent == numbers(lab.run(training=SGD | change))
    assert sent != numbers(lab.run(training=SGD))


@pytest.mark.parametrize("client", [None, "p.py:OwnOptimizer"])
def test_the_proximal_term_is_applied_whoever_asks_and_whoever_steps(lab, client):
    found = lab.model(**row("p.py:Sending", client=client, **{"proximal-mu": 5.0}))
    assert_same_model(found, lab.model(**row("fedprox", proximal_mu=5)))
    with pytest.raises(AssertionError):
        assert_same_model(found, lab.model(**row("fedavg")))


@pytest.mark.parametrize("how", ["Fixed", "Adaptive"])
@pytest.mark.parametrize("mu", [0, 5])
def test_clipping_on_the_clients_equals_clipping_on_the_server(lab, how, mu):
    client, server = (
        lab.run(**row("p.py:clipping", side=f"{side}Side{how}", mu=mu), **lasting(3))
        for side in ("Client", "Server")
    )
    assert [r["loss"] for r in client["rounds"]] == pytest.approx(
        [r["loss"] for r in server["rounds"]]
    )
    assert all(r["update_norm"] <= 1.0001 * r["clip_norm"] for r in client["rounds"][1:])
    assert any(r["update_norm"] > 1.1 * r["clip_norm"] for r in server["rounds"][1:])


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        (
            row("p.py:Sending", **{"local-epochs": 2}),
            "sends 'local-epochs', but no client reads it",
        ),
        (row("p.py:Sending", clipping_norm=1.0), "sends 'clipping_norm', but no client reads it"),
        (row("p.py:Sending", lr=0.1, client="p.py:OwnOptimizer"), "sends 'lr', but no client"),
        (row("fedprox", client="p.py:NoOptimizer"), "sends 'proximal-mu', but no client"),
        (row("p.py:SendingArrays"), "sends 'extra', but no client reads it"),
        (row("p.py:Sending", epochs=0.5), r"config\['epochs'\] is 0.5, but must be a whole number"),
        (row("dp-fixed") | with_model(f"{MODELS}:batch_norm_cnn"), "running_mean.*GroupNorm"),
        (
            row("p.py:clipping", side="ClientSideFixed") | with_model(f"{MODELS}:batch_norm_cnn"),
            "running_mean.*GroupNorm",
        ),
    ],
)
def test_a_request_that_would_be_ignored_is_refused_before_any_job(lab, keys, message):
    with pytest.raises(UserError, match=f"strategies > S: round 1.*{message}"):
        lab.trial(**keys)


def test_a_key_that_is_read_only_in_later_rounds_is_no_error(lab):
    rounds = lab.run(**row("p.py:Sending", hint=7, client="p.py:Late"))["rounds"]
    assert [one["reported"] for one in rounds[1:]] == [{}, {"heard": 7}]


def test_a_strategy_learns_the_numbers_of_clients(lab):
    record = lab.run(**row("p.py:Counting"), **lasting(1, clients=8, participation=0.5))
    assert record["rounds"][1]["reported"] == {"all": 8, "some": 4}


def test_a_strategy_can_have_clients_evaluate_through_the_grid(lab):
    first, second = (one["reported"] for one in lab.run(**row("p.py:Asking"))["rounds"][1:])
    assert second["before"] == pytest.approx(first["eval_loss"])
    assert second["eval_loss"] < first["eval_loss"] < first["before"]


def test_a_client_that_drops_out_is_left_out_and_counted(lab):
    failing = row("fedavg", client="p.py:Failing")
    assert_same_model(
        lab.model(**failing), lab.model(**row("p.py:Flagged", client="p.py:Flagging"))
    )
    last = lab.run(**failing)["rounds"][-1]
    assert (last["clients"], last["failed_clients"]) == (2, 1)


@pytest.mark.parametrize("kind", ["fedavg", "fedadam", "fedmedian", "scaffold"])
def test_a_round_in_which_every_client_drops_out_leaves_the_model(lab, kind):
    record = lab.run(**row(kind, client={"kind": "p.py:Failing", "who": [0, 1, 2]}))
    assert len(set(numbers(record))) == 1
    assert record["rounds"][-1]["failed_clients"] == 3


def test_a_round_is_never_skipped_silently_nor_awaited_for_ever(lab, monkeypatch):
    with pytest.raises(UserError, match="round 1: the strategy returned no model"):
        lab.run(**row("p.py:Silent"))
    monkeypatch.setattr(grid, "PATIENCE_SECONDS", 0)
    monkeypatch.setattr("flwr.serverapp.strategy.strategy_utils.sleep", lambda _: None)
    with pytest.raises(UserError, match="waits for more than the round's 3 clients"):
        lab.run(**row("p.py:FedAvg", min_available_nodes=5))
