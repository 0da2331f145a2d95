"""Run a model over examples that it does not learn from."""

import math

import numpy as np
import torch
from torch import Tensor, nn

from fedstudy.training.batches import Examples
from fedstudy.training.tasks import Task

# Examples in one pass. These are constants, so that results never depend on free memory.
CPU_CHUNK = 128
GPU_VALUES = 2048 * 3 * 32 * 32


@torch.no_grad()
def predict(
    model: nn.Module, task: Task, examples: Examples, indices: np.ndarray, *, condense: bool = False
) -> tuple[Tensor, Tensor]:
    """The model's scores for these examples, and their targets, both on the CPU.

    With `condense`, only what the task needs for measuring is kept of the scores.
    """
    model.eval()
    inputs = examples.inputs
    on_cpu = inputs.device.type == "cpu"
    chunk = CPU_CHUNK if on_cpu else max(1, GPU_VALUES // math.prod(inputs.shape))
    chosen = torch.from_numpy(indices).to(inputs.device)
    kept = []
    for part in chosen.split(chunk):
        scores = task.scores(model(inputs.plain(part)))
        kept.append(task.condensed(scores, examples.targets[part]) if condense else scores)
    return torch.cat(kept).cpu(), examples.targets[chosen].cpu()
