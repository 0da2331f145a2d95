"""Clients that look for flat minima."""

import torch
from torch import Tensor, nn

from fedstudy.training.client import Client


class FedSAM(Client):
    """FedSAM (Qu et al., 2022). Where a batch's gradient at w is g, the client steps from w with

        that batch's gradient at w + rho g / ||g||

    which is about the worst point within a radius of `rho`.
    """

    rho: float = 0.05

    def step(
        self, model: nn.Module, inputs: Tensor, targets: Tensor, optimizer: torch.optim.Optimizer
    ) -> None:
        optimizer.zero_grad()
        self.objective(model, inputs, targets).backward()
        gradients = {
            weight: weight.grad for weight in model.parameters() if weight.grad is not None
        }
        originals = {weight: weight.detach().clone() for weight in gradients}
        norm = nn.utils.get_total_norm(gradients.values())
        for weight, gradient in gradients.items():
            weight.data += self.rho / (norm + 1e-12) * gradient

        optimizer.zero_grad()
        self.objective(model, inputs, targets).backward()
        for weight, original in originals.items():
            weight.data.copy_(original)
        optimizer.step()
