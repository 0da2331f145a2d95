"""What a model is asked to predict, and how its predictions are scored."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from fedstudy.core.errors import UserError

SCORE_NAMES = ("logits", "scores")


class Task:
    """Classification: a model gives a score for each class, and the highest is its answer."""

    def __init__(self, classes: int) -> None:
        self.classes = classes
        self._position: dict[int, int] = {}  # of the scores, by how many outputs could be them

    def loss(self, scores: Tensor, targets: Tensor) -> Tensor:
        """The mean over a batch."""
        return functional.cross_entropy(scores, targets)

    def losses(self, scores: Tensor, targets: Tensor) -> Tensor:
        """One loss for each example."""
        return functional.cross_entropy(scores, targets, reduction="none")

    def measure(self, scores: Tensor, targets: Tensor) -> dict[str, float]:
        return {
            "accuracy": (scores.argmax(dim=1) == targets).double().mean().item(),
            "loss": self.loss(scores.double(), targets).item(),
        }

    def label_counts(self, targets: Tensor) -> Tensor:
        return torch.bincount(targets, minlength=self.classes).float()

    def confusion(self, scores: Tensor, targets: Tensor) -> list[list[int]]:
        """A row for each true class, and a column for each answer."""
        pairs = targets * self.classes + scores.argmax(dim=1)
        return torch.bincount(pairs, minlength=self.classes**2).view(self.classes, -1).tolist()

    def scores(self, outputs: Any) -> Tensor:
        """The scores among a model's outputs, which may also hold features or auxiliary scores."""
        if isinstance(outputs, Tensor):
            return outputs
        candidates = self._candidates(outputs)
        return candidates[self._position.get(len(candidates), 0)]

    def study_outputs(self, model: nn.Module, inputs: Tensor) -> None:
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
        fitting = [t for t in tensors if t.shape[1:] == (self.classes,) and batch in (None, len(t))]
        if not fitting:
            found = " and ".join(str(tuple(t.shape)) for t in tensors) or type(outputs).__name__
            raise UserError(
                f"the model must return scores shaped (batch, {self.classes}), not {found}"
            )
        return fitting


def _parameters_behind(output: Tensor, model: nn.Module) -> set[int]:
    trainable = [parameter for parameter in model.parameters() if parameter.requires_grad]
    if not output.requires_grad:
        return set()
    gradients = torch.autograd.grad(output.sum(), trainable, retain_graph=True, allow_unused=True)
    return {place for place, gradient in enumerate(gradients) if gradient is not None}
