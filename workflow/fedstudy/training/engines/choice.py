"""Choose the fastest engine that is shown to compute what plain torch does."""

import importlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import ModuleType

import torch
from torch import Tensor, nn

from fedstudy.training.engines.chain import read_chain
from fedstudy.training.engines.convolutional import KernelEngine
from fedstudy.training.engines.fused import engine as fused
from fedstudy.training.engines.optimizer import FusedStepEngine
from fedstudy.training.engines.perceptron import PerceptronEngine
from fedstudy.training.engines.plain import Engine

# Imported by name, so that it stays out of every key. A run on a GPU records its digest instead.
GPU_MODULE = "fedstudy.training.engines.gpu.engine"


def choose_engine(
    wanted: str, build: Callable[[], nn.Module], inputs: Tensor, targets: Tensor
) -> Engine:
    """`build` makes scratch models, which are tried on one batch of real examples."""
    if wanted == "plain":
        return Engine()
    if wanted == "uncompiled":
        return FusedStepEngine()
    if inputs.device.type != "cpu":
        return _gpu().choose_engine(build, inputs, targets)
    model = build()
    chain = read_chain(model, inputs)
    if chain and not chain.blocks:
        return PerceptronEngine(model, chain.weights)
    return KernelEngine(chain) if fused.suits(build, inputs, targets) else FusedStepEngine()


@contextmanager
def repeatable_arithmetic(device: torch.device, wanted: str) -> Iterator[None]:
    """Set torch up so that a run gives the same numbers each time, however busy the machine is."""
    torch.set_num_threads(1)
    if device.type != "cpu":
        _gpu().make_repeatable()
    # Adam's moments for dead units decay into denormal numbers, which a CPU is slow to handle.
    torch.set_flush_denormal(wanted != "plain")
    try:
        yield
    finally:
        torch.set_flush_denormal(False)


def _gpu() -> ModuleType:
    return importlib.import_module(GPU_MODULE)
