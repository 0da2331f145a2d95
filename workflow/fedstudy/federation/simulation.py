"""A whole run in one process: its server, its clients and its test set."""

from dataclasses import asdict, replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from flwr.app import ConfigRecord, Message, RecordDict
from torch import nn

from fedstudy.core.errors import during
from fedstudy.core.randomness import derived_seed
from fedstudy.core.specs import RunSpec
from fedstudy.data.store import Dataset, Partition
from fedstudy.federation import assembly, server_data
from fedstudy.federation.attack_success import attack_success
from fedstudy.federation.client_app import Clients
from fedstudy.federation.client_state import load_state
from fedstudy.federation.grid import Exchange, LocalGrid
from fedstudy.federation.measuring import OwnModel, Row, Tester
from fedstudy.federation.messages import (
    Arrays,
    copied_to_weights,
    is_finite,
    successful,
    to_arrays,
    to_weights,
)
from fedstudy.federation.rehearsal import rehearse
from fedstudy.federation.sampling import fewest_clients, sample_clients
from fedstudy.federation.server import Server
from fedstudy.federation.wrappers import clipping_mod
from fedstudy.training.hidden_state import GlobalsGuard
from fedstudy.training.model import weights_of
from fedstudy.training.seeding import seed_globals
from fedstudy.training.trainer import TRAIN_LOSS, Request

if TYPE_CHECKING:
    from fedstudy.core.plugins import Plugins


