"""A reference: one model, trained on all the clients' examples together."""

from torch import nn

from fedstudy.training.batches import Batches
from fedstudy.training.client import Client


class Uninterrupted(Client):
    """Keeps its optimiser's state, so that the rounds add up to one ordinary training run.

    Under `centralized` it is the only client, and holds everyone's training examples.
    """

    def fit(self, model: nn.Module, batches: Batches) -> None:
        optimizer = self.make_optimizer(model)
        if "optimizer" in self.state:  # the moments are restored, and this round's lr is kept
            optimizer.load_state_dict(optimizer.state_dict() | {"state": self.state["optimizer"]})
        for inputs, targets in batches:
            self.step(model, inputs, targets, optimizer)
        self.state["optimizer"] = optimizer.state_dict()["state"]
