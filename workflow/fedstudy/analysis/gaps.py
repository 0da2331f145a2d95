"""The cells that an incomplete folder lacks, so that nothing is quietly worked out without them."""

import pandas as pd

from fedstudy.analysis.results import Results


class Gaps:
    """The missing cells that share the labels `by` with these `runs`, which all have the same."""

    def __init__(self, results: Results, runs: pd.DataFrame, by: list[str]) -> None:
        self.study = results.study
        self.experiment = runs["experiment"].iloc[0]
        self.strategies: set[str] = set()
        if len(missing := results.missing):
            is_among = (missing[by] == runs[by].iloc[0]).all(axis="columns")
            self.strategies = set(missing.loc[is_among, "strategy"])

    def may_hide_baseline(self, first_present: str) -> bool:
        """The baseline is the first row that federates, and the next must not take its place."""
        order = self.study.axis(self.experiment, "strategies")
        candidates = order[: order.index(first_present) + 1]
        rows = self.study.strategies
        return any(one in self.strategies and not rows[one].is_reference for one in candidates)
