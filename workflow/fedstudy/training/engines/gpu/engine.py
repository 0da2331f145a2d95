"""The engines for a GPU, and what makes a GPU's arithmetic repeatable."""

import os
from collections.abc import Callable
from warnings import warn

import torch
from torch import Tensor, nn

from fedstudy.training.engines.chain import read_chain
from fedstudy.training.engines.gpu.memory import is_out_of_memory
from fedstudy.training.engines.gpu.stacked import Scores, StackedEngine, stacked_scores
from fedstudy.training.engines.optimizer import FusedStepEngine
from fedstudy.training.engines.plain import Engine
from fedstudy.training.hidden_state import python_state


def make_repeatable() -> None:
    """Deterministic algorithms in float32, as on a CPU."""
    os.environ["CUBLAS_WORKSPACE_CONFIG"] = ":4096:8"
    os.environ["TRITON_DEFAULT_FP_FUSION"] = "1"  # its default depends on its version
    # The same as use_deterministic_algorithms, which spends a second on importing the compiler.
    torch._C._set_deterministic_algorithms(True, warn_only=True)
    torch.utils.deterministic.fill_uninitialized_memory = False  # type: ignore[attr-defined]
    torch.backends.cudnn.deterministic = True
    torch.backends.cudnn.allow_tf32 = False
    torch.backends.cuda.matmul.allow_tf32 = False


def choose_engine(build: Callable[[], nn.Module], inputs: Tensor, targets: Tensor) -> Engine:
    if inputs.is_cuda and (scores := fused_scores(build, inputs)):
        return StackedEngine(scores)
    return StackedEngine() if can_stack(build, inputs) else FusedStepEngine()


def fused_scores(build: Callable[[], nn.Module], inputs: Tensor) -> Scores | None:
    """Triton's kernels, for a chain with convolution blocks on which they match plain torch."""
    chain = read_chain(build().cpu(), inputs.cpu())
    if not (chain and chain.blocks) or len(inputs) < 2:
        return None
    model = build().train()
    try:
        from fedstudy.training.engines.gpu.blocks import ChainScores  # not every torch has Triton

        scores = ChainScores(chain)
        return scores if scores.suits(model) and _stack_agrees(model, inputs, 2, scores) else None
    except Exception as error:  # Triton needs a C compiler, and a card that it knows
        if is_out_of_memory(error):
            raise
        warn(f"training without fused kernels, as Triton failed: {error}", stacklevel=2)
        return None


def can_stack(build: Callable[[], nn.Module], inputs: Tensor) -> bool:
    """Whether the model is a pure function of its trainable parameters and of each single example.

    Stacking swaps the parameters for others and pads short batches, and a CUDA graph does not run
    Python again. So hooks, buffers, randomness, counters and mixing of examples all rule it out.
    """
    model = build().train()
    if len(inputs) < 2 or list(model.buffers()) or _has_hooks(model):
        return False
    if not all(weight.requires_grad for weight in model.parameters()):
        return False
    before = python_state(model)
    try:
        agrees = all(_stack_agrees(model, inputs, clients, stacked_scores) for clients in (1, 2))
    except Exception as error:
        if is_out_of_memory(error):
            raise
        return False
    return agrees and python_state(model) == before


def _stack_agrees(model: nn.Module, inputs: Tensor, clients: int, scores: Scores) -> bool:
    """Compare scores and gradients on half the batch. In the stack, the other half is padding."""
    half = len(inputs) // 2
    parameters = dict(model.named_parameters())
    expected = model(inputs[:half].clone())
    expected_gradients = torch.autograd.grad(expected.sin().sum(), list(parameters.values()))
    stack = {name: torch.stack([weight] * clients) for name, weight in parameters.items()}
    found = scores(model, stack, torch.stack([inputs] * clients))[-1, :half]
    gradients = torch.autograd.grad(found.sin().sum(), list(parameters.values()))
    pairs = zip([found, *gradients], [expected, *expected_gradients], strict=True)
    return all(torch.allclose(ours, plain, rtol=1e-3, atol=1e-4) for ours, plain in pairs)


def _has_hooks(model: nn.Module) -> bool:
    on_layers = (
        hooks
        for layer in model.modules()
        for name, hooks in vars(layer).items()
        if name.endswith(("forward_hooks", "backward_hooks", "_pre_hooks")) and "state" not in name
    )
    on_weights = (w._backward_hooks or w._post_accumulate_grad_hooks for w in model.parameters())
    return any(on_layers) or any(on_weights)
