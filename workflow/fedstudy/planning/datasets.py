"""Put a dataset into the cache, whether it is built in or comes from a plug-in."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from fedstudy.core.plugins import Plugins
from fedstudy.core.specs import Component
from fedstudy.data.readers.arrays import from_arrays
from fedstudy.data.readers.options import Options
from fedstudy.data.sources import decode, facts_of
from fedstudy.data.store import Dataset
from fedstudy.planning.layout import Cache
from fedstudy.study.dataset_kinds import Source


def load_plugin_dataset(reader: Component, options: dict[str, Any], plugins: Plugins) -> Dataset:
    """`options` are the row's keys that say how its arrays are read."""
    # These load torch, which the job for a built-in dataset does without.
    from fedstudy.data.readers.torch_datasets import as_arrays
    from fedstudy.training.seeding import seed_globals

    seed_globals(0)  # so that a random split is the same in planning and in the job
    returned = plugins.load(reader)(**reader.arguments)
    return from_arrays(as_arrays(returned), Options(**options))


def source_of(dataset: Dataset, options: dict[str, Any]) -> Source:
    """A plug-in's dataset is known by its arrays alone."""
    return Source(kind="plug-in", decoder="", path=Path(), options=options, **facts_of(dataset))


def cached_dataset(source: Source, cache: Cache, report: Callable[[str], None]) -> Dataset:
    """Decode it first if need be. A plug-in's dataset is stored when it is inspected."""
    index = cache.dataset(source.key)
    if not Dataset.is_whole(index):
        decode(source, report).save(index)
    return Dataset.open(index)
