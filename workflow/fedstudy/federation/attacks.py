"""Simulated attacks. A fixed set of clients, chosen by the seed, attacks in every round."""

from statistics import NormalDist

import numpy as np
from flwr.app import Message

from fedstudy.core.randomness import stream
from fedstudy.federation.clients import model_key
from fedstudy.federation.messages import Arrays, flatten, from_record, to_record, unflatten


class Attack:
    def __init__(self, clients: int, seed: int, attackers: int) -> None:
        self.seed = seed
        self.attackers = set(stream(seed, "attackers").permutation(clients)[:attackers].tolist())

    def relabel(self, labels: list[np.ndarray], classes: int) -> list[np.ndarray]:
        return labels

    def tamper(self, round_number: int, start: Arrays, replies: dict[int, Message]) -> None:
        """Change the attackers' replies in place."""


class LabelFlip(Attack):
    """Train on class K - 1 - y in place of y."""

    def relabel(self, labels: list[np.ndarray], classes: int) -> list[np.ndarray]:
        return [classes - 1 - own if n in self.attackers else own for n, own in enumerate(labels)]


class UpdateAttack(Attack):
    """Replaces an attacker's update, w - w0, knowing the round's honest updates."""

    def forge(
        self, own: np.ndarray, honest: np.ndarray, total: int, rng: np.random.Generator
    ) -> np.ndarray:
        raise NotImplementedError

    def tamper(self, round_number: int, start: Arrays, replies: dict[int, Message]) -> None:
        origin = flatten(start)
        updates = {
            n: flatten(from_record(r.content[model_key(r)])) - origin for n, r in replies.items()
        }
        # Where only attackers were sampled, their own true updates stand in for honest ones.
        honest = np.stack([updates[n] for n in sorted(updates.keys() - self.attackers or updates)])
        for number in self.attackers & replies.keys():
            rng = stream(self.seed, "attack", round_number, number)
            forged = origin + self.forge(updates[number], honest, len(replies), rng)
            replies[number].content[model_key(replies[number])] = to_record(
                unflatten(forged, start)
            )


class ScaledAttack(UpdateAttack):
    def __init__(self, clients: int, seed: int, attackers: int, scale: float) -> None:
        super().__init__(clients, seed, attackers)
        self.scale = scale


class SignFlip(ScaledAttack):
    """-scale * own update"""

    def forge(
        self, own: np.ndarray, honest: np.ndarray, total: int, rng: np.random.Generator
    ) -> np.ndarray:
        return -self.scale * own


class GaussianNoise(ScaledAttack):
    """N(0, scale^2) in every coordinate (Blanchard et al., 2017)."""

    def forge(
        self, own: np.ndarray, honest: np.ndarray, total: int, rng: np.random.Generator
    ) -> np.ndarray:
        return rng.normal(0, self.scale, own.shape)


class InnerProduct(ScaledAttack):
    """-scale * mean honest update (Xie et al., 2019)."""

    def forge(
        self, own: np.ndarray, honest: np.ndarray, total: int, rng: np.random.Generator
    ) -> np.ndarray:
        return -self.scale * honest.mean(axis=0)


class Alie(UpdateAttack):
    """mean - z * standard deviation of the honest updates (Baruch et al., 2019)."""

    def __init__(self, clients: int, seed: int, attackers: int, z: float | None) -> None:
        super().__init__(clients, seed, attackers)
        self.z = z

    def forge(
        self, own: np.ndarray, honest: np.ndarray, total: int, rng: np.random.Generator
    ) -> np.ndarray:
        z = self.z
        if z is None:
            # As far out as the honest clients that the attackers need for a majority.
            supporters = max(1, total // 2 + 1 - (total - len(honest)))
            z = NormalDist().inv_cdf(max(0.5, (total - supporters) / total))
        return honest.mean(axis=0) - z * honest.std(axis=0)


class NotANumber(UpdateAttack):
    """NaN in every coordinate, as from a client whose training has broken down."""

    def forge(
        self, own: np.ndarray, honest: np.ndarray, total: int, rng: np.random.Generator
    ) -> np.ndarray:
        return np.full_like(own, np.nan)
