"""Start a dataset from its labels and clients. Its inputs are put in afterwards."""

from dataclasses import replace
from itertools import pairwise

import numpy as np

from fedstudy.core.errors import UserError
from fedstudy.data.readers.names import number_classes, number_clients
from fedstudy.data.store import Dataset

RANGES = 10  # into which a regression's targets are cut, for sharing them out with a skew
NO_INPUTS = np.empty(0)


def of_classes(train: np.ndarray, test: np.ndarray) -> Dataset:
    classes = number_classes(train, test)
    return Dataset(NO_INPUTS, classes.train, NO_INPUTS, classes.test, classes.names)


def of_numbers(train: np.ndarray, test: np.ndarray) -> Dataset:
    """For regression. The labels are ranges that hold about equal shares of the training set."""
    if train.min() == train.max():
        raise UserError(f"all training examples have the label {train[0]:g}; a study needs two")
    tops = np.unique(np.quantile(train, np.arange(1, RANGES + 1) / RANGES, method="inverted_cdf"))
    names = [f"{low:.4g} to {high:.4g}" for low, high in pairwise([train.min(), *tops])]
    if len(set(names)) < len(names):
        names = [f"range {number}" for number in range(1, len(names) + 1)]
    train_ranges, test_ranges = (np.searchsorted(tops[:-1], values) for values in (train, test))
    dataset = Dataset(NO_INPUTS, train_ranges, NO_INPUTS, test_ranges, names)
    return replace(dataset, train_targets=train.astype(float), test_targets=test.astype(float))


def of_next_tokens(train: np.ndarray, test: np.ndarray) -> Dataset:
    train_labels, test_labels = (np.zeros(len(targets), np.int64) for targets in (train, test))
    dataset = Dataset(NO_INPUTS, train_labels, NO_INPUTS, test_labels, ["sequences"])
    return replace(dataset, train_targets=train, test_targets=test)


def with_clients(dataset: Dataset, train: np.ndarray, test: np.ndarray | None) -> Dataset:
    clients = number_clients(train, train[:0] if test is None else test)
    return replace(
        dataset,
        owners=clients.train,
        test_owners=None if test is None else clients.test,
        client_names=clients.names,
    )
