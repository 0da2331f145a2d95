"""Attackers copy one honest client."""

import numpy as np

from fedstudy.attacks.attack import Attack


class Mimic(Attack):
    """Sends an honest client's update, so its data outweighs the rest (Karimireddy et al., 2022).

    The client is the one furthest along the direction in which the first round's honest updates
    vary most. In a round without that client, the furthest of those present stands in.
    """

    colludes = True

    def __init__(self) -> None:
        self._copied: int | None = None
        self._direction: np.ndarray | None = None

    def watched(self, honest_clients: list[int]) -> list[int]:
        return [client for client in honest_clients if client == self._copied] or honest_clients

    def forge(
        self, own: np.ndarray, honest: np.ndarray, sampled: int, rng: np.random.Generator
    ) -> np.ndarray:
        all_attack = len(honest) == sampled  # the rows are then the attackers' own true updates
        if len(honest) == 1 or all_attack or not np.isfinite(honest).all():
            return honest[0]
        if self._direction is None:
            self._direction = _main_direction(honest)
        furthest = int(np.argmax(honest @ self._direction))
        if self._copied is None:
            self._copied = self.honest_clients[furthest]
        return honest[furthest]


def _main_direction(updates: np.ndarray) -> np.ndarray:
    """The first principal component, pointing to the side with the most extreme update."""
    centring = np.eye(len(updates)) - 1 / len(updates)
    positions = np.linalg.eigh(centring @ (updates @ updates.T) @ centring).eigenvectors[:, -1]
    side = np.sign(positions[np.argmax(np.abs(positions))])
    return (side * positions @ centring @ updates).astype(np.float32)
