"""What a few seeds can say. Where they can say nothing, the answer is NaN, shown as a blank."""

import math
from dataclasses import dataclass
from functools import cache
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats

LEVEL = 0.05
ROUNDING = 1e-12  # spread below this is floating-point noise


@dataclass(frozen=True)
class Estimate:
    mean: float
    std: float
    count: int

    @classmethod
    def of(cls, values: ArrayLike) -> Self:
        """A missing or infinite value carries into the mean; it is never left out."""
        sample = np.asarray(values, float)
        if len(sample) < 2 or not np.isfinite(sample).all():
            with np.errstate(invalid="ignore"):
                return cls(float(sample.mean()) if len(sample) else math.nan, math.nan, len(sample))
        std = float(sample.std(ddof=1))
        return cls(float(sample.mean()), std if std > ROUNDING else 0.0, len(sample))

    def interval(self, tail: float = LEVEL / 2) -> tuple[float, float]:
        """Student's t. Seeds that happen to agree give no interval, not one of zero width."""
        if not self.std > 0:
            return math.nan, math.nan
        reach = _critical(tail, self.count - 1) * self.std / math.sqrt(self.count)
        return self.mean - reach, self.mean + reach

    def p_value(self) -> float:
        """Two-sided, that the mean is zero: a t-test, or the sign test when there is no spread."""
        if self.std > 0:
            return float(
                2 * stats.t.sf(abs(self.mean) * math.sqrt(self.count) / self.std, self.count - 1)
            )
        if self.std == 0:
            return 0.5 ** (self.count - 1) if abs(self.mean) > ROUNDING else 1.0
        return math.nan


@cache
def _critical(tail: float, freedom: int) -> float:
    return float(stats.t.isf(tail, freedom))


def holm(p_values: ArrayLike) -> np.ndarray:
    """Holm's step-down adjustment, over those that are not NaN."""
    raw = np.asarray(p_values, float)
    tested = np.count_nonzero(~np.isnan(raw))
    order = np.argsort(raw)[:tested]
    adjusted = np.full_like(raw, np.nan)
    adjusted[order] = np.minimum(1, np.maximum.accumulate(raw[order] * np.arange(tested, 0, -1)))
    return adjusted
