"""What an attack can do. Subclass `Attack`, and override `relabel`, `forge` or both."""

import numpy as np


class Attack:
    """What every attacker does. As it stands, it is honest.

    A subclass's annotated attributes are its arguments, which a study can set. One object serves
    the whole run and is checkpointed, so it may keep state in its attributes.
    """

    def relabel(self, labels: np.ndarray, classes: int) -> np.ndarray:
        """The labels that an attacker trains on, given the true ones of its examples."""
        return labels

    def forge(
        self, own: np.ndarray, honest: np.ndarray, sampled: int, rng: np.random.Generator
    ) -> np.ndarray:
        """The update that an attacker sends. An update is trained less global weights, flattened.

        `own` is its true update, `honest` has a row for each of the round's honest updates, and
        `sampled` counts the round's clients, attackers included.
        """
        return own

    @property
    def forges(self) -> bool:
        """Whether updates need to be gathered for `forge`."""
        return type(self).forge is not Attack.forge
