"""Four published methods, written as plug-in clients. docs/plugins.md explains the hooks."""

from copy import deepcopy

import torch
from torch import Tensor, nn
from torch.nn.functional import cosine_similarity, cross_entropy

from fedstudy.training.batches import Batches
from fedstudy.training.client import Client


class FedLC(Client):
    """Shifts each class's score by how rare that class is on this client (Zhang et al., 2022)."""

    tau: float = 1.0

    def objective(self, model: nn.Module, inputs: Tensor, targets: Tensor) -> Tensor:
        counts = self.label_counts.clamp(min=1e-8)  # a client may lack a class altogether
        return cross_entropy(model(inputs) - self.tau * counts**-0.25, targets)


class FedSAM(Client):
    """Steps with the gradient at the worst point within a radius of rho (Qu et al., 2022)."""

    rho: float = 0.05

    def step(
        self, model: nn.Module, inputs: Tensor, targets: Tensor, optimizer: torch.optim.Optimizer
    ) -> None:
        optimizer.zero_grad()
        self.objective(model, inputs, targets).backward()
        weights = [weight for weight in model.parameters() if weight.grad is not None]
        norm = torch.cat([weight.grad.flatten() for weight in weights]).norm()
        shifts = [self.rho * weight.grad / (norm + 1e-12) for weight in weights]
        for weight, shift in zip(weights, shifts, strict=True):
            weight.data += shift
        optimizer.zero_grad()
        self.objective(model, inputs, targets).backward()
        for weight, shift in zip(weights, shifts, strict=True):
            weight.data -= shift
        optimizer.step()


class Moon(Client):
    """Pulls features to the global model's, and from the last local one's (Li et al., 2021)."""

    mu: float = 1.0
    temperature: float = 0.5

    def fit(self, model: nn.Module, batches: Batches) -> None:
        self.global_model = deepcopy(model).eval()
        self.previous_model = deepcopy(model).eval()
        if self.state:
            self.previous_model.load_state_dict(self.state)
        super().fit(model, batches)
        self.state = model.state_dict()

    def objective(self, model: nn.Module, inputs: Tensor, targets: Tensor) -> Tensor:
        features = model[:-1](inputs)  # the last layer of an nn.Sequential is its classifier
        with torch.no_grad():
            others = [other[:-1](inputs) for other in (self.global_model, self.previous_model)]
        similarities = torch.stack([cosine_similarity(features, other) for other in others], dim=1)
        contrast = cross_entropy(similarities / self.temperature, torch.zeros_like(targets))
        self.metrics["contrast"] = contrast  # the last batch's
        return cross_entropy(model[-1](features), targets) + self.mu * contrast


class Ditto(Client):
    """Also trains a model of its own, which is held near the global one (Li et al., 2021)."""

    pull: float = 0.1

    def fit(self, model: nn.Module, batches: Batches) -> None:
        own = self.personalize(deepcopy(model), batches)
        optimizer = self.make_optimizer(own)
        for inputs, targets in batches:
            optimizer.zero_grad()
            weights = dict(own.named_parameters())
            distance = sum((weights[name] - w).square().sum() for name, w in self.start.items())
            (self.objective(own, inputs, targets) + self.pull / 2 * distance).backward()
            optimizer.step()
        self.state = own.state_dict()
        super().fit(model, batches)

    def personalize(self, model: nn.Module, batches: Batches) -> nn.Module:
        if self.state:
            model.load_state_dict(self.state)
        return model
