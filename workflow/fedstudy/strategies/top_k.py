"""Send only an update's largest values."""

import numpy as np

from fedstudy.federation.compression import Compressor
from fedstudy.federation.messages import Arrays


class TopK(Compressor):
    """Top-k (Stich et al., 2018): the `fraction` of the whole update that is largest in magnitude.

    Each value takes four bytes, and its position up to four more.
    """

    fraction: float

    def encode(self, update: np.ndarray, rng: np.random.Generator) -> Arrays:
        count = max(1, round(self.fraction * len(update)))
        positions = np.argpartition(np.abs(update), -count)[-count:]
        small_type = np.min_scalar_type(len(update) - 1)
        return {"positions": positions.astype(small_type), "values": update[positions]}

    def decode(self, sent: Arrays, size: int) -> np.ndarray:
        update = np.zeros(size, np.float32)
        update[sent["positions"]] = sent["values"]
        return update
