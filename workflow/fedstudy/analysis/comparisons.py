"""Compare strategies with their baseline, in one setting or pooled over several."""

import math
from dataclasses import dataclass

import numpy as np

from fedstudy.analysis.contrast import Contrast
from fedstudy.analysis.statistics import LEVEL, ROUNDING, holm

BASELINE = "baseline"
BETTER = "better"
WORSE = "worse"
TIED = "tied"
UNRESOLVED = "unresolved"


@dataclass(frozen=True)
class Outcomes:
    """How one strategy ended under each seed."""

    scores: np.ndarray
    broken: np.ndarray  # whether it collapsed or diverged

    @property
    def is_erratic(self) -> bool:
        return bool(self.broken.any() and not self.broken.all())


@dataclass(frozen=True)
class Comparison:
    """One strategy against the baseline. The fields are columns of summary.csv and pooled.csv."""

    difference: float = math.nan
    difference_ci_low: float = math.nan
    difference_ci_high: float = math.nan
    p_value: float = math.nan
    p_holm: float = math.nan
    verdict: str = ""
    seeds_won: float = math.nan
    seeds_needed: float = math.nan


def compare(
    baseline: Outcomes, rivals: list[Outcomes], *, sign: int = 1, are_fractions: bool = True
) -> list[Comparison]:
    """The rivals are one family: together they risk a false verdict in LEVEL of all studies.

    `sign` is -1 where a lower score is better.
    """
    contrasts = [_contrast(rival, baseline, are_fractions=are_fractions) for rival in rivals]
    corrected = holm([contrast.p_value() for contrast in contrasts])
    erratic = sum(rival.is_erratic for rival in rivals)
    comparisons = []
    for rival, contrast, p_holm in zip(rivals, contrasts, corrected, strict=True):
        if (rival.broken | baseline.broken).all():
            p_holm = np.clip(p_holm, _chance_of_a_clean_split(len(rival.broken), erratic), 1)
        comparisons.append(_comparison(contrast, float(p_holm), LEVEL / len(rivals), sign))
    return comparisons


def _contrast(rival: Outcomes, baseline: Outcomes, *, are_fractions: bool) -> Contrast:
    is_broken = bool((rival.broken | baseline.broken).any())
    if are_fractions:
        return Contrast.of_accuracies(rival.scores, baseline.scores, has_broken_run=is_broken)
    with np.errstate(invalid="ignore"):  # both may have diverged to infinity
        return Contrast.of_values(rival.scores - baseline.scores, has_broken_run=is_broken)


def _chance_of_a_clean_split(seeds: int, erratic_rivals: int) -> float:
    """How often luck alone breaks one of two like strategies in every seed, and the other in none.

    Such a split looks like a large and steady gap, so the t-test's p is tiny, and far too small.
    In one seed its chance is q(1 - q), which is at most 1/4, and it can go either way. Each rival
    that is seen to break by luck was one more opportunity.
    """
    return min(1, 2 * 0.25**seeds * (1 + erratic_rivals))


def _comparison(contrast: Contrast, p_holm: float, own_level: float, sign: int) -> Comparison:
    low, high = contrast.interval()
    # With seeds far apart, the mean logit and the plain mean can point opposite ways.
    scales_agree = contrast.effect * contrast.estimate.mean > 0
    if contrast.has_enough_seeds and p_holm < LEVEL and scales_agree:
        verdict = BETTER if sign * contrast.effect > 0 else WORSE
    elif contrast.is_tied(own_level):
        verdict = TIED
    else:
        verdict = UNRESOLVED
    return Comparison(
        difference=contrast.effect,
        difference_ci_low=low,
        difference_ci_high=high,
        p_value=contrast.p_value(),
        p_holm=p_holm,
        verdict=verdict,
        seeds_won=int((sign * contrast.differences > ROUNDING).sum()),
        seeds_needed=contrast.seeds_needed(level=own_level) if verdict == UNRESOLVED else math.nan,
    )
