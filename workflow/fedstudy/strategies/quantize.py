"""Send each of an update's values in a few bits."""

import numpy as np

from fedstudy.federation.compression import Compressor
from fedstudy.federation.messages import Arrays

BLOCK = 512  # values that share one scale


class Quantize(Compressor):
    """Rounds to 2^bits - 1 even levels, between minus and plus the largest magnitude in a block.

    Without error feedback it rounds at random and so has no bias, as in QSGD (Alistarh et al.,
    2017). With it, it takes the nearest level: a random error can exceed the value, and would grow
    each time that it was fed back.
    """

    bits: int

    @property
    def top_level(self) -> int:
        return 2 ** (self.bits - 1) - 1

    def encode(self, update: np.ndarray, rng: np.random.Generator) -> Arrays:
        steps = np.maximum.reduceat(np.abs(update), range(0, len(update), BLOCK)) / self.top_level
        exact = update / np.where(steps > 0, steps, 1).repeat(BLOCK)[: len(update)]
        offsets = 0.5 if self.error_feedback else rng.random(len(update))
        # An update that is not finite shows in `steps`, so its levels do not matter.
        levels = np.floor(np.nan_to_num(exact) + offsets).clip(-self.top_level, self.top_level)
        codes = (levels + self.top_level).astype(np.uint8)
        bits = np.unpackbits(codes[:, None], axis=1, count=self.bits, bitorder="little")
        return {"steps": steps, "codes": np.packbits(bits)}

    def decode(self, sent: Arrays, size: int) -> np.ndarray:
        bits = np.unpackbits(sent["codes"], count=size * self.bits).reshape(size, self.bits)
        codes = np.packbits(bits, axis=1, bitorder="little")[:, 0]
        return (codes.astype(np.float32) - self.top_level) * sent["steps"].repeat(BLOCK)[:size]
