"""Inputs that pass through the user's own augmentations."""

import zlib
from collections.abc import Callable

import torch
from torch import Tensor

from fedstudy.core.errors import UserError
from fedstudy.core.settings import InputSettings
from fedstudy.training.batches import Inputs
from fedstudy.training.seeding import seeded

Transform = Callable[[Tensor], Tensor]


class Augmented:
    """Gives the transforms one example at a time, on the CPU, as a torchvision dataset does.

    `raw` does not normalise, so images reach them between 0 and 1. `settings` is applied after.
    """

    def __init__(self, raw: Inputs, transforms: list[Transform], settings: InputSettings) -> None:
        self.raw = raw
        self.transforms = transforms
        self.shape = raw.shape
        self.device = raw.device
        self.normalises = any(settings.mean) or set(settings.std) != {1}
        self.mean = torch.tensor(settings.mean, device=raw.device).view(-1, 1, 1)
        self.std = torch.tensor(settings.std, device=raw.device).view(-1, 1, 1)

    def plain(self, indices: Tensor) -> Tensor:
        return self._normalised(self.raw.plain(indices))

    def augmented(self, draws: Tensor) -> Tensor:
        examples = self.raw.augmented(draws).cpu()
        # The draws are random themselves. Seeding by them gives the same batches in every loop.
        with (
            seeded(zlib.crc32(draws.cpu().numpy().tobytes())),
            torch.autocast("cpu", enabled=False),
        ):
            changed = torch.stack([self._transformed(example) for example in examples])
        return self._normalised(changed.to(self.device, examples.dtype))

    def _transformed(self, example: Tensor) -> Tensor:
        for transform in self.transforms:
            example = transform(example)
        if not isinstance(example, Tensor) or example.shape != self.shape:
            found = tuple(example.shape) if isinstance(example, Tensor) else type(example).__name__
            raise UserError(f"augment must give a tensor shaped {self.shape}, not {found}")
        return example

    def _normalised(self, batch: Tensor) -> Tensor:
        return (batch - self.mean) / self.std if self.normalises else batch
