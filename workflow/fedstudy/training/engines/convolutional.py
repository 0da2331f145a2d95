"""The engine that runs convolution, ReLU and pooling as one CPU kernel."""

import torch
from torch import Tensor, nn

from fedstudy.training.batches import Batches
from fedstudy.training.engines.chain import Chain
from fedstudy.training.engines.dense_gradients import as_layers, backpropagate, has_usual_loss
from fedstudy.training.engines.fused import engine as fused
from fedstudy.training.engines.fused.steps import run_kernel
from fedstudy.training.engines.optimizer import FusedStepEngine, optimizer_for
from fedstudy.training.method import JoinedClient


class KernelEngine(FusedStepEngine):
    """Any model gets the kernels within autograd. A `chain` can also do without autograd."""

    name = "fused"

    def __init__(self, chain: Chain | None) -> None:
        self.chain = chain

    def prepare(self, model: nn.Module) -> nn.Module:
        fused.attach(model)
        return model

    def fit(
        self, joined: JoinedClient, model: nn.Module, batches: Batches, *, has_own_loop: bool
    ) -> float | None:
        if not self.chain or has_own_loop or not has_usual_loss(joined):
            return super().fit(joined, model, batches, has_own_loop=has_own_loop)
        optimizer = optimizer_for(joined, model)
        written_out = _WrittenOut(self.chain, model)
        losses = []
        for inputs, targets in batches:
            loss = written_out.set_gradients(inputs, targets)
            if loss is None:
                optimizer.zero_grad()
                loss = joined.client.objective(model, inputs, targets)
                loss.backward()
            losses.append(loss.detach())
            optimizer.step()
        return torch.stack(losses).mean().item()


class _WrittenOut:
    """The way through a chain's blocks and dense layers, and back."""

    def __init__(self, chain: Chain, model: nn.Module) -> None:
        self.chain = chain
        self.weights: list[Tensor] = [model.get_parameter(name) for name in chain.weights]
        layers = as_layers(self.weights)
        self.convolutions = layers[: len(chain.blocks)]
        self.dense = layers[len(chain.blocks) :]

    def set_gradients(self, images: Tensor, targets: Tensor) -> Tensor | None:
        """Returns the loss. None leaves the batch to torch, as when a value is not finite."""
        # The kernels check no bounds, and an augmentation of the user's may return anything.
        if images.shape[1:] != self.chain.input_shape or images.dtype != torch.float32:
            return None
        used = []
        for calls, layer in zip(self.chain.blocks, self.convolutions, strict=True):
            inputs = (images, *layer)
            outcome = run_kernel(calls, inputs)
            if outcome is None:
                return None
            images, kernel = outcome
            used.append((kernel, inputs))

        loss, factors = backpropagate(self.dense, images.flatten(1), targets)
        gradients: list[Tensor | None] = [one for own in factors for one in own.gradients()]
        first_dense_weight, _ = self.dense[0]
        errors = (factors[0].errors @ first_dense_weight).view_as(images)
        while used:
            kernel, inputs = used.pop()
            needs_errors = bool(used)  # those of the images themselves are of no use
            found = kernel.backward(errors, inputs, (needs_errors, True, True))
            if found is None:
                return None
            errors, *own = found  # type: ignore[assignment]
            gradients = own + gradients
        for weight, gradient in zip(self.weights, gradients, strict=True):
            weight.grad = gradient
        return loss
