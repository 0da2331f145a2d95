"""What an attack can do. Subclass `Attack`, and override as little as you need."""

from collections.abc import Callable
from typing import TYPE_CHECKING, ClassVar

import numpy as np

if TYPE_CHECKING:
    from fedstudy.data.store import Dataset

Examples = tuple[np.ndarray, np.ndarray]  # inputs as the dataset holds them, and their labels


class Attack:
    """What every attacker does. As it stands, it is honest.

    A subclass's annotated attributes are its arguments, which a study can set. One object serves
    the whole run and is checkpointed, so it may keep state in its attributes.
    """

    # fedstudy sets these before `forge` is called.
    round: int  # from 1
    honest_clients: list[int]  # whose update each row of `honest` is
    metrics: dict[str, float]  # numbers for this round's row of rounds.csv
    # The update that the server's rule would arrive at if all the round's attackers sent this one.
    defence: Callable[[np.ndarray], np.ndarray]

    # The study's keys for any attack
    who: str = "random"
    overclaim: float = 1.0
    buffer_scale: float = 1.0

    colludes: ClassVar[bool] = False  # whether `forge` is called once a round, for all attackers

    def prepare(self, dataset: "Dataset") -> None:
        """Look at the data, once, before anything else is called."""

    def relabel(self, labels: np.ndarray, classes: int) -> np.ndarray:
        """The labels that an attacker trains on, given the true ones of its examples."""
        return labels

    def poison(self, inputs: np.ndarray, labels: np.ndarray, rng: np.random.Generator) -> Examples:
        """The examples that an attacker trains on, given a copy of its own. Shapes must stay."""
        return inputs, labels

    def goal(self, inputs: np.ndarray, labels: np.ndarray) -> Examples:
        """Inputs, and the answers that attackers want for them, given a copy of the test set.

        The share of those answers that the global model gives is the metric `attack_success`.
        """
        return inputs, labels

    def watched(self, honest_clients: list[int]) -> list[int]:
        """Those of the round's honest clients whose updates `forge` needs. Fewer saves time."""
        return honest_clients

    def forge(
        self, own: np.ndarray, honest: np.ndarray, sampled: int, rng: np.random.Generator
    ) -> np.ndarray:
        """The update that an attacker sends. An update is trained less global weights, flattened.

        `own` is its true update, `honest` has a row for each of the round's honest updates, and
        `sampled` counts the round's clients, attackers included.
        """
        return own

    def forge_buffer(self, name: str, own: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """What an attacker sends for a buffer that its training has changed."""
        return own if self.buffer_scale == 1 else self.buffer_scale * own

    def claim_examples(self, examples: int) -> float:
        """The number of examples that an attacker reports, given the true one."""
        return self.overclaim * examples

    @property
    def forges(self) -> bool:
        """Whether updates need to be gathered for `forge`."""
        return type(self).forge is not Attack.forge

    @property
    def poisons(self) -> bool:
        """Whether the training inputs need to be copied for `poison`."""
        return type(self).poison is not Attack.poison

    @property
    def has_goal(self) -> bool:
        return type(self).goal is not Attack.goal


class UninformedAttack(Attack):
    """An attack that needs no honest client's update."""

    def watched(self, honest_clients: list[int]) -> list[int]:
        return []
