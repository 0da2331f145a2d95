"""Choose a test set for data that has none."""

import numpy as np

from fedstudy.core.errors import UserError
from fedstudy.core.randomness import stream
from fedstudy.data.readers.options import DEFAULT_TEST_SHARE, Options


def held_out(count: int, groupings: list[np.ndarray], options: Options) -> np.ndarray:
    """Whether each example is for testing.

    Each grouping, such as the clients or the classes, has a value for each example. Every group
    gives its share as nearly as whole numbers allow, and keeps an example to train on.
    """
    share = options.test_share or DEFAULT_TEST_SHARE
    rng = stream(options.split_seed, "test share")
    groups = [np.unique(values, return_inverse=True)[1] for values in groupings]
    # Line the examples up group by group, and pick at even steps along that line.
    line = np.lexsort([rng.random(count), *reversed(groups)])
    picks_so_far = np.floor(np.arange(count + 1) * share + rng.random())
    is_test = np.empty(count, bool)
    is_test[line] = np.diff(picks_so_far) > 0
    for group in groups:
        first_members = np.unique(group, return_index=True)[1]
        trains = np.bincount(group, weights=~is_test) > 0
        is_test[first_members[~trains]] = False
    if is_test.all() or not is_test.any():
        raise UserError(f"there are too few examples to hold out a 'test_share' of {share:g}")
    return is_test


def refuse_test_share(options: Options) -> None:
    if options.test_share is not None:
        raise UserError("it has a test set of its own, so remove 'test_share'")
