"""A shared body under a head of each client's own, trained in turn."""

from torch import nn

from fedstudy.training.batches import Batches
from fedstudy.training.client import Client


class FedRep(Client):
    """FedRep (Collins et al., 2021). The head is the `personal` weights, and the body is the rest.

    In a round, a client trains its head alone for `head_epochs`, and then the body alone for the
    study's epochs or steps. Before it is tested, it trains its head on the final body.
    """

    head_epochs: int = 10
    personal = ("last-layer",)

    def fit(self, model: nn.Module, batches: Batches) -> None:
        self.personalize(model, batches)
        head = [weight for name, weight in model.named_parameters() if name not in self.start]
        self.fit_without(head, model, batches)

    def personalize(self, model: nn.Module, batches: Batches) -> nn.Module:
        body = [weight for name, weight in model.named_parameters() if name in self.start]
        self.fit_without(body, model, batches.with_epochs(self.head_epochs))
        return model

    def fit_without(self, fixed: list[nn.Parameter], model: nn.Module, batches: Batches) -> None:
        fixed = [weight for weight in fixed if weight.requires_grad]  # others stay frozen after
        for weight in fixed:
            weight.requires_grad = False
        super().fit(model, batches)
        for weight in fixed:
            weight.requires_grad = True
