"""Images that stay on the device as stored, and are normalised and augmented a batch at a time."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from fedstudy.core.settings import InputSettings
from fedstudy.training.batches import FLIP, INDEX, LEFT, MARGIN, TOP


class Images:
    """Turns stored (example, height, width, channel) arrays into torch's usual float32 batches."""

    def __init__(self, stored: np.ndarray, settings: InputSettings, device: torch.device) -> None:
        self.stored = torch.from_numpy(stored).to(device)
        self.settings = settings
        self.device = device
        _, height, width, channels = stored.shape
        self.shape: tuple[int, ...] = (channels, height, width)
        mean = np.resize(settings.mean, (channels, 1, 1))
        std = np.resize(settings.std, (channels, 1, 1))
        brightest = 255 if stored.dtype == np.uint8 else 1
        self.scale = torch.tensor(1 / (brightest * std), dtype=torch.float32, device=device)
        self.shift = torch.tensor(-mean / std, dtype=torch.float32, device=device)
        self.rows = torch.arange(height, device=device)
        self.columns = torch.arange(width, device=device)

    def plain(self, indices: Tensor) -> Tensor:
        return self._normalised(self.stored.index_select(0, indices).permute(0, 3, 1, 2))

    def augmented(self, draws: Tensor) -> Tensor:
        """Crop after zero-padding the raw image, then flip, for all draws at once."""
        if not (self.settings.crop or self.settings.flip):
            return self.plain(draws[:, INDEX])
        images = self.stored.index_select(0, draws[:, INDEX])
        columns = self.columns.expand(len(draws), -1)
        if self.settings.flip:
            columns = torch.where(draws[:, FLIP, None] == 1, self.columns.flip(0), columns)
        if self.settings.crop:
            images = self._padded_rows(images, draws[:, TOP])
            columns = columns + draws[:, LEFT, None]
        picks = columns[:, None, None, :].expand(-1, *self.shape)
        return self._normalised(images.permute(0, 3, 1, 2).gather(3, picks))

    def _padded_rows(self, images: Tensor, tops: Tensor) -> Tensor:
        """Pad each image all round, and keep the rows of its crop."""
        padded = functional.pad(images, (0, 0, MARGIN, MARGIN, MARGIN, MARGIN))
        count, padded_height = padded.shape[:2]
        first_rows = torch.arange(count, device=self.device) * padded_height + tops
        kept = padded.flatten(0, 1).index_select(0, (first_rows[:, None] + self.rows).flatten())
        return kept.unflatten(0, (count, -1))

    def _normalised(self, images: Tensor) -> Tensor:
        result = torch.empty(images.shape, dtype=torch.float32, device=self.device).copy_(images)
        return result.mul_(self.scale).add_(self.shift)
