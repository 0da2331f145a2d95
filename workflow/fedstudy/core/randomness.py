"""Random streams derived from (seed, purpose, round, client), so none is ever carried or saved."""

import zlib

import numpy as np


def stream(seed: int, purpose: str, round_number: int = 0, client: int = 0) -> np.random.Generator:
    """A generator that is independent of those for any other purpose, round or client."""
    return np.random.default_rng([seed, zlib.crc32(purpose.encode()), round_number, client])


def derived_seed(seed: int, purpose: str, round_number: int = 0, client: int = 0) -> int:
    """For libraries that draw from a global generator."""
    return int(stream(seed, purpose, round_number, client).integers(2**32))
