"""Feature skew by noise that grows with the client's number (Li et al., 2022)."""

import numpy as np


def add_noise(
    inputs: np.ndarray, client: int, clients: int, rng: np.random.Generator, sigma: float
) -> np.ndarray:
    """The standard deviation runs evenly from 0 for the first client to `sigma` for the last.

    Pixels are first scaled to 0-1, and are not clipped afterwards.
    """
    values = inputs / np.float32(255) if inputs.dtype == np.uint8 else inputs
    spread = sigma * client / max(1, clients - 1)
    return values + np.float32(spread) * rng.standard_normal(inputs.shape, np.float32)
