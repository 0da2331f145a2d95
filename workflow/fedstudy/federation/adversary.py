"""The attackers of a run: who they are, and where an attack takes effect."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from flwr.app import Message

from fedstudy.core.errors import UserError
from fedstudy.core.forms import UNSCORED
from fedstudy.core.randomness import derived_seed, stream
from fedstudy.federation.grid import Exchange
from fedstudy.federation.messages import (
    BUFFERS,
    WEIGHT,
    Arrays,
    flatten,
    from_record,
    holds_model,
    metrics_of,
    parameter_views,
    set_parameters,
    to_record,
    unflatten,
)
from fedstudy.training.seeding import seed_globals

# Gives the model that the server's rule would make of these replies, and changes neither.
Rehearsal = Callable[[list[Message]], Arrays]


class Adversary:
    """A fixed set of clients that attack in every round that samples them.

    `attack` is a `fedstudy.attacks.attack.Attack`. `may_claim` is false where the server weighs
    clients equally, and so asks none for its number of examples.
    """

    def __init__(
        self, attack: Any, clients: int, attackers: int, seed: int, may_claim: bool = True
    ) -> None:
        self.attack = attack
        self.seed = seed
        self.may_claim = may_claim
        if attack.who == "last":
            self.attackers = set(range(clients - attackers, clients))
        else:
            order = stream(seed, "attackers").permutation(clients)
            self.attackers = set(order[:attackers].tolist())
        self.attack.metrics = {}

    def poisoned(
        self, inputs: np.ndarray, labels: np.ndarray, members: list[np.ndarray], classes: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """The training set, as the clients that hold its examples will use them."""
        inputs = np.array(inputs) if self.attack.poisons else inputs
        changed = labels.copy()
        for client in sorted(self.attackers):
            own = members[client]
            changed[own] = self.attack.relabel(changed[own], classes)
            if self.attack.poisons:
                rng = stream(self.seed, "poison", client=client)
                inputs[own], changed[own] = self.attack.poison(inputs[own], changed[own], rng)
        return inputs, np.where(labels == UNSCORED, labels, changed)  # padding stays padding

    def goal(self, inputs: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
        """The inputs on which the attack's success is measured, with the answers that it wants."""
        if not self.attack.has_goal:
            return None
        inputs, wanted = self.attack.goal(np.array(inputs), labels.copy())
        if len(inputs) != len(wanted):
            raise UserError("goal must return an answer for each input", about=self.attack.goal)
        return (inputs, np.asarray(wanted, labels.dtype)) if len(wanted) else None

    def take_metrics(self) -> dict[str, float]:
        """What the attack has reported since this was last called."""
        metrics, self.attack.metrics = self.attack.metrics, {}
        return {name: float(value) for name, value in metrics.items()}

    def tamper(
        self, round_number: int, start: Arrays, replies: Exchange, rehearse: Rehearsal
    ) -> None:
        """Replace what the attackers have put in their replies."""
        trained = {client: reply for client, reply in replies if holds_model(reply)}
        attacking = {client: trained[client] for client in sorted(self.attackers & trained.keys())}
        if not attacking:
            return
        self.attack.round = round_number
        seed_globals(derived_seed(self.seed, "attack", round_number))
        for client, reply in attacking.items():
            self._lie(reply, stream(self.seed, "lies", round_number, client))
        if not self.attack.forges:
            return
        origin = flatten(start)

        def send(update: np.ndarray, senders: list[Message]) -> None:
            if np.shape(update) != origin.shape:
                raise UserError(
                    f"forge must return a vector of {len(origin)} numbers, like `own`, and "
                    "`defence` takes one too",
                    about=self.attack.forge,
                )
            model = unflatten(origin + update, start)
            for reply in senders:
                set_parameters(reply, model)

        def defence(update: np.ndarray) -> np.ndarray:
            send(np.asarray(update), list(attacking.values()))
            return flatten(rehearse([reply for _, reply in replies])) - origin

        honest = self._honest_updates(trained, origin)
        self.attack.defence = defence
        forgers = list(attacking)[:1] if self.attack.colludes else list(attacking)
        # `defence` overwrites the attackers' replies, so read all first and write all last.
        true_models = {client: parameter_views(attacking[client]) for client in forgers}
        forged = {}
        for client in forgers:
            own = flatten(true_models.pop(client)) - origin
            rng = stream(self.seed, "attack", round_number, client)
            forged[client] = np.array(self.attack.forge(own, honest, len(trained), rng))
        del self.attack.defence  # it holds the round's replies, which no checkpoint should
        for client, update in forged.items():
            send(update, list(attacking.values()) if self.attack.colludes else [attacking[client]])

    def _honest_updates(self, trained: dict[int, Message], origin: np.ndarray) -> np.ndarray:
        """A row for each client that the attack watches. It is told which clients those are."""
        honest_clients = trained.keys() - self.attackers
        if not honest_clients:  # only attackers have replied, so their true updates stand in
            honest_clients = set(trained)
        watched = self.attack.watched(sorted(honest_clients))
        self.attack.honest_clients = watched
        updates = np.empty((len(watched), len(origin)))
        for row, client in zip(updates, watched, strict=True):
            np.subtract(flatten(parameter_views(trained[client])), origin, out=row)
        return updates

    def _lie(self, reply: Message, rng: np.random.Generator) -> None:
        """Replace the reply's number of examples and its buffers."""
        if self.may_claim:
            claimed = self.attack.claim_examples(metrics_of(reply)[WEIGHT])
            if not 0 < claimed < 2**63:
                raise UserError(
                    f"an attacker must claim between 0 and 2^63 examples, not {claimed}",
                    about=self.attack.claim_examples,
                )
            metrics_of(reply)[WEIGHT] = math.ceil(claimed)
        if BUFFERS in reply.content:
            buffers = from_record(reply.content[BUFFERS])
            for name, own in buffers.items():
                forged = np.asarray(self.attack.forge_buffer(name, own, rng))
                if forged.shape != own.shape:
                    raise UserError(
                        f"forge_buffer must return an array of shape {own.shape} for '{name}'",
                        about=self.attack.forge_buffer,
                    )
                buffers[name] = forged.astype(own.dtype)
            reply.content[BUFFERS] = to_record(buffers)
