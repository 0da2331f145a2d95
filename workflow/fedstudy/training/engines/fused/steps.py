"""Torch calls whose results are computed late, or never if a kernel does their work.

A block is a convolution, perhaps a batch norm, and then ReLU and pooling. Each call in it is a
step, which at once gives the model a placeholder: an ordinary tensor with the right shape and
place in the autograd graph, but no values. After the last step a kernel computes the block's
output. If the model wants any other value, torch replays the steps and fills the placeholders,
and the gradient then passes through each of them as usual.
"""

import math
import weakref
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache, lru_cache
from typing import Any, Protocol

import torch
from torch import Tensor

from fedstudy.training.engines.fused import context
from fedstudy.training.engines.fused.calls import Call, normalise, pool

Gradients = tuple[Tensor | None, ...]


class Kernel(Protocol):
    """What a block's kernel keeps for the backward pass."""

    def backward(
        self, gradient: Tensor, inputs: tuple[Any, ...], needed: tuple[bool, ...]
    ) -> Gradients | None:
        """A gradient for each of the block's inputs, or None to leave the work to torch."""


def run_kernel(calls: tuple[Call, ...], inputs: tuple[Any, ...]) -> tuple[Tensor, Kernel] | None:
    """The block's output and its way back, or None to leave the block to torch."""
    return _blocks().run(calls, inputs)


@cache
def _blocks() -> Any:
    """Imported late, because Numba is slow to load and many models never need it."""
    from fedstudy.training.engines.fused import blocks

    return blocks


class Step:
    """One call in a block. It refers only to earlier steps, so the graph holds no cycle."""

    def __init__(self, call: Call, previous: "Step | None", images: Tensor) -> None:
        self.call = call
        self.previous = previous
        self.with_gradient = torch.is_grad_enabled()
        self.shape = call.output_shape(images.shape)
        earlier_calls = previous.calls if previous else ()
        self.calls: tuple[Call, ...] = (*earlier_calls, call)
        earlier_inputs = previous.block_inputs if previous else (images,)
        self.block_inputs: tuple[Any, ...] = (*earlier_inputs, *call.parameters)
        self.kernel: Kernel | None = None
        self._placeholder: weakref.ref[Tensor] | None = None
        # Set by a replay, whose own small graph leads from these inputs to this result.
        self._inputs: list[Any] = []
        self._result: Tensor | None = None

    @property
    def placeholder(self) -> Tensor | None:
        """The tensor that waits for this step's values, if the model still holds it."""
        return self._placeholder() if self._placeholder else None

    def placeholders(self) -> list[Tensor]:
        """Those of this step and of the steps before it."""
        earlier = self.previous.placeholders() if self.previous else []
        own = self.placeholder
        return earlier if own is None else [*earlier, own]

    def accepts(self, call: Call) -> bool:
        """Whether `call` can be the next in this block."""
        if call.function is normalise:
            return self.previous is None
        return all(call.function is not earlier.function for earlier in self.calls)

    def ends_block(self) -> bool:
        return {call.function for call in self.calls[-2:]} == {torch.relu, pool}

    def start(self, images: Tensor) -> Tensor:
        """The placeholder for the result of this step on `images`."""
        if self.with_gradient:
            shortcut = self.block_inputs if self.kernel and self.previous else ()
            placeholder = _apply_node(self, images, *self.call.parameters, *shortcut)
        else:
            placeholder = images if self.call.in_place else _without_values(self.shape)
        if self.call.in_place and self.previous:
            self.previous._placeholder = None
        if not self.kernel:
            self._placeholder = weakref.ref(placeholder)
        return placeholder

    def finish(self, images: Tensor, values: Tensor, kernel: Kernel) -> Tensor:
        """The result of a block's last step, whose `values` a kernel has computed."""
        self.kernel = kernel
        self.shape = values.shape
        output = self.start(images)
        output.data = values
        return output

    def replay(self) -> None:
        """Have torch compute the block up to here, as it would have when the calls were made."""
        if self._result is None:
            with _as_recorded(self.with_gradient):
                self._compute()

    def _compute(self) -> Tensor:
        images = self.previous._compute() if self.previous else self.block_inputs[0]
        # Detached, so that a gradient taken inside the small graph does not run the tensors' hooks.
        self._inputs = [
            None if tensor is None else tensor.detach().requires_grad_(tensor.requires_grad)
            for tensor in (images, *self.call.parameters)
        ]
        self._result = self.call.function(*self._inputs, **self.call.options)
        self.call.make_repeatable()
        placeholder = self.placeholder
        if placeholder is not None:
            placeholder.data = self._result
            self._placeholder = None
        return self._result

    def _rebuild(self) -> tuple[list[Any], Tensor]:
        """Inputs and a result that lead back to the model's tensors, for a second derivative."""
        images = self.previous._rebuild()[1] if self.previous else self.block_inputs[0]
        inputs = [
            None if tensor is None else tensor.view_as(tensor)  # a view has no hooks
            for tensor in (images, *self.call.parameters)
        ]
        return inputs, self.call.function(*inputs, **self.call.options)

    def backward(self, gradient: Tensor, saved: tuple[Any, ...], needed: Any) -> Gradients:
        """A gradient for each tensor that `start` gave to the node."""
        if not self.block_inputs:
            raise RuntimeError("Trying to backward through the graph a second time")
        if self.kernel and self._result is None and context.suits_backward(gradient):
            skipped = len(needed) - len(saved)  # the block's inputs come last
            shortcut = self.kernel.backward(gradient, saved, needed[skipped:])
            if shortcut is not None:
                pairs = zip((*[None] * skipped, *shortcut), needed, strict=True)
                return tuple(tensor if need else None for tensor, need in pairs)
        differentiable = torch.is_grad_enabled()
        if differentiable:
            with _as_recorded(with_gradient=True):
                inputs, result = self._rebuild()
        else:
            self.replay()
            assert self._result is not None
            inputs = self._inputs
            result = self._result
        # A weight may have been frozen since the forward pass.
        wanted = [n for n, tensor in enumerate(inputs) if needed[n] and tensor.requires_grad]
        if not wanted:
            return (None,) * len(needed)
        found = torch.autograd.grad(
            result,
            [inputs[n] for n in wanted],
            gradient,
            retain_graph=differentiable or context.keeps_graph(),
            create_graph=differentiable,
        )
        by_position = dict(zip(wanted, found, strict=True))
        return tuple(by_position.get(n) for n in range(len(needed)))

    def release(self) -> None:
        """Free the tensors, as torch does after a backward pass even if the loss is kept."""
        self.kernel = None
        self.block_inputs = ()
        self._inputs = []
        self._result = None


