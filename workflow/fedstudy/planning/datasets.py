"""Put a dataset into the cache, whether it is built in or comes from a plug-in."""

from collections.abc import Callable, Mapping

import numpy as np

from fedstudy.core.errors import UserError
from fedstudy.core.plugins import Plugins
from fedstudy.core.specs import Component
from fedstudy.data.readers.arrays import from_arrays
from fedstudy.data.sources import decode
from fedstudy.data.store import Dataset
from fedstudy.planning.layout import Cache
from fedstudy.study.dataset_kinds import Source


def load_plugin_dataset(reader: Component, plugins: Plugins) -> Dataset:
    arrays = plugins.load(reader)(**reader.arguments)
    if not isinstance(arrays, Mapping):
        raise UserError(
            f"{reader.name} must return a dictionary with x_train, y_train, x_test and y_test, not "
            f"{type(arrays).__name__}"
        )
    return from_arrays({name: np.asarray(array) for name, array in arrays.items()})


def cached_dataset(source: Source, cache: Cache, report: Callable[[str], None]) -> Dataset:
    """Decode it first if need be. A plug-in's dataset is stored when it is inspected."""
    index = cache.dataset(source.key)
    if not Dataset.is_whole(index):
        decode(source, report).save(index)
    return Dataset.open(index)
