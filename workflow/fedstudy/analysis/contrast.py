"""One difference per seed, and what it shows. docs/metrics.md gives the method and its limits."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats

from fedstudy.analysis.statistics import LEVEL, Estimate, from_logit, including, to_logit

TIE_MARGIN = 0.01  # accuracies within one point of each other are tied
# Of two strategies that each collapse half the time, two seeds would set one apart in an eighth
# of all studies. Three seeds do so in a thirty-second.
FEWEST_SEEDS = 3
SEED_COUNTS = np.arange(FEWEST_SEEDS, 1001)  # that `seeds_needed` considers
POWER = 0.8


@dataclass(frozen=True)
class Contrast:
    """A difference that is tested on one scale and reported on another."""

    differences: np.ndarray  # one per seed, as reported
    tested: np.ndarray  # the same, on the scale of the test
    to_reported: Callable[[np.ndarray], np.ndarray]  # increasing, and takes 0 to 0
    has_broken_run: bool  # whether any run behind it collapsed or diverged
    can_tie: bool

    @classmethod
    def of_accuracies(
        cls, first: ArrayLike, second: ArrayLike, *, has_broken_run: bool, factor: float = 1
    ) -> Self:
        """`factor` times (first - second), tested on the logit scale."""
        first_logits = to_logit(first)
        second_logits = to_logit(second)

        def to_reported(shifts: np.ndarray) -> np.ndarray:
            """What adding each shift to the second side's logits does to its mean accuracy."""
            moved = from_logit(second_logits + shifts[..., None])
            return np.clip(factor * (moved - np.asarray(second)).mean(axis=-1), -1, 1)

        differences = factor * (np.asarray(first, float) - np.asarray(second, float))
        tested = first_logits - second_logits
        return cls(differences, tested, to_reported, has_broken_run, can_tie=True)

    @classmethod
    def of_values(
        cls,
        differences: ArrayLike,
        *,
        has_broken_run: bool,
        limits: tuple[float, float] = (-math.inf, math.inf),
    ) -> Self:
        """Differences that are tested as they are. No interval leaves the `limits`."""
        values = np.asarray(differences, float)
        return cls(values, values, lambda ends: ends.clip(*limits), has_broken_run, can_tie=False)

    @cached_property
    def estimate(self) -> Estimate:
        return Estimate.of(self.tested)

    @cached_property
    def effect(self) -> float:
        return Estimate.of(self.differences).mean

    @property
    def has_enough_seeds(self) -> bool:
        return len(self.differences) >= FEWEST_SEEDS

    @property
    def _caution(self) -> int:
        """Collapsed runs form a second cluster, for which the t-test's own level is too lax."""
        return 2 if self.has_broken_run else 1

    def interval(self, tail: float = LEVEL / 2) -> tuple[float, float]:
        ends = np.array(self.estimate.interval(tail / self._caution))
        return including(self.to_reported(ends), self.effect)

    def p_value(self) -> float:
        return float(np.minimum(1, self._caution * self.estimate.p_value()))

    def is_tied(self, level: float = LEVEL) -> bool:
        """Two one-sided tests: the difference is above -TIE_MARGIN, and it is below TIE_MARGIN."""
        if not self.can_tie or self.has_broken_run or not self.has_enough_seeds:
            return False
        if not self.differences.any():  # the same rule under two labels
            return True
        low, high = self.interval(level)
        return low > -TIE_MARGIN and high < TIE_MARGIN

    def seeds_needed(self, margin: float = 0, level: float = LEVEL) -> float:
        """Seeds that would probably give a new study a verdict, at this mean and spread.

        NaN if the spread is unknown, or if no count in SEED_COUNTS would do.
        """
        if not self.estimate.std > 0:
            return math.nan

        def ends(tail: float) -> np.ndarray:
            reach = _reach_with_power(tail / self._caution) * self.estimate.std
            return self.to_reported(self.estimate.mean + np.array([-reach, reach]))

        low, high = ends(level / 2)
        is_settled = (low > margin) | (high < margin)
        if self.can_tie and not self.has_broken_run:
            low, high = ends(level)
            is_settled |= (low > -TIE_MARGIN) & (high < TIE_MARGIN)
        enough = SEED_COUNTS[is_settled & (len(self.differences) < SEED_COUNTS)]
        return float(enough[0]) if len(enough) else math.nan


@cache
def _reach_with_power(tail: float) -> np.ndarray:
    """For each count of seeds, the standard deviations by which a mean must clear a margin."""
    freedom = SEED_COUNTS - 1
    return (stats.t.isf(tail, freedom) + stats.t.ppf(POWER, freedom)) / np.sqrt(SEED_COUNTS)
