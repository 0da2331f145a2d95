"""The built-in metrics other than accuracy. Like a plug-in, each takes (scores, targets).

A mean over classes leaves out those that the examples lack, since a client may hold only a few.
"""

import math

import torch
from torch import Tensor


def balanced_accuracy(scores: Tensor, targets: Tensor) -> float:
    """The mean recall over the classes."""
    right, present, _ = _counts_by_class(scores, targets)
    return (right / present)[present > 0].mean().item()


def macro_f1(scores: Tensor, targets: Tensor) -> float:
    """The mean F1 over the classes that are among the targets or the answers."""
    right, present, answered = _counts_by_class(scores, targets)
    either = present + answered
    return (2 * right / either)[either > 0].mean().item()


def auc(scores: Tensor, targets: Tensor) -> float:
    """The area under the ROC curve of each class against the rest, averaged over the classes.

    It is the chance that an example of the class gets a higher probability of it than another
    example does, where a tie counts as half (Hanley and McNeil, 1982). One class alone has none.
    """
    present = targets.unique().tolist()
    if len(present) < 2:
        return math.nan
    areas = []
    for label in present:
        # Log-odds rank as probabilities do, but confident answers are not all rounded to 1.
        others = scores.double().index_fill(1, torch.tensor(label), -math.inf).logsumexp(dim=1)
        odds = (scores[:, label] - others).nan_to_num()
        inside = odds[targets == label]
        outside = odds[targets != label].sort().values
        below = torch.searchsorted(outside, inside, side="left")
        below_or_tied = torch.searchsorted(outside, inside, side="right")
        areas.append((below + below_or_tied).sum().item() / (2 * len(inside) * len(outside)))
    return sum(areas) / len(areas)


def rmse(predictions: Tensor, targets: Tensor) -> float:
    """The root of the mean squared error, in the targets' unit. Infinite for a diverged model."""
    error = (predictions - targets).square().mean().sqrt().item()
    return math.inf if math.isnan(error) else error


def _counts_by_class(scores: Tensor, targets: Tensor) -> list[Tensor]:
    """How often each class was rightly answered, was the target, and was the answer."""
    answers = scores.argmax(dim=1)
    counted = (targets[answers == targets], targets, answers)
    return [torch.bincount(labels, minlength=scores.shape[1]).double() for labels in counted]
