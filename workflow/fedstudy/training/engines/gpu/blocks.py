"""Run a stack of clients through a chain, with one kernel for each convolution block."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from triton import cdiv, next_power_of_2

from fedstudy.training.client import Weights
from fedstudy.training.engines.chain import Chain
from fedstudy.training.engines.gpu import block_kernels

MOST_CHANNELS = 64  # a program holds all of a block's channels in its registers
SMALLEST_TILE = 16  # that Triton multiplies
# What one program takes on. Small ones did best on an H200, for the paper's two CNNs.
FORWARD = {"CELLS_TILE": 16, "TAPS_TILE": 16}
WEIGHT_GRADIENTS = {"CELLS_TILE": 4, "TAPS_TILE": 32}
IMAGE_GRADIENTS = {"PIXELS_TILE": 64, "OUTPUTS_TILE": 16, "num_warps": 2, "num_stages": 1}
OUTPUTS_IN_A_WARP = 32  # the sums for more would overflow its registers
CELLS_IN_A_SHARE = 64
MOST_SHARES = 128


@dataclass(frozen=True)
class ChainScores:
    """Does what `stacked_scores` does, for a model that is this chain."""

    chain: Chain

    def suits(self, model: nn.Module) -> bool:
        layers = self._layers(dict(model.named_parameters()))
        widths = [max(weight.shape[:2]) for weight, _ in layers[: len(self.chain.blocks)]]
        return max(widths) <= MOST_CHANNELS

    def __call__(self, model: nn.Module, weights: Weights, inputs: Tensor) -> Tensor:
        layers = self._layers(weights)
        images = inputs
        for (convolution, _), layer in zip(self.chain.blocks, layers, strict=False):
            above, beside = convolution.options["padding"]
            if above or beside:
                images = functional.pad(images, (beside, beside, above, above))
            images = Block.apply(images.contiguous(), *layer)
        # With examples as columns, a weight's gradient comes out in the weight's own layout.
        values = images.flatten(2).mT
        for place, (weight, bias) in enumerate(layers[len(self.chain.blocks) :]):
            values = torch.baddbmm(bias[..., None], weight, values.relu() if place else values)
        return values.mT

    def _layers(self, weights: Weights) -> list[tuple[Tensor, Tensor]]:
        ordered = [weights[name] for name in self.chain.weights]
        return list(zip(ordered[::2], ordered[1::2], strict=True))


class Block(torch.autograd.Function):
    """Each client's convolution without padding, then 2x2 max-pooling and ReLU."""

    @staticmethod
    def forward(context: Any, images: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        clients, examples = images.shape[:2]
        sizes = _sizes(images, weight)
        height, width = sizes["POOLED_HEIGHT"], sizes["POOLED_WIDTH"]
        pooled = images.new_empty(clients, examples, sizes["OUTPUTS"], height, width)
        winners = torch.empty_like(pooled, dtype=torch.int8)
        programs = (cdiv(examples * height * width, FORWARD["CELLS_TILE"]), clients)
        block_kernels.forward[programs](
            images, weight, bias, pooled, winners, examples,
            **sizes, **_holding(sizes["OUTPUTS"]), **FORWARD,
        )  # fmt: skip
        context.save_for_backward(images, weight, winners)
        return pooled

    @staticmethod
    def backward(context: Any, errors: Tensor) -> tuple[Tensor | None, Tensor, Tensor]:
        images, weight, winners = context.saved_tensors
        arrays = (images, weight, errors.contiguous(), winners)
        of_images = _image_gradients(*arrays) if context.needs_input_grad[0] else None
        return of_images, *_weight_gradients(*arrays)


def _weight_gradients(
    images: Tensor, weight: Tensor, errors: Tensor, winners: Tensor
) -> tuple[Tensor, Tensor]:
    """A filter's gradient sums over all cells. Shared out, that sum keeps the whole card busy."""
    clients, examples, outputs, height, width = errors.shape
    count = min(cdiv(examples * height * width, CELLS_IN_A_SHARE), MOST_SHARES)
    lengths = [weight.numel(), clients * outputs]
    shares = weight.new_empty(count, sum(lengths))
    taps_and_bias = weight[0, 0].numel() + 1
    programs = (count, cdiv(taps_and_bias, WEIGHT_GRADIENTS["TAPS_TILE"]), clients)
    block_kernels.weight_gradients[programs](
        images, errors, winners, *shares.split(lengths, dim=1), examples, sum(lengths),
        **_sizes(images, weight), **_holding(outputs), **WEIGHT_GRADIENTS,
    )  # fmt: skip
    of_weight, of_bias = shares.sum(dim=0).split(lengths)
    return of_weight.view_as(weight), of_bias.view(clients, outputs)


def _image_gradients(images: Tensor, weight: Tensor, errors: Tensor, winners: Tensor) -> Tensor:
    clients, examples, channels, height, width = images.shape
    gradients = torch.empty_like(images)
    programs = (cdiv(examples * height * width, IMAGE_GRADIENTS["PIXELS_TILE"]), clients)
    block_kernels.image_gradients[programs](
        weight, errors, winners, gradients, examples,
        **_sizes(images, weight), CHANNELS_TILE=_tile(channels), **IMAGE_GRADIENTS,
    )  # fmt: skip
    return gradients


def _sizes(images: Tensor, weight: Tensor) -> dict[str, int]:
    """What a kernel is compiled for."""
    _, _, channels, height, width = images.shape
    _, outputs, _, size, _ = weight.shape
    return {
        "CHANNELS": channels,
        "HEIGHT": height,
        "WIDTH": width,
        "SIZE": size,
        "OUTPUTS": outputs,
        "POOLED_HEIGHT": (height - size + 1) // 2,
        "POOLED_WIDTH": (width - size + 1) // 2,
    }


def _holding(outputs: int) -> dict[str, int]:
    """For a program that holds the sums of all a block's outputs."""
    return {"OUTPUTS_TILE": _tile(outputs), "num_warps": cdiv(_tile(outputs), OUTPUTS_IN_A_WARP)}


def _tile(channels: int) -> int:
    return max(SMALLEST_TILE, next_power_of_2(channels))
