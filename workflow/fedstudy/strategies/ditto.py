"""A model of each client's own, held near the global one."""

from copy import deepcopy

from torch import nn

from fedstudy.training.batches import Batches
from fedstudy.training.client import Client


class Ditto(Client):
    """Ditto (Li et al., 2021). The global model w is trained as usual. On the same batches, a
    client also trains a model v of its own, which is the one that it is tested with, to minimise

        loss + (pull / 2) ||v - w||^2

    `pull` is the paper's lambda. A client's v starts as the first global model that it receives.
    """

    pull: float = 0.1

    def fit(self, model: nn.Module, batches: Batches) -> None:
        own = self.personalize(deepcopy(model), batches)
        super().fit(model, batches)

        weights = dict(own.named_parameters())
        optimizer = self.make_optimizer(own)
        for inputs, targets in batches:
            optimizer.zero_grad()
            distance = sum((weights[name] - w).square().sum() for name, w in self.start.items())
            (self.objective(own, inputs, targets) + self.pull / 2 * distance).backward()
            optimizer.step()
        self.state = own.state_dict()

    def personalize(self, model: nn.Module, batches: Batches) -> nn.Module:
        if self.state:
            model.load_state_dict(self.state)
        return model
