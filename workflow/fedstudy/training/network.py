"""A model on its device, in the fastest form that is shown to compute the same function."""

import math
from collections.abc import Callable
from copy import deepcopy

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from fedstudy.core.errors import UserError
from fedstudy.training.batches import Images
from fedstudy.training.client import Weights

GPU_PIXELS = 2048 * 3 * 32 * 32  # in one pass; a constant, so that results never depend on load
CPU_CHUNK = 128  # images, which stay in its cache
ModelFactory = Callable[[tuple[int, int, int], int], nn.Module]


def build_model(
    factory: ModelFactory, shape: tuple[int, int, int], classes: int, seed: int
) -> nn.Module:
    """Initialised on the CPU, so that a seed gives one model on every device."""
    torch.manual_seed(seed)
    model = factory(shape, classes)
    if not isinstance(model, nn.Module):
        raise UserError(f"the model function returned {type(model).__name__}, not an nn.Module")
    with torch.no_grad():  # also gives lazy layers their parameters
        scores = model.eval()(torch.zeros(2, *shape))
    if not isinstance(scores, Tensor) or scores.shape != (2, classes):
        found = tuple(scores.shape) if isinstance(scores, Tensor) else type(scores).__name__
        raise UserError(f"the model must return scores shaped (batch, {classes}), not {found}")
    return model


class Network:
    """`parameters` are what is trained; `buffers` are the rest of the state, frozen weights too."""

    def __init__(self, model: nn.Module, images: Images, *, fused: bool) -> None:
        """`fused` asks for the CPU kernels, which lockstep cannot use."""
        self.model, self.layout = model.to(images.device), torch.contiguous_format
        self._speed_up(torch.randn(4, *images.shape).to(images.device), fused)
        self.parameters: Weights = {
            n: p for n, p in self.model.named_parameters() if p.requires_grad
        }
        state = self.model.state_dict(keep_vars=True)
        self.buffers = {
            name: tensor
            for name, tensor in [*self.model.named_parameters(), *self.model.named_buffers()]
            if name in state and name not in self.parameters
        }
        batch_norm = nn.modules.batchnorm._BatchNorm
        self.has_batch_norm = any(isinstance(layer, batch_norm) for layer in model.modules())

    def _speed_up(self, probe: Tensor, fused: bool) -> None:
        with torch.no_grad():
            expected = self.model.eval()(probe)
        try:
            faster = deepcopy(self.model)
            faster.to(memory_format=torch.channels_last)
            if fused:
                from fedstudy.training.engines.fused.fusion import (
                    fuse,  # Numba, which a GPU can do without
                )

                fuse(faster)
            scores = faster(probe.clone(memory_format=torch.channels_last))
            scores.sum().backward()  # compiles the kernels, outside any timed round
        except torch.OutOfMemoryError:  # results must not depend on how crowded a card is
            raise
        except Exception as error:  # view() on channels-last, or a look inside a fused layer
            print(f"the model keeps its plain layers and layout: {error!r:.200}", flush=True)
            return
        if torch.allclose(scores, expected, rtol=1e-3, atol=1e-4):
            self.model, self.layout = faster, torch.channels_last

    def __call__(self, images: Tensor) -> Tensor:
        if self.layout == torch.contiguous_format:
            # Not contiguous(), which leaves one channel's strides looking channels-last.
            images = images.clone(memory_format=self.layout)
        return self.model(images)

    @torch.no_grad()
    def load(self, weights: Weights) -> None:
        own = self.parameters | self.buffers
        for name, tensor in weights.items():
            own[name].copy_(tensor)

    @torch.no_grad()
    def evaluate(
        self, images: Images, indices: np.ndarray, labels: np.ndarray
    ) -> tuple[float, np.ndarray]:
        """The mean loss over the examples, and the class predicted for each."""
        self.model.eval()
        chunk = (
            max(1, GPU_PIXELS // math.prod(images.shape)) if images.stored.is_cuda else CPU_CHUNK
        )
        chunks = torch.from_numpy(indices).to(images.device).split(chunk)
        scores = torch.cat([self(images.plain(part)) for part in chunks]).cpu()
        loss = functional.cross_entropy(scores.double(), torch.from_numpy(labels[indices]))
        return loss.item(), scores.argmax(dim=1).numpy()


def copied(weights: Weights) -> Weights:
    return {name: tensor.detach().clone() for name, tensor in weights.items()}
