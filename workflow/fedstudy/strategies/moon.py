"""A contrastive loss that holds each client's features near the global model's."""

from copy import deepcopy

import torch
from torch import Tensor, nn
from torch.nn.functional import cosine_similarity

from fedstudy.core.errors import UserError
from fedstudy.training.batches import Batches
from fedstudy.training.client import Client


class Moon(Client):
    """MOON (Li et al., 2021). A model's features are what its last layer is given.

    Let a be the cosine between the client's features and the global model's, and b that between
    them and its own previous model's, each divided by `temperature`. The client minimises

        loss - mu log(e^a / (e^a + e^b))
    """

    mu: float = 1.0
    temperature: float = 0.5

    def fit(self, model: nn.Module, batches: Batches) -> None:
        self.global_model = deepcopy(model).eval()
        self.previous_model = deepcopy(model).eval()
        self.previous_model.load_state_dict(self.state or model.state_dict())
        self.contrasts: list[Tensor] = []
        super().fit(model, batches)
        self.state = model.state_dict()
        self.metrics["contrast"] = torch.stack(self.contrasts).mean()

    def objective(self, model: nn.Module, inputs: Tensor, targets: Tensor) -> Tensor:
        features, outputs = self.forward(model, inputs)
        if not features.requires_grad:
            raise UserError("MOON needs a model with a trained layer before its last, such as mlp")
        with torch.no_grad():
            near = self.forward(self.global_model, inputs)[0]
            far = self.forward(self.previous_model, inputs)[0]
        cosines = torch.stack([cosine_similarity(features, other) for other in (near, far)])
        contrast = -(cosines / self.temperature).log_softmax(dim=0)[0].mean()
        self.contrasts.append(contrast.detach())
        return self.task_loss(self.scores(outputs), targets) + self.mu * contrast

    def forward(self, model: nn.Module, inputs: Tensor) -> tuple[Tensor, Tensor]:
        """The model's features, and its outputs."""
        given: list[Tensor] = []
        layer = model.get_submodule(self.last_layer)
        with layer.register_forward_pre_hook(lambda _, arguments: given.append(arguments[0])):
            outputs = model(inputs)
        return given[-1].flatten(1), outputs
