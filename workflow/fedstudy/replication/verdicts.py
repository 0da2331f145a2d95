"""A claim's two answers: the pattern in the means, and the verdict from one contrast per seed."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

from fedstudy.analysis.contrast import Contrast
from fedstudy.analysis.statistics import ROUNDING
from fedstudy.replication.evidence import Evidence, NotTestedError, PaperRuns

SHOWN = "shown"
NOT_SHOWN = "not shown"
NOT_TESTED = "not tested"

HOLDS = "holds"
FAILS = "fails"
TIED = "tied"
INCONCLUSIVE = "inconclusive"

# What turns a recorded value into each unit.
SCALES = {"points": 100, "ms": 1000, "nats": 1, "ranks": 1, "tau": 1}


@dataclass(frozen=True)
class Claim:
    """One statement of the paper: that its evidence exceeds `margin`, in all or most cases."""

    name: str
    statement: str
    evidence: Callable[[PaperRuns], Evidence]
    margin: float = 0  # in `unit`
    quantifier: Literal["all", "most"] = "all"
    unit: str = "points"

    def judge(self, runs: PaperRuns) -> dict[str, Any]:
        """The claim's columns of claims.csv."""
        row = {"statement": self.statement, "quantifier": self.quantifier}
        try:
            evidence = self.evidence(runs)
        except NotTestedError as reason:
            return row | {"pattern": NOT_TESTED, "verdict": INCONCLUSIVE, "note": str(reason)}
        scale = SCALES[self.unit]
        margin = self.margin / scale
        cells = len(evidence.means)
        cells_shown = sum(mean > margin + ROUNDING for mean in evidence.means)
        is_shown = cells_shown == cells if self.quantifier == "all" else cells_shown > cells / 2
        contrast = evidence.contrast
        verdict = verdict_of(contrast, margin)
        low, high = contrast.interval()
        return row | {
            "pattern": SHOWN if is_shown else NOT_SHOWN,
            "cells_shown": cells_shown,
            "cells": cells,
            "verdict": verdict,
            "effect": scale * contrast.effect,
            "ci_low": scale * low,
            "ci_high": scale * high,
            "margin": self.margin,
            "unit": self.unit,
            "seeds": len(contrast.differences),
            "seeds_needed": contrast.seeds_needed(margin) if verdict == INCONCLUSIVE else math.nan,
            "note": "A run behind it collapsed or diverged." if contrast.has_broken_run else "",
        }


def verdict_of(contrast: Contrast, margin: float) -> str:
    if not contrast.has_enough_seeds:
        return INCONCLUSIVE
    low, high = contrast.interval()
    if low > margin:
        return HOLDS
    if high < margin:
        return FAILS
    return TIED if contrast.is_tied() else INCONCLUSIVE
