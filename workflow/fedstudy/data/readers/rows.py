"""Fill in and standardise rows of numbers, with what the training rows alone show."""

from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fedstudy.core.errors import UserError
from fedstudy.data.store import NO_CLIENT, Dataset

ROUNDING = 1e-12  # a spread below this share of the mean is floating-point noise


class Column(NamedTuple):
    """One input value of each training and test example. NaN stands for a missing one."""

    train: np.ndarray
    test: np.ndarray
    least_spread: float = 0.0


def with_rows(
    dataset: Dataset, columns: Iterable[Column], width: int, standardize: str | None
) -> Dataset:
    """The dataset with these `width` columns as its inputs. They are needed one at a time."""
    train_groups, test_groups = _groups(dataset, by_client=standardize == "client")
    train = np.empty((len(train_groups), width), np.float32)
    test = np.empty((len(test_groups), width), np.float32)
    all_means = np.empty((train_groups.max() + 2, width))
    all_scales = np.empty_like(all_means)
    is_scaled = standardize != "none"
    for place, column in enumerate(columns):
        means, spreads = _statistics(column.train.astype(np.float64), train_groups)
        # A column that never varies in training teaches nothing, and becomes 0 in tests too.
        scales = np.where(spreads > 0, np.maximum(spreads, column.least_spread), np.inf)
        parts = ((train, column.train, train_groups), (test, column.test, test_groups))
        for rows, values, groups in parts:
            rows[:, place] = _prepared(values, means[groups], scales[groups] if is_scaled else None)
        all_means[:, place] = means
        all_scales[:, place] = scales
    return replace(
        dataset,
        train_inputs=train,
        test_inputs=test,
        column_means=all_means,
        column_scales=all_scales if is_scaled else None,
    )


def standardised(rows: np.ndarray, dataset: Dataset, group: int) -> np.ndarray:
    """Further rows, treated as the dataset's own rows of this group were."""
    assert dataset.column_means is not None
    scales = None if dataset.column_scales is None else dataset.column_scales[group]
    return _prepared(rows, dataset.column_means[group], scales).astype(np.float32)


def _prepared(values: np.ndarray, means: np.ndarray, scales: np.ndarray | None) -> np.ndarray:
    filled = np.where(np.isnan(values), means, values)
    return filled if scales is None else (filled - means) / scales


def _groups(dataset: Dataset, *, by_client: bool) -> tuple[np.ndarray, np.ndarray]:
    """The group whose statistics apply to each training example, and to each test example."""
    if not by_client:
        return np.zeros_like(dataset.train_labels), np.full_like(dataset.test_labels, NO_CLIENT)
    if dataset.owners is None or dataset.test_owners is None:
        raise UserError("'standardize: client' needs the client of each training and test example")
    return dataset.owners, dataset.test_owners


def _statistics(values: np.ndarray, groups: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each group's mean and standard deviation, and last those of all groups together.

    The last are what the index `NO_CLIENT` picks. They also stand in for a group's own where it
    has no value, or no two that differ.
    """
    count = groups.max() + 1
    is_present = ~np.isnan(values)
    values, groups = values[is_present], groups[is_present]
    if not len(values):
        return np.zeros(count + 1), np.zeros(count + 1)
    sizes = np.bincount(groups, minlength=count + 1)
    totals = np.bincount(groups, values, minlength=count + 1)
    means = np.where(sizes > 0, totals / sizes.clip(min=1), values.mean())
    squares = np.bincount(groups, (values - means[groups]) ** 2, minlength=count + 1)
    spreads = np.sqrt(squares / sizes.clip(min=1))
    pooled = values.std() if values.min() < values.max() else 0.0
    return means, np.where((spreads > ROUNDING * abs(means)) & (pooled > 0), spreads, pooled)
