"""The planned contrasts: each function turns one form of statement into evidence."""

from collections.abc import Sequence
from itertools import combinations, product

import numpy as np
from scipy import stats

from fedstudy.analysis.contrast import Contrast
from fedstudy.replication.evidence import Evidence, NotTestedError, PaperCell, PaperRuns, paired
from fedstudy.replication.roles import (
    CIFAR,
    DATASETS,
    DISTRIBUTIONS,
    DP,
    FEDAVG,
    IID,
    MNIST,
    NON_IID,
    STRATEGIES,
    WITHOUT_NOISE,
)

Setting = tuple[str, str, bool]  # the dataset, the distribution, and whether at scale
MIDDLE_RANK = 4  # of seven
MIDDLE_REACH = 1.5  # ranks 2.5 to 5.5 are the middle half of the range
AGGREGATION_TIME = "median_agg_time"


def settings(
    datasets: Sequence[str] = DATASETS,
    distributions: Sequence[str] = DISTRIBUTIONS,
    *,
    at_scale: bool = False,
) -> list[Setting]:
    return list(product(datasets, distributions, [at_scale]))


def leads(
    runs: PaperRuns,
    higher: Sequence[str],
    lower: Sequence[str],
    where: Sequence[Setting],
    metric: str = "accuracy",
) -> Evidence:
    """Each of some strategies less each of some others, in each setting."""
    pairs = [
        ([PaperCell(first, *setting)], [PaperCell(second, *setting)])
        for first, second, setting in product(higher, lower, where)
    ]
    return runs.compare(pairs, metric)


def is_highest(
    runs: PaperRuns,
    strategy: str,
    rivals: Sequence[str],
    where: Sequence[Setting],
    metric: str = "accuracy",
) -> Evidence:
    """The lead over the highest rival. Over their mean, one very low rival would be enough."""
    own = [PaperCell(strategy, *setting) for setting in where]
    others = [[PaperCell(rival, *setting) for setting in where] for rival in rivals]
    means = [
        runs.mean(cell, metric) - max(runs.mean(cells[place], metric) for cells in others)
        for place, cell in enumerate(own)
    ]
    highest_rival = np.max([runs.values(cells, metric).mean(axis=0) for cells in others], axis=0)
    by_seed = runs.values(own, metric).mean(axis=0)
    return Evidence(means, paired(by_seed, highest_rival, metric, is_broken=runs.any_broken(own)))


def non_iid_harm(
    runs: PaperRuns, strategies: Sequence[str], datasets: Sequence[str], metric: str = "accuracy"
) -> Evidence:
    """How much lower accuracy is on non-IID data, or how much higher loss is."""
    higher, lower = (IID, NON_IID) if metric == "accuracy" else (NON_IID, IID)
    pairs = [
        ([PaperCell(strategy, dataset, higher)], [PaperCell(strategy, dataset, lower)])
        for strategy, dataset in product(strategies, datasets)
    ]
    return runs.compare(pairs, metric)


def _difference_of_gaps(
    runs: PaperRuns, cases: Sequence[Sequence[tuple[PaperCell, PaperCell, PaperCell, PaperCell]]]
) -> Evidence:
    """(a - b) - (c - d), averaged within each case. It is twice mean(a, d) - mean(b, c)."""
    pairs = []
    for case in cases:
        higher = [cell for a, _, _, d in case for cell in (a, d)]
        lower = [cell for _, b, c, _ in case for cell in (b, c)]
        pairs.append((higher, lower))
    return runs.compare(pairs, factor=2)


def _gap(strategy: str, dataset: str, *, at_scale: bool = False) -> tuple[PaperCell, PaperCell]:
    iid = PaperCell(strategy, dataset, IID, at_scale)
    return iid, iid._replace(distribution=NON_IID)


def wider_gap(
    runs: PaperRuns, strategies: Sequence[str], dataset: str, others: Sequence[str]
) -> Evidence:
    """The gap between IID and non-IID on one dataset, less that on each of some others."""
    cases = [[(*_gap(own, dataset), *_gap(own, other)) for own in strategies] for other in others]
    return _difference_of_gaps(runs, cases)


def gap_narrows_at_scale(runs: PaperRuns) -> Evidence:
    cases = [[(*_gap(own, MNIST), *_gap(own, MNIST, at_scale=True))] for own in STRATEGIES]
    return _difference_of_gaps(runs, cases)


def deteriorates_on_cifar(runs: PaperRuns, strategy: str) -> Evidence:
    """Its deficit against FedAvg on CIFAR-10, less its deficit on MNIST."""

    def deficit(dataset: str, split: str) -> tuple[PaperCell, PaperCell]:
        return PaperCell(FEDAVG, dataset, split), PaperCell(strategy, dataset, split)

    cases = [[(*deficit(CIFAR, split), *deficit(MNIST, split))] for split in DISTRIBUTIONS]
    return _difference_of_gaps(runs, cases)


def cifar_is_hardest(runs: PaperRuns) -> Evidence:
    pairs = [
        ([PaperCell(strategy, dataset, split)], [PaperCell(strategy, CIFAR, split)])
        for strategy, dataset, split in product(STRATEGIES, DATASETS, DISTRIBUTIONS)
        if dataset != CIFAR
    ]
    return runs.compare(pairs)


