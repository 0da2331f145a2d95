"""Try plug-ins on a few real examples. Each function runs in a child process."""

from dataclasses import replace
from inspect import isfunction
from pathlib import Path
from typing import Any

import cloudpickle
import numpy as np
import torch

from fedstudy.attacks.attack import Attack
from fedstudy.core.arguments import check_attributes, named_parameters
from fedstudy.core.errors import UserError, during
from fedstudy.core.misspellings import refuse_misspelt_methods
from fedstudy.core.plugins import Plugins
from fedstudy.core.source import parse
from fedstudy.core.specs import RunSpec
from fedstudy.data.client_tests import has_real_clients
from fedstudy.data.partitions import make_partition
from fedstudy.data.store import Dataset, Partition
from fedstudy.federation import assembly
from fedstudy.federation.simulation import Simulation
from fedstudy.federation.wrappers import unwrapped
from fedstudy.planning.datasets import cached_dataset
from fedstudy.planning.expansion import Entry
from fedstudy.planning.isolation import show
from fedstudy.planning.layout import Layout
from fedstudy.planning.probes import explaining
from fedstudy.study.dataset_kinds import Source
from fedstudy.training.client import Client
from fedstudy.training.model import BatchNorm

Runs = list[tuple[Entry, RunSpec]]
CPU = torch.device("cpu")
CLIENTS = 2
STEPS = 2
TEST_EXAMPLES_PER_CLASS = 2
CLIENT_HOOKS = [name for name, value in vars(Client).items() if isfunction(value)]
ATTACK_HOOKS = [name for name, value in vars(Attack).items() if isfunction(value)]
STRATEGY_HOOKS = [
    "configure_train",
    "aggregate_train",
    "configure_evaluate",
    "aggregate_evaluate",
    "merge_buffer",
]


def try_model(layout: Layout, source: Source, runs: Runs) -> None:
    """The model must take the data, and every batch that the runs' clients will give it."""
    dataset = cached_dataset(source, layout.cache, show)
    spec = runs[0][1]
    with explaining(layout.study_folder) as plugins:
        task = assembly.build_task(spec, plugins, dataset)
        targets = task.for_training(dataset.targets(test=False))
        examples = assembly.build_examples(spec, plugins, dataset.train_inputs, targets, CPU)
        sample = assembly.sample_of(examples)[0]
        model = assembly.model_builder(spec, plugins, task, sample)().train()
        task.inspect_outputs(model, sample.clone())
        if any(isinstance(layer, BatchNorm) for layer in model.modules()):
            try:
                model(sample[:1])
            except ValueError:
                _refuse_single_examples(dataset, runs, plugins)


def _refuse_single_examples(dataset: Dataset, runs: Runs, plugins: Plugins) -> None:
    problem = "the model's BatchNorm cannot train on one example, but"
    for entry, spec in runs:
        if spec.training["batch_size"] == 1:
            raise UserError(f"{problem} '{entry.strategy}' has a batch_size of 1. Raise it")
    by_partition = {spec.partition.key: (entry, spec) for entry, spec in runs}
    for entry, spec in by_partition.values():
        partition = _partition(spec, dataset, plugins)
        for client, own in enumerate(partition.examples(held_out=False)):
            if len(own) == 1:
                names = dataset.client_names if has_real_clients(dataset, partition) else None
                name = f" ('{names[client]}')" if names else ""
                raise UserError(
                    f"{problem} client {client}{name} has only one to train on, under "
                    f"'{entry.distribution}' with seed {entry.seed}. Give it more examples, "
                    "leave it out, or use GroupNorm"
                )


def try_run(layout: Layout, source: Source, runs: Runs) -> dict[str, str]:
    """Begin the first run, with a few clients and steps. Returns the user's files that it imported.

    The strategy's aggregation is not tried, since it may need every client's reply.
    """
    dataset = _with_few_test_examples(cached_dataset(source, layout.cache, show))
    first = runs[0][1]
    # For a few steps, neither compiling kernels nor importing torch's optimisers would pay.
    engine = "plain" if first.engine == "plain" else "uncompiled"
    spec = first.changed(engine=engine, poisson_rate=None)  # or round 1 might be empty
    with explaining(layout.study_folder) as plugins:
        by_tuning_point = {str(entry.tuned): (entry, other) for entry, other in runs}
        for entry, other in by_tuning_point.values():
            check_arguments(other, entry.attack, entry.tuned, plugins)
        simulation = Simulation(spec, dataset, _partition(spec, dataset, plugins), CPU, plugins)
        simulation.trainer.most_steps = STEPS
        with during("round 1"), np.errstate(all="ignore"):
            for message in simulation.begin_round(1)[:CLIENTS]:
                simulation.exchange([message])
                simulation.check_globals()  # shows what one client would pass on to the next
        simulation.final_measures(clients=1)
        with during("saving a checkpoint"):
            cloudpickle.dumps(simulation.state)
        return plugins.importer.frozen_sources()


def check_arguments(spec: RunSpec, attack: str, tuned: dict[str, Any], plugins: Plugins) -> None:
    """Refuse arguments and hooks that would silently do nothing. `attack` is the attack's label."""
    strategy = assembly.build_strategy(spec, plugins)
    method = assembly.build_method(spec, plugins)
    hooks: dict[type, list[str]] = {type(one): STRATEGY_HOOKS for one in unwrapped(strategy)}
    hooks[method.client] = CLIENT_HOOKS
    if spec.attack:
        with during(f"attack '{attack}'"):
            check_attributes(plugins.load(spec.attack), Attack, spec.attack.arguments)
        hooks[plugins.load(spec.attack)] = ATTACK_HOOKS
    sources = plugins.importer.sources.items()
    used = {word for path, source in sources for word in parse(source, Path(path).name).words}
    for cls, names in hooks.items():
        refuse_misspelt_methods(cls, names, used)
    takes = {spec.strategy.name: named_parameters(plugins.load(spec.strategy)).keys()}
    takes[method.client.__name__] = getattr(method.client, "__annotations__", {}).keys()
    given = spec.strategy.arguments.keys() | method.arguments.keys()
    tuned_training_keys = (tuned.keys() & spec.training.keys()) - given
    for name, parameters in takes.items():
        if key := min(parameters & tuned_training_keys, default=None):
            raise UserError(
                f"'{key}' is both a training key and an argument of {name}. To tune the argument, "
                f"also give '{key}' a value in the row"
            )


def _partition(spec: RunSpec, dataset: Dataset, plugins: Plugins) -> Partition:
    return make_partition(spec.partition, dataset, plugins.load(spec.partition.distribution))


def _with_few_test_examples(dataset: Dataset) -> Dataset:
    labels = dataset.test_labels
    by_class = (np.flatnonzero(labels == label) for label in np.unique(labels))
    kept = np.concatenate([examples[:TEST_EXAMPLES_PER_CLASS] for examples in by_class])
    return replace(
        dataset,
        test_inputs=dataset.test_inputs[kept],
        test_labels=labels[kept],
        test_targets=None if dataset.test_targets is None else dataset.test_targets[kept],
        test_owners=None,
    )
