"""Load one plug-in, and find what its key must cover. Each function runs in a child process."""

import hashlib
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch

from fedstudy.core.errors import UserError
from fedstudy.core.plugins import Plugins
from fedstudy.core.specs import Component, digest
from fedstudy.data.partitions import assign_clients
from fedstudy.planning.components import Findings
from fedstudy.planning.datasets import cached_dataset, load_plugin_dataset, source_of
from fedstudy.planning.isolation import show
from fedstudy.planning.layout import Cache
from fedstudy.study.dataset_kinds import Source
from fedstudy.training.hidden_state import checksum
from fedstudy.training.model import call_factory
from fedstudy.training.seeding import seed_globals


@contextmanager
def explaining(study_folder: Path) -> Iterator[Plugins]:
    """Plug-ins, whose every failure becomes a message with the user's file and line."""
    with Plugins(study_folder) as plugins:
        try:
            yield plugins
        except (Exception, SystemExit) as error:
            raise UserError(plugins.explain(error)) from error


def _probe(study_folder: Path, build: Callable[[Plugins], Any]) -> Findings:
    with explaining(study_folder) as plugins:
        seed_globals(0)
        return Findings.of(plugins, build(plugins))


def code(study_folder: Path, component: Component) -> Findings:
    """Any plug-in but a model, a distribution or a dataset is only imported."""

    def build(plugins: Plugins) -> None:
        plugins.load(component)

    return _probe(study_folder, build)


def model(study_folder: Path, component: Component, source: Source) -> Findings:
    """Native code can load weights unseen, so the freshly built model itself is hashed."""

    def build(plugins: Plugins) -> str:
        factory = plugins.load(component)
        builds = []
        for _ in range(2):
            seed_globals(0)
            data = (source.shape, source.classes, source.facts_for_models)
            builds.append(_contents(call_factory(factory, component.arguments, *data)))
        # What differs even under one seed is left out, or every plan would have other keys.
        return digest([first for first, second in zip(*builds, strict=False) if first == second])

    return _probe(study_folder, build)


def _contents(built: torch.nn.Module) -> list[Any]:
    attributes = [value for layer in built.modules() for value in vars(layer).values()]
    tensors = [*built.parameters(), *built.buffers(), *filter(torch.is_tensor, attributes)]
    layers = re.sub(r"0x[0-9a-f]+", "", repr(built))  # without addresses in memory
    return [layers, *(checksum(t) for t in tensors if not torch.nn.parameter.is_lazy(t))]


def distribution(
    study_folder: Path, component: Component, source: Source, clients: int, cache: Cache
) -> Findings:
    dataset = cached_dataset(source, cache, show)

    def build(plugins: Plugins) -> str:
        assigned = assign_clients(plugins.load(component), component.arguments, dataset, clients, 0)
        return hashlib.sha256(assigned.tobytes()).hexdigest()

    return _probe(study_folder, build)


def dataset(
    study_folder: Path, component: Component, options: dict[str, Any], cache: Cache
) -> Findings:
    """A plug-in's dataset is known by its arrays alone. They go straight into the cache."""

    def build(plugins: Plugins) -> Source:
        loaded = load_plugin_dataset(component, options, plugins)
        source = source_of(loaded, options)
        if not loaded.is_whole(cache.dataset(source.key)):
            loaded.save(cache.dataset(source.key))
        return source

    return _probe(study_folder, build)
