"""What a model is asked to predict, and how its predictions are scored.

This is classification. regression.py and next_token.py override what differs for them.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from fedstudy.core.errors import UserError

SCORE_NAMES = ("logits", "scores")


class Task:
    """Classification: a model gives a score for each class, and the highest is its answer."""

    def __init__(self, classes: int) -> None:
        self.classes = classes
        self.scores_shape: tuple[int, ...] = (classes,)  # for one example
        self._position: dict[int, int] = {}  # of the scores, by how many outputs could be them

    def for_training(self, targets: np.ndarray) -> np.ndarray:
        """The dataset's targets as models and clients see them."""
        return targets

    def for_metrics(self, scores: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
        """Scores and targets as a metric's function gets them."""
        return scores, targets

    def loss(self, scores: Tensor, targets: Tensor) -> Tensor:
        """The mean over a batch."""
        return functional.cross_entropy(scores, targets)

    def losses(self, scores: Tensor, targets: Tensor) -> Tensor:
        """One loss for each example, summed over its answers."""
        return functional.cross_entropy(scores, targets, reduction="none")

    def answers(self, targets: Tensor) -> Tensor:
        """How many answers each example has, over which `loss` takes its mean."""
        return torch.ones_like(targets)

    def measure(self, scores: Tensor, targets: Tensor) -> dict[str, float]:
        """The loss and, where answers are right or wrong, the accuracy."""
        return self.measure_condensed(self.condensed(scores, targets), targets)

    def condensed(self, scores: Tensor, targets: Tensor) -> Tensor:
        """As much of the scores as measuring needs, with a row for each example."""
        return scores

    def measure_condensed(self, condensed: Tensor, targets: Tensor) -> dict[str, float]:
        return {
            "accuracy": (condensed.argmax(dim=1) == targets).double().mean().item(),
            "loss": self.loss(condensed.double(), targets).item(),
        }

    def label_counts(self, targets: Tensor) -> Tensor:
        return torch.bincount(targets, minlength=self.classes).float()

    def constant_scores(self, targets: Tensor) -> Tensor:
        """The scores that fit these targets best without looking at any input."""
        counts = self.label_counts(targets).clamp(min=0.5)  # so that every score is finite
        return (counts / counts.sum()).log()

    def describe_answers(self, condensed: Tensor, targets: Tensor) -> dict[str, object]:
        """For a run's record: counts, with a row for each class and a column for each answer."""
        pairs = targets * self.classes + condensed.argmax(dim=1)
        counts = torch.bincount(pairs, minlength=self.classes**2)
        return {"confusion": counts.view(self.classes, -1).tolist()}

    def scores(self, outputs: Any) -> Tensor:
        """The scores among a model's outputs, which may also hold features or auxiliary scores."""
        if isinstance(outputs, Tensor):
            return outputs
        candidates = self._candidates(outputs)
        return candidates[self._position.get(len(candidates), 0)]

    def inspect_outputs(self, model: nn.Module, inputs: Tensor) -> None:
        """Check what a model returns for a batch, and learn which of its outputs are the scores.

        Of several that have the right shape the first counts, unless a later one is computed from
        it by further layers: then the first were features.
        """
        candidates = self._candidates(model(inputs), batch=len(inputs))
        if len(candidates) > 1:
            used = [_parameters_behind(candidate, model) for candidate in candidates]
            deeper = [place for place, parameters in enumerate(used) if parameters > used[0]]
            self._position[len(candidates)] = deeper[0] if deeper else 0

    def _candidates(self, outputs: Any, batch: int | None = None) -> list[Tensor]:
        named = outputs._asdict() if hasattr(outputs, "_asdict") else outputs
        if isinstance(named, Mapping):
            members = [named[key] for key in SCORE_NAMES if key in named][:1] or [*named.values()]
        else:
            members = list(outputs) if isinstance(outputs, tuple | list) else [outputs]
        tensors = [member for member in members if isinstance(member, Tensor)]
        fitting = [t for t in tensors if self._has_shape_of_scores(t) and batch in (None, len(t))]
        if not fitting:
            found = " and ".join(str(tuple(t.shape)) for t in tensors) or type(outputs).__name__
            shape = ", ".join(map(str, self.scores_shape))
            raise UserError(f"the model must return scores shaped (batch, {shape}), not {found}")
        return fitting

    def _has_shape_of_scores(self, output: Tensor) -> bool:
        return output.shape[1:] == self.scores_shape


def _parameters_behind(output: Tensor, model: nn.Module) -> set[int]:
    trainable = [parameter for parameter in model.parameters() if parameter.requires_grad]
    if not output.requires_grad:
        return set()
    gradients = torch.autograd.grad(output.sum(), trainable, retain_graph=True, allow_unused=True)
    return {place for place, gradient in enumerate(gradients) if gradient is not None}
