"""Build the parts of a run from what its spec names."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from flwr.serverapp.strategy import Strategy
from torch import nn

from fedstudy.core.arguments import call, check_attributes, instantiate
from fedstudy.core.errors import UserError
from fedstudy.core.randomness import derived_seed
from fedstudy.core.settings import InputSettings
from fedstudy.core.specs import RunSpec
from fedstudy.data.skew import skewed
from fedstudy.data.store import Dataset, Partition
from fedstudy.federation.adversary import Adversary
from fedstudy.federation.compression import Compressor, Uplink
from fedstudy.federation.sampling import expected_clients
from fedstudy.federation.wrappers import clipping_mod
from fedstudy.training.batches import Examples, Inputs
from fedstudy.training.client import Client
from fedstudy.training.engines.choice import choose_engine
from fedstudy.training.inputs.augmented import Augmented, Transform
from fedstudy.training.method import Method
from fedstudy.training.model import SharedModel, build_model, call_factory
from fedstudy.training.tasks import Task
from fedstudy.training.trainer import Trainer

if TYPE_CHECKING:
    from fedstudy.core.plugins import Plugins

SAMPLE_SIZE = 8  # real examples, on which a model's outputs and the engines are tried


def build_task(spec: RunSpec, plugins: "Plugins", dataset: Dataset) -> Task:
    if not spec.task:
        return Task(dataset.outputs)
    return plugins.load(spec.task)(dataset.outputs, **spec.task.arguments)


def with_feature_skew(
    spec: RunSpec, plugins: "Plugins", dataset: Dataset, partition: Partition
) -> Dataset:
    if not spec.skew:
        return dataset
    change = partial(plugins.load(spec.skew), **spec.skew.arguments)
    return skewed(dataset, partition, spec.seed, change)


def build_examples(
    spec: RunSpec, plugins: "Plugins", inputs: np.ndarray, targets: np.ndarray, device: torch.device
) -> Examples:
    input_kind, settings = plugins.load(spec.input_kind), InputSettings(**spec.inputs)
    if spec.augmentations:
        raw = input_kind(inputs, replace(settings, mean=(0.0,), std=(1.0,)), device)
        transforms = [_transform(plugins.load(one), one.arguments) for one in spec.augmentations]
        prepared: Inputs = Augmented(raw, transforms, settings)
    else:
        prepared = input_kind(inputs, settings, device)
    return Examples(prepared, torch.from_numpy(targets).to(device))


def _transform(named: Callable[..., Any], arguments: dict[str, Any]) -> Transform:
    return named(**arguments) if isinstance(named, type) else partial(named, **arguments)


def build_strategy(spec: RunSpec, plugins: "Plugins") -> Strategy:
    builder = plugins.load(spec.strategy)
    _refuse_legacy(builder)
    offered = {
        "num_clients": spec.partition.clients,
        "num_sampled_clients": spec.sampled,
        "expected_clients": expected_clients(spec),
    }
    strategy = call(builder, spec.strategy.arguments, offered)
    _refuse_legacy(strategy)
    if not isinstance(strategy, Strategy):
        raise UserError(f"{spec.strategy.name} must be a flwr.serverapp.strategy.Strategy")
    for wrapper in filter(None, [spec.preaggregation, spec.server_optimizer]):
        strategy = plugins.load(wrapper)(strategy, **wrapper.arguments)
    return strategy


def _refuse_legacy(strategy: Any) -> None:
    if hasattr(strategy, "aggregate_fit"):
        name = getattr(strategy, "__name__", type(strategy).__name__)
        raise UserError(
            f"{name} has aggregate_fit, so it is written for Flower's legacy flwr.server.strategy "
            "API. To port it, subclass flwr.serverapp.strategy.FedAvg instead; rename "
            "configure_fit to configure_train and aggregate_fit to aggregate_train(server_round, "
            "replies); read each reply's content['arrays'] and content['metrics']; return "
            "(ArrayRecord, MetricRecord); and drop initial_parameters, which fedstudy supplies"
        )


def build_method(spec: RunSpec, plugins: "Plugins") -> Method:
    return Method(
        client=plugins.load(spec.client) if spec.client else Client,
        arguments=spec.client.arguments if spec.client else {},
        strategy_client=plugins.load(spec.strategy_client) if spec.strategy_client else None,
        finetune=spec.finetune,
    )


def build_uplink(spec: RunSpec, plugins: "Plugins", strategy: Strategy) -> Uplink | None:
    if not spec.compression:
        return None
    if clipping_mod(strategy):
        raise UserError(
            "the strategy leaves clipping to its clients, but a compressed update can exceed the "
            "clip norm, which voids the privacy. Clip at the server, or remove compression"
        )
    compressor = plugins.load(spec.compression)
    check_attributes(compressor, Compressor, spec.compression.arguments)
    return Uplink(instantiate(compressor, spec.compression.arguments, {}), spec.seed)


def build_adversary(spec: RunSpec, plugins: "Plugins", dataset: Dataset) -> Adversary | None:
    if not (spec.attack and spec.attackers):
        return None
    attack = instantiate(plugins.load(spec.attack), spec.attack.arguments, {})
    attack.prepare(dataset)
    may_claim = spec.weighting != "equal"
    return Adversary(attack, spec.partition.clients, spec.attackers, spec.seed, may_claim)


def build_trainer(
    spec: RunSpec, plugins: "Plugins", task: Task, examples: Examples, members: list[np.ndarray]
) -> Trainer:
    method = build_method(spec, plugins)
    sample, targets = sample_of(examples)
    build = model_builder(spec, plugins, task, sample)
    for training in (True, False):  # some models return more in training than in testing
        task.inspect_outputs(build().train(training), sample.clone())
    engine = choose_engine(spec.engine, build, sample, targets)
    model = SharedModel(
        build=lambda: engine.prepare(build()),
        own_modules=lambda: {module.__name__ for module in plugins.modules},
    )
    engine.warm_up(has_own_loop=method.has_own_loop)
    return Trainer(model, task, examples, members, spec.seed, spec.training, method, engine)


def sample_of(examples: Examples) -> tuple[torch.Tensor, torch.Tensor]:
    """The inputs and targets of the first few examples."""
    indices = torch.arange(min(SAMPLE_SIZE, len(examples.targets)), device=examples.inputs.device)
    return examples.inputs.plain(indices), examples.targets[indices]


def model_builder(
    spec: RunSpec, plugins: "Plugins", task: Task, sample: torch.Tensor
) -> Callable[[], nn.Module]:
    """A function that gives the run's initial model, the same each time."""
    factory = plugins.load(spec.model)

    def make() -> nn.Module:
        data = (tuple(sample.shape[1:]), task.classes, spec.facts_for_models)
        return call_factory(factory, spec.model.arguments, *data)

    return lambda: build_model(make, derived_seed(spec.seed, "model"), sample)