def worst_late_change(runs: PaperRuns, strategy: str, where: Sequence[Setting]) -> Evidence:
    """The worst change in accuracy from one round to the next, among the last rounds."""
    cells = [PaperCell(strategy, *setting) for setting in where]
    changes = -runs.values(cells, "largest_fall")
    broken = runs.any_broken(cells)
    contrast = Contrast.of_values(changes.mean(axis=0), has_broken_run=broken, limits=(-1, 1))
    return Evidence(list(changes.mean(axis=1)), contrast)


def _accuracies(runs: PaperRuns, where: Sequence[Setting], seeds: Sequence[int] = ()) -> np.ndarray:
    """By setting, strategy and seed."""
    tables = [[PaperCell(strategy, *setting) for strategy in STRATEGIES] for setting in where]
    return np.array([runs.values(cells, seeds=seeds) for cells in tables])


def is_mid_ranked(runs: PaperRuns, strategy: str) -> Evidence:
    """How far its rank lies inside the middle of the seven."""
    accuracy = _accuracies(runs, settings())

    def ranks(values: np.ndarray) -> np.ndarray:
        return stats.rankdata(-values.round(12), axis=1)[:, STRATEGIES.index(strategy)]

    of_means = MIDDLE_REACH - abs(ranks(accuracy.mean(axis=2)) - MIDDLE_RANK)
    by_seed = MIDDLE_REACH - abs(ranks(accuracy).mean(axis=0) - MIDDLE_RANK)
    limits = (1 - MIDDLE_RANK + MIDDLE_REACH, MIDDLE_REACH)
    return Evidence(
        list(of_means), Contrast.of_values(by_seed, has_broken_run=False, limits=limits)
    )


def none_dominates(runs: PaperRuns) -> Evidence:
    """How far each strategy trails the best in its worst setting; the least of these decides.

    In one seed, noise alone makes every strategy trail somewhere. So the other seeds say where
    and behind whom a strategy trails most, and the seed itself only measures that gap.
    """
    accuracy = _accuracies(runs, settings())
    # By the trailing strategy, the pair of a setting and a rival, and the seed.
    gaps = np.array(
        [
            (np.delete(accuracy, own, axis=1) - accuracy[:, [own]]).reshape(-1, accuracy.shape[2])
            for own in range(len(STRATEGIES))
        ]
    )
    by_seed = []
    for seed in range(gaps.shape[2]):
        others = np.delete(gaps, seed, axis=2) if gaps.shape[2] > 1 else gaps
        widest = others.mean(axis=2).argmax(axis=1)
        by_seed.append(gaps[np.arange(len(STRATEGIES)), widest, seed].min())
    contrast = Contrast.of_values(by_seed, has_broken_run=False, limits=(-1, 1))
    return Evidence(list(gaps.mean(axis=2).max(axis=1)), contrast)


def ranking_survives_scale(runs: PaperRuns) -> Evidence:
    """Whether pairs of strategies keep their order: 1 if so, -1 if not, and 0 if they are equal.

    The mean of these is Kendall's tau between the two rankings.
    """
    small = settings([MNIST])
    large = settings([MNIST], at_scale=True)
    seeds = runs.seeds([PaperCell(FEDAVG, *small[0]), PaperCell(FEDAVG, *large[0])])
    first, second = np.array(list(combinations(range(len(STRATEGIES)), 2))).T

    def order(accuracy: np.ndarray) -> np.ndarray:
        return np.sign((accuracy[:, first] - accuracy[:, second]).round(12))

    of_means = order(_accuracies(runs, small).mean(axis=2))
    of_means *= order(_accuracies(runs, large).mean(axis=2))
    by_seed = order(_accuracies(runs, small, seeds)) * order(_accuracies(runs, large, seeds))
    contrast = Contrast.of_values(by_seed.mean(axis=(0, 1)), has_broken_run=False, limits=(-1, 1))
    return Evidence(list(of_means.ravel()), contrast)


def settings_of_control(runs: PaperRuns, control: str) -> list[Setting]:
    where = [setting for setting in settings() if runs.has(PaperCell(control, *setting))]
    if not where:
        raise NotTestedError(f"The row of {control} runs on none of the paper's settings.")
    return where


def noise_explains_loss(runs: PaperRuns) -> Evidence:
    """DP without noise, less the point halfway between DP and FedAvg."""
    pairs = [
        ([PaperCell(WITHOUT_NOISE, *own)], [PaperCell(DP, *own), PaperCell(FEDAVG, *own)])
        for own in settings_of_control(runs, WITHOUT_NOISE)
    ]
    return runs.compare(pairs)


def aggregation_slows_at_scale(runs: PaperRuns) -> Evidence:
    pairs = [
        ([PaperCell(strategy, MNIST, split, at_scale=True)], [PaperCell(strategy, MNIST, split)])
        for strategy, split in product(STRATEGIES, DISTRIBUTIONS)
    ]
    return runs.compare(pairs, AGGREGATION_TIME)
