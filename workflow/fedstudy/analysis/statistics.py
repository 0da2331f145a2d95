"""What a few seeds can say about one quantity. Where they can say nothing, the answer is NaN."""

import math
from dataclasses import dataclass
from functools import cache
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import special, stats

LEVEL = 0.05
ROUNDING = 1e-12  # a spread below this is floating-point noise
# Added at both ends of the accuracy scale, so that exactly 0 and 1 have finite logits.
PADDING = 0.0005


@dataclass(frozen=True)
class Estimate:
    """The mean and the sample standard deviation of one value per seed."""

    mean: float
    std: float
    count: int

    @classmethod
    def of(cls, values: ArrayLike) -> Self:
        """A missing or infinite value carries into the mean; it is never left out."""
        sample = np.asarray(values, float)
        with np.errstate(invalid="ignore"):
            mean = float(sample.mean()) if len(sample) else math.nan
        if len(sample) < 2 or not np.isfinite(sample).all():
            return cls(mean, math.nan, len(sample))
        std = float(sample.std(ddof=1))
        return cls(mean, std if std > ROUNDING else 0.0, len(sample))

    def interval(self, tail: float = LEVEL / 2) -> tuple[float, float]:
        """Student's t. Seeds that happen to agree give no interval, not one of zero width."""
        if not self.std > 0:
            return math.nan, math.nan
        reach = critical_t(tail, self.count) * self.std / math.sqrt(self.count)
        return self.mean - reach, self.mean + reach

    def p_value(self) -> float:
        """Two-sided, that the mean is zero: a t-test, or the sign test when there is no spread."""
        if self.std > 0:
            t = abs(self.mean) * math.sqrt(self.count) / self.std
            return float(2 * special.stdtr(self.count - 1, -t))
        if self.std == 0:
            return 0.5 ** (self.count - 1) if abs(self.mean) > ROUNDING else 1.0
        return math.nan


@cache
def critical_t(tail: float, seeds: int) -> float:
    return float(stats.t.isf(tail, seeds - 1))


def to_logit(accuracy: ArrayLike) -> np.ndarray:
    return special.logit((np.asarray(accuracy, float) + PADDING) / (1 + 2 * PADDING))


def from_logit(logit: ArrayLike) -> np.ndarray:
    return np.clip(special.expit(logit) * (1 + 2 * PADDING) - PADDING, 0, 1)


def including(interval: ArrayLike, value: float) -> tuple[float, float]:
    """The interval, stretched to hold `value`. A missing interval stays missing.

    An interval from the logit scale surrounds the mean logit. Where seeds lie far apart, the plain
    mean that tables show beside it could otherwise fall outside.
    """
    low, high = np.asarray(interval, float)
    return float(np.minimum(low, value)), float(np.maximum(high, value))


def accuracy_interval(accuracies: ArrayLike) -> tuple[float, float]:
    """Student's 95% interval on the logit scale, turned back, so that it stays within 0 to 1."""
    on_logit_scale = Estimate.of(to_logit(accuracies)).interval()
    return including(from_logit(on_logit_scale), Estimate.of(accuracies).mean)


def holm(p_values: ArrayLike) -> np.ndarray:
    """Holm's step-down adjustment, over those that are not NaN."""
    raw = np.asarray(p_values, float)
    tested = np.count_nonzero(~np.isnan(raw))
    order = np.argsort(raw)[:tested]
    scaled = raw[order] * np.arange(tested, 0, -1)
    adjusted = np.full_like(raw, np.nan)
    adjusted[order] = np.minimum(1, np.maximum.accumulate(scaled))
    return adjusted
