"""The flat NumPy arrays that kernels take."""

import numpy as np
import torch
from torch import Tensor


def flat(tensor: Tensor) -> np.ndarray:
    """A view if the tensor is contiguous, and otherwise a copy."""
    return (tensor.detach() if tensor.requires_grad else tensor).numpy().ravel()


def aligned(length: int) -> np.ndarray:
    """Empty float32 values that start on a cache line, which NumPy's own do not."""
    return torch.empty(length, dtype=torch.float32).numpy()
