"""Seed the global generators, from which Flower and users' code draw."""

import random
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch


def seed_globals(seed: int) -> None:
    """Flower samples nodes with `random` and draws noise from `np.random`. Dropout uses torch's."""
    random.seed(seed)
    np.random.seed(seed)  # noqa: NPY002
    if torch.cuda.is_initialized():
        torch.manual_seed(seed)
    else:  # manual_seed would also record a stack trace for each kind of GPU, which is slow
        torch.default_generator.manual_seed(seed)


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Seed the CPU's generators for a while. Afterwards they go on from where they were."""
    python, numpy = random.getstate(), np.random.get_state()  # noqa: NPY002
    random.seed(seed)
    np.random.seed(seed)  # noqa: NPY002
    try:
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed)
            yield
    finally:
        random.setstate(python)
        np.random.set_state(numpy)  # noqa: NPY002