class Simulation:
    """Plays a run's rounds one by one. `state` is all that one round hands to the next."""

    def __init__(
        self,
        spec: RunSpec,
        dataset: Dataset,
        partition: Partition,
        device: torch.device,
        plugins: "Plugins",
    ) -> None:
        dataset = assembly.with_feature_skew(spec, plugins, dataset, partition)
        self.spec = spec
        self.dataset = dataset
        self.partition = partition
        self.device = device
        self.plugins = plugins
        self.task = assembly.build_task(spec, plugins, dataset)
        seed_globals(derived_seed(spec.seed, "plug-ins"))  # they may draw as they are built
        strategy = assembly.build_strategy(spec, plugins)
        self.adversary = assembly.build_adversary(spec, plugins, dataset)

        members = partition.examples(held_out=False)
        examples = partial(assembly.build_examples, spec, plugins, device=device)
        training = dataset.train_inputs, self.task.for_training(dataset.targets(test=False))
        testing = dataset.test_inputs, self.task.for_training(dataset.targets(test=True))
        self.attack_goal = None
        if self.adversary:
            train_set = examples(*self.adversary.poisoned(*training, members, self.task.classes))
            goal = self.adversary.goal(*testing)
            self.attack_goal = examples(*goal) if goal else None
        else:
            train_set = examples(*training)
        test_set = examples(*testing)
        self.tester = Tester(spec, dataset, partition, self.task, train_set, test_set, plugins)
        if spec.reference == "centralized":  # one more client, which has everyone's examples
            members = [*members, np.concatenate(members)]
        self.trainer = assembly.build_trainer(spec, plugins, self.task, train_set, members)
        self.server_data = server_data.if_wanted(strategy, self.trainer, training, examples)
        holdouts = partition.examples(held_out=True)
        self.clients = Clients(
            self.trainer,
            holdouts,
            clipping_mod(strategy),
            dropout=spec.dropout or 0.0,
            weigh_equally=spec.weighting == "equal",
        )
        self.uplink = assembly.build_uplink(spec, plugins, strategy)
        self.grid = LocalGrid(
            self.clients.app, len(members), self.clients.train_together, self._tamper, self.uplink
        )

        self.initial = to_arrays(self.trainer.model.initial)
        parameters = {name: self.initial[name] for name in self.trainer.shared}
        self.server = Server(strategy, spec.seed, ConfigRecord(dict(spec.training)), parameters)
        self.guard = GlobalsGuard()
        self.check_globals()

    @property
    def state(self) -> tuple[Any, ...]:
        return self.server, self.grid.states, self.adversary

    @state.setter
    def state(self, state: tuple[Any, ...]) -> None:
        self.server, self.grid.states, self.adversary = state

    @property
    def global_model(self) -> Arrays:
        """The global model as a whole `state_dict`, in which a tied weight has all its names."""
        weights = self.initial | self.server.parameters | self.server.buffers
        module = self.trainer.model.module
        first_names = {id(tensor): name for name, tensor in weights_of(module).items()}
        saved = module.state_dict(keep_vars=True).items()
        names = {name: first_names.get(id(tensor)) for name, tensor in saved}
        return {name: weights[first] for name, first in names.items() if first in weights}

    def play_round(self, number: int, previous: Row | None = None) -> Row:
        """One row of the run's record. Round 0 only tests the initial model."""
        previous = previous or {}
        has_diverged = previous.get("diverged", False)  # nothing comes back from NaN
        is_due = number % (self.spec.eval_every or 1) == 0
        if has_diverged and is_due and "loss" in previous:  # so the last test stands
            kept = ("accuracy", "score", "loss", "diverged", "metrics")
            return {"round": number} | {name: previous[name] for name in kept if name in previous}
        with during(f"round {number}"), np.errstate(all="ignore"):  # divergence is a result
            measured = self._train(number) if number and not has_diverged else {}
            if is_due:
                tested = self.test()
            else:
                tested = self.tester.no_test(has_diverged or not is_finite(self.server.parameters))
            self.check_globals()
        return {"round": number} | tested | measured

    def with_test(self, row: Row) -> Row:
        """The latest round's row, tested even if `eval_every` passed it over."""
        if "loss" in row:
            return row
        with during(f"round {row['round']}"), np.errstate(all="ignore"):
            return row | self.test()

    def begin_round(self, number: int) -> list[Message]:
        """Sample the round's clients, and let the strategy write to them."""
        self.grid.begin_round(self._sample(number))
        self.clients.round = number
        if self.uplink:
            self.uplink.round = number
        if self.server_data:
            self.server_data.train(self.server, number)
        return self.server.configure(number, self.grid, is_empty=not self.grid.online)

    def _sample(self, number: int) -> list[int]:
        if self.spec.reference == "centralized":
            return [self.grid.clients - 1]
        clients = sample_clients(self.spec, number)
        if self.spec.poisson_rate and len(clients) < fewest_clients(self.server.strategy):
            return []  # the strategy would wait for more, so it sits this round out
        return clients

    def exchange(self, messages: list[Message]) -> list[Message]:
        """Have the clients train. Their buffers are merged here, and the rest is returned."""
        replies = self.grid.send_and_receive(messages)
        self.clients.require_all_obeyed()
        if not self._are_too_few(replies):
            self.server.merge_buffers(replies, self.initial)
        return replies

    def _are_too_few(self, replies: list[Message]) -> bool:
        """A robust rule would come down to the mean, which one attacker can move at will."""
        return len(successful(replies)) < (self.spec.fewest_replies or 0)

    def _train(self, number: int) -> Row:
        warm_up_before = self.trainer.engine.warm_up_seconds
        replies = self.exchange(self.begin_round(number))
        row = self.server.describe(replies)
        is_skipped = self._are_too_few(replies)
        row["agg_time"], reported = (
            (0.0, {}) if is_skipped else self.server.aggregate(number, replies)
        )
        if self.spec.fewest_replies:
            reported["round_skipped"] = float(is_skipped)
        if self.grid.online:
            reported |= self.server.evaluate(number, self.grid)
        if self.adversary:
            reported |= self.adversary.take_metrics()
        row |= asdict(self.grid.traffic)
        if self.spec.reference:  # a reference does not federate, so its messages must not count
            row |= {"agg_time": 0.0, "comm_time": 0.0, "bytes_down": 0, "bytes_up": 0}
            row["update_norm"] = None
        row["train_time"] -= self.trainer.engine.warm_up_seconds - warm_up_before
        return row | {TRAIN_LOSS: reported.pop(TRAIN_LOSS, None), "reported": reported}

    def _tamper(self, replies: Exchange) -> None:
        if self.adversary:
            self.adversary.tamper(
                self.clients.round, self.server.parameters, replies, self._rehearse
            )

    def _rehearse(self, replies: list[Message]) -> Arrays:
        """What the row's rule would make of these replies, before any `server_optimizer`."""
        if self.trainer.most_steps:  # this is a trial, which has too few replies for a rule
            return self.server.parameters
        strategy: Any = self.server.strategy
        rule = strategy.strategy if self.spec.server_optimizer else strategy
        return rehearse(self.server, rule, self.clients.round, replies)

    def check_globals(self) -> None:
        if modules := self.plugins.modules:
            self.guard.check(modules, weights_of(self.trainer.model.module).values())

    def test(self) -> Row:
        """Measure the global model on the test set."""
        model = self._tested_model()
        # Only parameters count here: a buffer may hold infinity on purpose, as a mask does.
        row = self.tester.test(model, is_finite=is_finite(self.server.parameters))
        if self.attack_goal and isinstance(model, nn.Module) and not row["diverged"]:
            row["attack_success"] = attack_success(model, self.task, self.attack_goal)
        return row

    def final_measures(self, clients: int | None = None) -> Row:
        """What is measured once, after the last round. A trial looks at only a few `clients`."""
        own_model = self.own_model if self.trainer.method.is_personalised else None
        final = self.tester.final(self._tested_model(), own_model, clients)
        self.check_globals()
        return final

    def own_model(self, client: int) -> nn.Module:
        return self.trainer.personalize(self._final_request(client))

    def _final_request(self, client: int) -> Request:
        """Nothing that a client does with this is kept, so that a longer run stays exact."""
        state, personal = load_state(self.grid.states.get(client, RecordDict()), self.device)
        parameters = copied_to_weights(self.server.parameters, self.device)
        buffers = copied_to_weights(self.server.buffers, self.device)
        config = dict(self.server.config)
        return Request(client, self.spec.rounds, parameters, buffers, config, {}, state, personal)

    def _tested_model(self) -> nn.Module | OwnModel:
        if self.spec.reference == "local":  # no round's test may depend on how long the run lasts
            return lambda n: self.trainer.personalize(replace(self._final_request(n), round=0))
        weights = to_weights(self.server.parameters | self.server.buffers, self.device)
        model = self.trainer.model.holding(weights)
        seed_globals(derived_seed(self.spec.seed, "test"))
        return model
