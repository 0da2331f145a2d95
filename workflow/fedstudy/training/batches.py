"""The order in which a client sees its examples."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Protocol

import numpy as np
import torch
from torch import Tensor

from fedstudy.core.randomness import stream

# A draw is one example as one batch sees it: a row of integers with these columns. The last three
# say how an image is cropped and flipped.
INDEX, TOP, LEFT, FLIP = range(4)
COLUMNS = 4
MARGIN = 4  # pixels of padding around an image, from which its crop is taken
PREPARED_AT_ONCE = 256  # examples: enough to spread the cost of a call, few enough for a CPU cache


class Inputs(Protocol):
    """The inputs of a training or test set. training/inputs/ has a class for each kind."""

    shape: tuple[int, ...]  # of one example, as a model gets it
    device: torch.device

    def plain(self, indices: Tensor) -> Tensor:
        """These examples, for testing."""

    def augmented(self, draws: Tensor) -> Tensor:
        """These draws, for training."""


@dataclass(frozen=True)
class Examples:
    """A training or test set on its device."""

    inputs: Inputs
    targets: Tensor


@dataclass(frozen=True)
class Batches:
    """One client's (inputs, targets) pairs for one round, over all its epochs.

    Every loop over them gives the same batches, and `len` is their number.
    """

    examples: Examples
    indices: np.ndarray  # of this client's training examples
    seed: tuple[int, int, int]  # the run's seed, the round and the client
    batch_size: int
    epochs: int
    avoid_single: bool = False  # BatchNorm cannot train on a batch of one
    limit: int | None = None  # on the number of batches
    steps: int = 0  # unless 0, this many batches in place of `epochs` passes

    def with_epochs(self, epochs: int) -> "Batches":
        """The same examples for another number of epochs."""
        return replace(self, epochs=epochs, steps=0)

    def with_steps(self, steps: int) -> "Batches":
        """The same examples in this many batches, from as many passes as that needs."""
        return replace(self, steps=steps)

    def __len__(self) -> int:
        wanted = self.steps or self.epochs * (len(self._cuts) - 1)
        return min(wanted, self.limit or wanted)

    def __iter__(self) -> Iterator[tuple[Tensor, Tensor]]:
        inputs, targets = self.examples.inputs, self.examples.targets
        at_once = max(1, PREPARED_AT_ONCE // self.batch_size)
        for first in range(0, len(self.draws), at_once):
            group = self.draws[first : first + at_once]
            sizes = [len(batch) for batch in group]
            draws = torch.from_numpy(np.concatenate(group)).to(inputs.device)
            prepared = inputs.augmented(draws).split(sizes)
            yield from zip(prepared, targets[draws[:, INDEX]].split(sizes), strict=True)

    @cached_property
    def draws(self) -> list[np.ndarray]:
        """Each batch's draws. They are made on the CPU, so every device sees the same batches."""
        run_seed, round_number, client = self.seed
        rng = stream(run_seed, "batches", round_number, client)
        count = len(self.indices)
        wanted = len(self)
        batches: list[np.ndarray] = []
        while len(batches) < wanted:
            epoch = np.empty((count, COLUMNS), np.int64)
            epoch[:, INDEX] = self.indices[rng.permutation(count)]
            epoch[:, [TOP, LEFT]] = rng.integers(2 * MARGIN + 1, size=(count, 2))
            epoch[:, FLIP] = rng.integers(2, size=count)
            batches += [epoch[start:end] for start, end in pairwise(self._cuts[: wanted + 1])]
        return batches[:wanted]

    @property
    def _cuts(self) -> list[int]:
        """Where each batch of an epoch starts, and where the last one ends."""
        count = len(self.indices)
        starts = list(range(self.batch_size, count, self.batch_size))
        if self.avoid_single and starts and starts[-1] == count - 1:
            starts.pop()  # the last example joins the batch before it
        return [0, *starts, count]
