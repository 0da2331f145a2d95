"""Judge a statement made of comparisons, each a value per seed that should exceed a margin."""

import math
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from fedstudy.analysis.statistics import LEVEL, Estimate

HOLDS, FAILS, INCONCLUSIVE = "holds", "fails", "inconclusive"


@dataclass(frozen=True)
class Part:
    statement: str
    comparisons: dict[str, pd.Series] = field(default_factory=dict)
    margin: float = 0.0
    unit: str = "points"
    testable: bool = True

    def judge(self) -> dict[str, Any]:
        """One-sided t-tests. To hold, all must pass, which needs no correction; one contradiction
        is enough to fail, so that test is Bonferroni-corrected."""
        estimates = {name: Estimate.of(values) for name, values in self.comparisons.items()}
        count = len(estimates)
        supported = [n for n, e in estimates.items() if e.interval(LEVEL)[0] > self.margin]
        contradicted = [
            n for n, e in estimates.items() if e.interval(LEVEL / count)[1] < self.margin
        ]
        verdict = (
            FAILS if contradicted else HOLDS if count and len(supported) == count else INCONCLUSIVE
        )
        measured = [name for name, estimate in estimates.items() if not math.isnan(estimate.mean)]
        weakest = min(contradicted or measured, key=lambda name: estimates[name].mean, default="")
        estimate = estimates.get(weakest, Estimate.of([]))
        return {
            "statement": self.statement,
            "verdict": verdict,
            "comparisons": count,
            "supported": len(supported),
            "contradicted": len(contradicted),
            "weakest": weakest,
            "mean": estimate.mean,
            "std": estimate.std,
            "margin": self.margin if count else math.nan,
            "unit": self.unit if count else "",
        }


def judge_claim(number: int, statement: str, parts: list[Part]) -> list[dict[str, Any]]:
    """A row for the claim, then one for each part. It holds if all its testable parts do."""
    rows = [
        {"claim": number, "part": letter, **part.judge()}
        for letter, part in zip("abcdef", parts, strict=False)
    ]
    verdicts = {row["verdict"] for row, part in zip(rows, parts, strict=True) if part.testable}
    verdict = FAILS if FAILS in verdicts else HOLDS if verdicts == {HOLDS} else INCONCLUSIVE
    return [
        {"claim": number, "part": "", "statement": statement, "verdict": verdict, "weakest": ""},
        *rows,
    ]
