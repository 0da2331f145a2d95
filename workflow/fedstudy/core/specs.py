"""Specs: all that a partition or a run is a pure function of. A spec holds no labels.

This file is in no key, so that a new field redoes no run. Nothing here may compute a result.
"""

import hashlib
import json
from functools import cached_property
from pathlib import PurePosixPath
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict


def digest(value: Any) -> str:
    """A short hash of anything that JSON can hold."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:20]


class Spec(BaseModel):
    """A value that cannot be changed, and that is stored as JSON."""

    model_config = ConfigDict(frozen=True, ser_json_inf_nan="constants")


class Component(Spec):
    """A function or class that a study names, such as a model or a strategy, with its arguments.

    `module` is a module of fedstudy or, for a plug-in, the path of a file as the study gives it.
    `code` is a digest of its source and of everything that it was seen to read.
    """

    module: str
    name: str
    code: str
    arguments: dict[str, Any] = {}

    @property
    def is_plugin(self) -> bool:
        return self.module.endswith(".py")

    @cached_property
    def key(self) -> str:
        """Leaves out a plug-in's folder, so that moving the file redoes nothing."""
        return digest([PurePosixPath(self.module).name, self.name, self.code, self.arguments])


def _for_key(value: Any) -> Any:
    if isinstance(value, list):
        return [_for_key(item) for item in value]
    return value.key if isinstance(value, Component | PartitionSpec) else value


def _key_of(spec: Spec, without: tuple[str, ...] = ()) -> str:
    """Empty fields are left out, so that a new optional field changes no existing key."""
    fields = {name: getattr(spec, name) for name in type(spec).model_fields if name not in without}
    used = {name: value for name, value in fields.items() if value not in (None, [], {})}
    return digest({name: _for_key(value) for name, value in used.items()})


class PartitionSpec(Spec):
    """How one dataset, named by its key, is shared among clients for one seed."""

    dataset: str
    distribution: Component
    clients: int
    holdout: float
    seed: int
    code: str  # a digest of the code that draws the holdout
    numpy: str  # its version, since its random streams may change

    @cached_property
    def key(self) -> str:
        return _key_of(self)


class RunSpec(Spec):
    """One strategy on one partition, from the initial model to the last round."""

    partition: PartitionSpec
    skew: Component | None = None  # changes each client's inputs
    input_kind: Component  # the class that makes batches of images, rows or tokens
    task: Component | None = None  # without one, classification
    metric: Component | None = None  # gives the run's score; without one, that is its accuracy
    inputs: dict[str, Any]  # fields of InputSettings
    augmentations: list[Component] = []  # plug-ins; `inputs` has the built-in ones
    training: dict[str, Any]  # fields of TrainingSettings
    model: Component
    facts_for_models: dict[str, Any] = {}  # of the data, beyond its shape and classes
    strategy: Component
    preaggregation: Component | None = None  # a strategy that wraps `strategy`
    server_optimizer: Component | None = None  # a strategy that wraps both of those
    client: Component | None = None  # the study's own
    strategy_client: Component | None = None  # the client side of a built-in method
    finetune: dict[str, Any] = {}  # the training settings that differ while fine-tuning
    compression: Component | None = None
    weighting: Literal["equal"] | None = None  # without it, clients count by their examples
    reference: str | None = None  # "centralized" or "local", for a run that does not federate
    attack: Component | None = None
    attackers: int | None = None
    metrics: list[Component] = []
    sampled: int  # clients a round; under Poisson sampling, their mean number, rounded
    poisson_rate: float | None = None  # without it, every round has exactly `sampled` clients
    dropout: float | None = None
    fewest_replies: int | None = None  # a round with fewer leaves a robust rule's model as it is
    eval_every: int | None = None  # without it, every round is tested
    rounds: int
    engine: Literal["auto", "plain", "uncompiled"]  # the last is for trials of plug-ins
    code: str  # a digest of the round loop and all that it imports
    versions: dict[str, str]
    revision: str | None = None  # set once something that the run read while training has changed

    @property
    def seed(self) -> int:
        return self.partition.seed

    @property
    def components(self) -> list[Component]:
        """Those that the run's own job loads."""
        single = [self.model, self.strategy, self.client, self.strategy_client, self.attack]
        of_data = [self.skew, self.input_kind, self.task, self.metric]
        of_server = [self.compression, self.preaggregation, self.server_optimizer]
        named = [*single, *of_server, *of_data, *self.augmentations, *self.metrics]
        return [component for component in named if component]

    @cached_property
    def key(self) -> str:
        """Leaves out `rounds`: a longer run is a shorter one carried on."""
        return _key_of(self, without=("rounds",))

    @property
    def name(self) -> str:
        return f"{self.key}/{self.rounds}"

    def changed(self, **fields: Any) -> "RunSpec":
        """A copy with other values. `model_copy` would keep the cached key."""
        current = {name: getattr(self, name) for name in RunSpec.model_fields}
        return RunSpec(**current | fields)
