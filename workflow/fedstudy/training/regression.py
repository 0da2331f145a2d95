"""Predict a number."""

import numpy as np
from torch import Tensor

from fedstudy.training.tasks import Task


class Regression(Task):
    """A model gives one number for each example, and its loss is the squared error.

    Models and clients see the targets less `mean` and divided by `std`, so that a learning rate
    means the same whatever their unit. Metrics see them in that unit again.
    """

    def __init__(self, classes: int, mean: float, std: float) -> None:
        super().__init__(classes)
        self.mean = mean
        self.std = std

    def for_training(self, targets: np.ndarray) -> np.ndarray:
        return ((targets - self.mean) / self.std).astype(np.float32)

    def for_metrics(self, scores: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
        predictions = scores.flatten().double() * self.std + self.mean
        return predictions, targets.double() * self.std + self.mean

    def loss(self, scores: Tensor, targets: Tensor) -> Tensor:
        return self.losses(scores, targets).mean()

    def losses(self, scores: Tensor, targets: Tensor) -> Tensor:
        return (scores.flatten() - targets).square()

    def measure_condensed(self, condensed: Tensor, targets: Tensor) -> dict[str, float]:
        return {"loss": self.loss(condensed.double(), targets).item()}

    def label_counts(self, targets: Tensor) -> Tensor:
        """There are no classes, so all examples count as one."""
        return targets.new_tensor([len(targets)])

    def constant_scores(self, targets: Tensor) -> Tensor:
        return targets.mean().reshape(1)

    def describe_answers(self, condensed: Tensor, targets: Tensor) -> dict[str, object]:
        return {"collapsed": len(condensed.unique()) == 1 and len(targets.unique()) > 1}

    def _has_shape_of_scores(self, output: Tensor) -> bool:
        return output.dim() > 0 and output.shape[1:] in ((), (1,))
