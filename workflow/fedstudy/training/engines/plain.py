"""Plain torch, which defines what every other engine must compute."""

import torch
from torch import nn

from fedstudy.training.batches import Batches
from fedstudy.training.client import Weights
from fedstudy.training.method import JoinedClient
from fedstudy.training.model import SharedModel

Fitted = tuple[Weights, float]  # a client's trained weights, and its training loss


class Engine:
    """Trains one client after another, with the model as it is and torch.optim's own classes."""

    name = "plain"  # goes into the run's record
    can_fit_together = False
    warm_up_seconds = 0.0  # spent within rounds on work that is done only once

    def prepare(self, model: nn.Module) -> nn.Module:
        """Called with every newly built model."""
        return model

    def warm_up(self, *, has_own_loop: bool) -> None:
        """torch's first optimiser spends a second on imports, which no round should be charged."""
        torch.optim.SGD([torch.zeros(1, requires_grad=True)])

    def fit(
        self, joined: JoinedClient, model: nn.Module, batches: Batches, *, has_own_loop: bool
    ) -> float | None:
        """Train `model`. An engine that does without the client's `objective` returns the loss."""
        with joined.correcting_optimizers_of(model):
            joined.fit(model, batches)
        return None

    def fit_together(
        self, model: SharedModel, clients: list[JoinedClient], batches: list[Batches]
    ) -> list[Fitted]:
        """Train clients that start from the same weights at once, or return nothing."""
        return []
