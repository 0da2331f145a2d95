"""The attackers of a run: who they are, and where an attack takes effect."""

from typing import Protocol

import numpy as np

from fedstudy.core.errors import UserError
from fedstudy.core.randomness import derived_seed, stream
from fedstudy.federation.grid import Exchange
from fedstudy.federation.messages import Arrays, flatten, parameter_views, set_parameters, unflatten
from fedstudy.training.seeding import seed_globals


class Behaviour(Protocol):
    """What attackers do. `fedstudy.attacks.attack.Attack` describes these."""

    forges: bool

    def relabel(self, labels: np.ndarray, classes: int) -> np.ndarray: ...

    def forge(
        self, own: np.ndarray, honest: np.ndarray, sampled: int, rng: np.random.Generator
    ) -> np.ndarray: ...


class Adversary:
    """A fixed set of clients, chosen by the seed, that attack in every round that samples them."""

    def __init__(self, attack: Behaviour, clients: int, attackers: int, seed: int) -> None:
        self.attack = attack
        self.seed = seed
        self.attackers = set(stream(seed, "attackers").permutation(clients)[:attackers].tolist())

    def poisoned(self, labels: np.ndarray, members: list[np.ndarray], classes: int) -> np.ndarray:
        """The training set's labels, as the clients that hold them will use them."""
        labels = labels.copy()
        for client in sorted(self.attackers):
            labels[members[client]] = self.attack.relabel(labels[members[client]], classes)
        return labels

    def tamper(self, round_number: int, start: Arrays, replies: Exchange) -> None:
        """Replace the attackers' updates in their replies."""
        trained = {n: r for n, r in replies if not r.has_error() and r.content.array_records}
        attacking = sorted(self.attackers & trained.keys())
        if not (self.attack.forges and attacking):
            return
        origin = flatten(start)

        def update_of(client: int) -> np.ndarray:
            return flatten(parameter_views(trained[client])) - origin

        # Where only attackers were sampled, their own true updates stand in for honest ones.
        honest_clients = sorted(trained.keys() - self.attackers or trained)
        honest = np.empty((len(honest_clients), len(origin)))
        for row, client in zip(honest, honest_clients, strict=True):
            row[:] = update_of(client)
        seed_globals(derived_seed(self.seed, "attack", round_number))
        for client in attacking:
            rng = stream(self.seed, "attack", round_number, client)
            forged = self.attack.forge(update_of(client), honest, len(trained), rng)
            if np.shape(forged) != origin.shape:
                raise UserError(
                    f"forge must return a vector of {len(origin)} numbers, like `own`",
                    about=self.attack.forge,
                )
            set_parameters(trained[client], unflatten(origin + forged, start))
