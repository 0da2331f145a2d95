"""Seed the global generators, from which Flower and users' code draw."""

import random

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
