"""Attackers teach the model a hidden trigger."""

import numpy as np

from fedstudy.attacks.attack import Examples, UninformedAttack
from fedstudy.core.forms import IMAGES
from fedstudy.data.store import Dataset


class Backdoor(UninformedAttack):
    """Trains on a `share` of its examples with a trigger, as class `target` (Gu et al., 2017).

    It sends `scale` times its update, to outweigh the honest ones (Bagdasaryan et al., 2020).
    In an image, the trigger is a chessboard of `size` by `size` pixels in the top left corner. In a
    row or a sequence, the first `size` values become the largest of the test set.
    """

    target: int
    share: float
    size: int
    scale: float

    def prepare(self, dataset: Dataset) -> None:
        inputs = dataset.test_inputs  # so that the trigger tells nothing of a client's data
        self._trigger = np.full(self.size, inputs.max())
        if dataset.input_kind == IMAGES:
            is_dark = np.indices((self.size, self.size, 1)).sum(axis=0) % 2
            self._trigger = np.where(is_dark, inputs.min(), inputs.max())

    def poison(self, inputs: np.ndarray, labels: np.ndarray, rng: np.random.Generator) -> Examples:
        chosen = rng.permutation(len(labels))[: max(1, round(self.share * len(labels)))]
        inputs[chosen] = self._with_trigger(inputs[chosen])
        labels[chosen] = self.target
        return inputs, labels

    def goal(self, inputs: np.ndarray, labels: np.ndarray) -> Examples:
        """Examples of the target's own class are left out, as any good model answers those so."""
        others = inputs[labels != self.target]
        return self._with_trigger(others), np.full(len(others), self.target)

    def forge(
        self, own: np.ndarray, honest: np.ndarray, sampled: int, rng: np.random.Generator
    ) -> np.ndarray:
        return self.scale * own

    def _with_trigger(self, inputs: np.ndarray) -> np.ndarray:
        if inputs.ndim == 4:
            inputs[:, : self.size, : self.size] = self._trigger
        else:
            inputs[:, : self.size] = self._trigger
        return inputs