class _Node(torch.autograd.Function):
    """A step in the autograd graph.

    A block's last node also has the block's inputs, so that the kernel can send their gradients
    straight there. The earlier nodes then get no gradient.
    """

    @staticmethod
    def forward(node: Any, step: Step, images: Tensor, *_: Tensor | None) -> Tensor:
        node.step = step
        node.set_materialize_grads(False)
        if step.kernel:
            node.save_for_backward(*step.block_inputs)
        if step.call.in_place:
            node.mark_dirty(images)
            return images
        return _without_values(step.shape)

    @staticmethod
    def backward(node: Any, gradient: Tensor | None) -> Gradients:
        needed = node.needs_input_grad
        if gradient is None:
            gradients = (None,) * (len(needed) - 1)
        else:
            gradients = node.step.backward(gradient, node.saved_tensors, needed[1:])
        if not context.keeps_graph():
            node.step.release()
        return None, *gradients


_apply_node = context.direct_apply(_Node)


def _without_values(shape: tuple[int, ...]) -> Tensor:
    """NaN throughout, so that reading it too early could never pass for a result."""
    return _one_nan_seen_as(shape).data


@lru_cache(maxsize=1024)
def _one_nan_seen_as(shape: tuple[int, ...]) -> Tensor:
    return torch.tensor(math.nan, dtype=torch.float32).expand(shape)


@contextmanager
def _as_recorded(with_gradient: bool) -> Iterator[None]:
    with ExitStack() as stack:
        for undo in context.ways_back_to_ordinary():
            stack.enter_context(undo())
        with torch.set_grad_enabled(with_gradient):
            yield
