"""Watch a model's torch calls, and put off those that may turn out to be a block."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

from fedstudy.training.engines.fused import calls, context
from fedstudy.training.engines.fused.steps import Step, run_kernel

# A placeholder answers these rightly without its values.
_QUESTIONS = {Tensor.dim, Tensor.size, Tensor.numel, Tensor.__len__} | {
    getattr(Tensor, name).__get__ for name in ("shape", "ndim", "dtype", "device", "requires_grad")
}
# These write to no tensor, unless given `inplace` or `out`. A model that names the values inside
# a block keeps them until it returns, and these common calls need not have them computed.
_READ_ONLY = {
    functional.dropout,
    functional.dropout2d,
    functional.linear,
    functional.log_softmax,
    functional.max_pool2d,
    functional.relu,
    torch.conv2d,
    torch.flatten,
    torch.relu,
    Tensor.flatten,
    Tensor.relu,
    Tensor.reshape,
    Tensor.view,
}


class Watcher(TorchFunctionMode):
    """Active during one call of a model. Any call that it does not know fills all placeholders."""

    def __init__(self) -> None:
        super().__init__()
        self.kernels_run = 0
        self._unfinished: Step | None = None  # the latest step of a block that has no end yet
        self._finished: list[Step] = []  # last steps of blocks whose placeholders may still be held

    def __enter__(self) -> "Watcher":
        self._tripwire = _Tripwire(self)
        context.push_dispatch_mode(self._tripwire)
        return super().__enter__()

    def __exit__(self, *error: Any) -> None:
        super().__exit__(*error)
        context.pop_dispatch_mode(self._tripwire)
        del self._tripwire
        self.settle()

    def __torch_function__(self, function: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if function in _QUESTIONS:
            return function(*args, **kwargs)
        # The tripwire is slow, and is not needed for a call that has been seen here.
        lifted = context.pop_dispatch_mode(self._tripwire)
        try:
            return self._handle(function, args, kwargs)
        finally:
            if lifted:
                context.push_dispatch_mode(self._tripwire)

    def settle(self) -> None:
        """Give its values to every placeholder that the model holds."""
        steps = [step for step in self._finished if step.placeholders()]
        if self._unfinished:
            steps.append(self._unfinished)  # held or not, since batch norm updates its statistics
        self._finished = []
        self._unfinished = None
        for step in steps:
            step.replay()

    def _handle(self, function: Any, args: Any, kwargs: Any) -> Any:
        if self._unfinished:
            result = self._continue_block(self._unfinished, function, args, kwargs)
            if result is not None:
                return result
            if not _counts_batches(function, args):
                self.settle()
        elif self._finished:
            self._finished = [step for step in self._finished if step.placeholders()]
            if self._finished and not self._is_harmless(function, args, kwargs):
                self.settle()
        if function is torch.conv2d and context.is_ordinary():
            call = calls.read(function, args, kwargs)
            if call:
                self._unfinished = Step(call, None, args[0])
                return self._unfinished.start(args[0])
        return function(*args, **kwargs)

    def _continue_block(self, latest: Step, function: Any, args: Any, kwargs: Any) -> Tensor | None:
        images = latest.placeholder
        if images is None or not args or args[0] is not images:
            return None
        call = calls.read(function, args, kwargs)
        if call is None or not latest.accepts(call):
            return None
        if torch.is_grad_enabled() != latest.with_gradient or not context.is_ordinary():
            return None
        step = Step(call, latest, images)
        if not step.ends_block():
            self._unfinished = step
            return step.start(images)
        outcome = run_kernel(step.calls, step.block_inputs)
        if outcome is None:
            return None
        output = step.finish(images, *outcome)
        self._unfinished = None
        self._finished.append(step)
        self.kernels_run += 1
        return output

    def _is_harmless(self, function: Any, args: Any, kwargs: Any) -> bool:
        """Whether the call neither reads a placeholder nor changes what it would be made from."""
        if function not in _READ_ONLY or kwargs.get("inplace") or "out" in kwargs:
            return False
        waiting = {id(tensor) for step in self._finished for tensor in step.placeholders()}
        given = {id(value) for value in (*args, *kwargs.values())}
        same_mode = all(step.with_gradient == torch.is_grad_enabled() for step in self._finished)
        return same_mode and waiting.isdisjoint(given) and context.is_ordinary()


def _counts_batches(function: Any, args: Any) -> bool:
    """nn.BatchNorm2d adds one to an integer before it normalises."""
    return function is Tensor.add_ and args[0].dtype is torch.int64 and type(args[-1]) is int


class _Tripwire(TorchDispatchMode):
    """Catches calls from TorchScript and C++, which a TorchFunctionMode does not see."""

    def __init__(self, watcher: Watcher) -> None:
        super().__init__()
        self._watcher = watcher

    def __torch_dispatch__(self, function: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        self._watcher.settle()
        return function(*args, **(kwargs or {}))
