"""Rows of numbers, which a model gets as they are stored."""

import numpy as np
import torch
from torch import Tensor

from fedstudy.core.settings import InputSettings
from fedstudy.training.batches import INDEX


class Rows:
    """Gives float32 batches shaped (example, column)."""

    def __init__(self, stored: np.ndarray, settings: InputSettings, device: torch.device) -> None:
        self.stored = torch.from_numpy(stored).to(device)
        self.device = device
        self.shape: tuple[int, ...] = stored.shape[1:]

    def plain(self, indices: Tensor) -> Tensor:
        return self.stored.index_select(0, indices)

    def augmented(self, draws: Tensor) -> Tensor:
        return self.plain(draws[:, INDEX])
