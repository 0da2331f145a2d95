"""A reference: every client trains alone."""

from copy import deepcopy

from torch import nn

from fedstudy.strategies.centralized import Uninterrupted
from fedstudy.training.batches import Batches


class Alone(Uninterrupted):
    """Trains a model of its own from the initial weights, and gives the server nothing of it."""

    def fit(self, model: nn.Module, batches: Batches) -> None:
        received = deepcopy(model.state_dict())
        super().fit(self.personalize(model, batches), batches)
        self.state["model"] = deepcopy(model.state_dict())
        model.load_state_dict(received)

    def personalize(self, model: nn.Module, batches: Batches) -> nn.Module:
        if "model" in self.state:
            model.load_state_dict(self.state["model"])
        return model
