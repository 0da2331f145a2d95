"""Turn shares into whole numbers of examples, and deal those out."""

import numpy as np


def cut(total: int, shares: np.ndarray) -> np.ndarray:
    """Sizes in the proportions of `shares` that add up to `total`."""
    ends = (np.cumsum(shares[:-1]) * total).astype(np.int64)
    return np.diff(ends, prepend=0, append=total)


def deal(sizes: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A client for each example, at random, so that client n gets `sizes[n]` of them."""
    return rng.permutation(np.repeat(np.arange(len(sizes)), sizes))
