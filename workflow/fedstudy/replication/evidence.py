"""Look up the paper's cells among a study's runs, and form the evidence for a claim from them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from fedstudy.analysis.contrast import Contrast
from fedstudy.analysis.results import CELL
from fedstudy.replication.roles import NO_ATTACK, Roles


class NotTestedError(Exception):
    """The study lacks the runs that a claim needs. The message says which."""


class PaperCell(NamedTuple):
    """A cell of the paper's tables, by its roles."""

    strategy: str
    dataset: str
    distribution: str
    at_scale: bool = False


# The cells that the paper puts higher, and those that it puts lower. Each side is averaged.
Pair = tuple[Sequence[PaperCell], Sequence[PaperCell]]


@dataclass(frozen=True)
class Evidence:
    """What the runs say about a claim. Larger values are in the claim's favour."""

    means: list[float]  # for the pattern: one for each case that the claim covers
    contrast: Contrast  # for the verdict: one value per seed


def paired(
    first: np.ndarray, second: np.ndarray, metric: str, *, is_broken: bool, factor: float = 1
) -> Contrast:
    """`factor` times (first - second), where each has a value for each seed."""
    if metric == "accuracy":
        return Contrast.of_accuracies(first, second, has_broken_run=is_broken, factor=factor)
    with np.errstate(invalid="ignore"):  # a diverged run's loss is infinite
        return Contrast.of_values(factor * (first - second), has_broken_run=is_broken)


class RunIndex:
    """A study's runs by their cell and seed, for thousands of quick look-ups."""

    def __init__(self, runs: pd.DataFrame) -> None:
        self.columns = {name: runs[name].to_numpy() for name in runs}
        self.rows: dict[tuple[str, ...], dict[int, int]] = {}
        for row, (*labels, seed) in enumerate(runs[[*CELL, "seed"]].itertuples(index=False)):
            self.rows.setdefault(tuple(labels), {})[seed] = row


@dataclass(frozen=True)
class PaperRuns:
    """The runs that stand for the paper's, under one choice of roles."""

    index: RunIndex
    roles: Roles

    def has(self, cell: PaperCell) -> bool:
        return self._labels(cell) in self.index.rows

    def mean(self, cell: PaperCell, metric: str = "accuracy") -> float:
        return float(self.index.columns[metric][list(self._rows(cell).values())].mean())

    def seeds(self, cells: Iterable[PaperCell]) -> list[int]:
        """Those that all the cells have."""
        shared = set.intersection(*(set(self._rows(cell)) for cell in cells))
        if not shared:
            raise NotTestedError("The experiments that it compares share no seed.")
        return sorted(shared)

    def values(
        self, cells: Sequence[PaperCell], metric: str = "accuracy", seeds: Sequence[int] = ()
    ) -> np.ndarray:
        """A row for each cell and a column for each seed."""
        seeds = seeds or self.seeds(cells)
        rows = [[own[seed] for seed in seeds] for own in map(self._rows, cells)]
        return self.index.columns[metric][np.array(rows)]

    def any_broken(self, cells: Sequence[PaperCell]) -> bool:
        return bool(self.values(cells, "broken").any())

    def compare(
        self, pairs: Sequence[Pair], metric: str = "accuracy", factor: float = 1
    ) -> Evidence:
        """`factor` times (higher - lower): in each pair's means, and over all pairs by seed."""

        def mean_of(side: Sequence[PaperCell]) -> float:
            return sum(self.mean(cell, metric) for cell in side) / len(side)

        means = [factor * (mean_of(higher) - mean_of(lower)) for higher, lower in pairs]
        higher = [cell for side, _ in pairs for cell in side]
        lower = [cell for _, side in pairs for cell in side]
        seeds = self.seeds([*higher, *lower])
        first = self.values(higher, metric, seeds).mean(axis=0)
        second = self.values(lower, metric, seeds).mean(axis=0)
        is_broken = self.any_broken([*higher, *lower])
        return Evidence(means, paired(first, second, metric, is_broken=is_broken, factor=factor))

    def _labels(self, cell: PaperCell) -> tuple[str, ...]:
        labels = self.roles.labels
        experiment = self.roles.scale if cell.at_scale else self.roles.main
        if experiment is None:
            raise NotTestedError("The study has no experiment on MNIST with more clients.")
        if cell.strategy in labels:
            strategy = labels[cell.strategy]
        elif cell.strategy in self.roles.controls:
            experiment, strategy = self.roles.controls[cell.strategy]
        else:
            raise NotTestedError(f"The study has no row of {cell.strategy}.")
        setting = (labels[cell.dataset], labels[cell.distribution], labels[NO_ATTACK])
        return (experiment, *setting, strategy)

    def _rows(self, cell: PaperCell) -> dict[int, int]:
        return self.index.rows[self._labels(cell)]
