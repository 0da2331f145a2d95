"""Images resident on the device, and the order and augmentation in which a client sees them."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from fedstudy.core.settings import InputSettings

MARGIN = 4
# A draw is one example as one batch sees it: a row of integers with these columns.
INDEX, LABEL, TOP, LEFT, FLIP = range(5)


def draw_epochs(
    examples: np.ndarray, labels: np.ndarray, epochs: int, rng: np.random.Generator
) -> np.ndarray:
    """(epoch, example, column). Drawn on the host, so every device trains on the same batches."""
    draws = np.empty((epochs, len(examples), 5), np.int64)
    for epoch in draws:
        order = rng.permutation(len(examples))
        epoch[:, INDEX], epoch[:, LABEL] = examples[order], labels[order]
        epoch[:, [TOP, LEFT]] = rng.integers(2 * MARGIN + 1, size=(len(examples), 2))
        epoch[:, FLIP] = rng.integers(2, size=len(examples))
    return draws


def split_batches(draws: np.ndarray, batch_size: int, *, avoid_single: bool) -> list[np.ndarray]:
    """With `avoid_single`, a lone last example joins the batch before it."""
    cuts = range(batch_size, draws.shape[1] - avoid_single, batch_size)
    return [batch for epoch in draws for batch in np.split(epoch, cuts)]


class Images:
    """Turns stored images into a model's input: normalised, and channels-last in memory."""

    def __init__(self, stored: np.ndarray, settings: InputSettings, device: torch.device) -> None:
        self.stored, self.settings, self.device = (
            torch.from_numpy(stored).to(device),
            settings,
            device,
        )
        _, height, width, channels = stored.shape
        self.shape = channels, height, width
        mean, std = (
            np.resize(values, width * channels) for values in (settings.mean, settings.std)
        )
        brightest = 255 if stored.dtype == np.uint8 else 1
        self.scale = torch.tensor(1 / (brightest * std), dtype=torch.float32, device=device)
        self.shift = torch.tensor(-mean / std, dtype=torch.float32, device=device)
        self.rows, self.columns, self.channels = (
            torch.arange(length, device=device) for length in (height, width, channels)
        )

    def plain(self, indices: Tensor) -> Tensor:
        return self._normalise(self.stored.index_select(0, indices).flatten(2))

    def augmented(self, draws: Tensor) -> Tensor:
        """Crop after zero-padding the raw image, then flip, for all draws at once."""
        crop, flip = self.settings.crop, self.settings.flip
        if not (crop or flip):
            return self.plain(draws[:, INDEX])
        images, count = self.stored.index_select(0, draws[:, INDEX]), len(draws)
        columns = self.columns.expand(count, -1)
        if flip:
            columns = torch.where(draws[:, FLIP, None] == 1, self.columns.flip(0), columns)
        if crop:
            images = functional.pad(images, (0, 0, MARGIN, MARGIN, MARGIN, MARGIN))
            tops = torch.arange(count, device=self.device) * images.shape[1] + draws[:, TOP]
            images = images.flatten(0, 1).index_select(0, (tops[:, None] + self.rows).flatten())
            columns = columns + draws[:, LEFT, None]
        lines = images.view(count, len(self.rows), -1)
        picks = (columns[:, :, None] * len(self.channels) + self.channels).view(count, 1, -1)
        return self._normalise(lines.gather(2, picks.expand(-1, len(self.rows), -1)))

    def _normalise(self, lines: Tensor) -> Tensor:
        images = torch.addcmul(self.shift, lines, self.scale)
        return images.unflatten(2, (len(self.columns), len(self.channels))).permute(0, 3, 1, 2)
