"""Predict the token that follows each position of a sequence."""

import torch
from torch import Tensor
from torch.nn import functional

from fedstudy.core.forms import UNSCORED
from fedstudy.training.tasks import Task


class NextToken(Task):
    """A model gives a score for each token at each position. `classes` is the vocabulary's size.

    Loss and accuracy are means over all positions whose target is not `UNSCORED`.
    """

    def __init__(self, classes: int, length: int) -> None:
        super().__init__(classes)
        self.scores_shape = (length, classes)

    def loss(self, scores: Tensor, targets: Tensor) -> Tensor:
        return functional.cross_entropy(scores.flatten(0, 1), targets.flatten())

    def losses(self, scores: Tensor, targets: Tensor) -> Tensor:
        return self._at_each_position(scores, targets).sum(dim=1)

    def answers(self, targets: Tensor) -> Tensor:
        return (targets != UNSCORED).sum(dim=1)

    def condensed(self, scores: Tensor, targets: Tensor) -> Tensor:
        """Each position's answer and loss. All scores of a test set would not fit in memory."""
        answers = scores.argmax(dim=2).float()
        return torch.stack([answers, self._at_each_position(scores.float(), targets)], dim=2)

    def measure_condensed(self, condensed: Tensor, targets: Tensor) -> dict[str, float]:
        is_scored = targets != UNSCORED
        answers, losses = condensed[is_scored].double().unbind(dim=1)
        return {
            "accuracy": (answers == targets[is_scored]).double().mean().item(),
            "loss": losses.mean().item(),
        }

    def label_counts(self, targets: Tensor) -> Tensor:
        return super().label_counts(targets[targets != UNSCORED])

    def describe_answers(self, condensed: Tensor, targets: Tensor) -> dict[str, object]:
        is_scored = targets != UNSCORED
        answers = condensed[is_scored][:, 0]
        return {"collapsed": len(answers.unique()) == 1 and len(targets[is_scored].unique()) > 1}

    @staticmethod
    def _at_each_position(scores: Tensor, targets: Tensor) -> Tensor:
        """Cross-entropy, which torch makes 0 where the target is `UNSCORED`."""
        losses = functional.cross_entropy(scores.flatten(0, 1), targets.flatten(), reduction="none")
        return losses.view(targets.shape)
