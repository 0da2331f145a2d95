"""What a job is a pure function of. Specs hold no labels and no locations."""

import hashlib
import json
from functools import cached_property
from typing import Any

from pydantic import BaseModel, ConfigDict

from fedstudy.core.settings import InputSettings, TrainingSettings


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:20]


class Spec(BaseModel):
    model_config = ConfigDict(frozen=True, ser_json_inf_nan="constants")


class Part(Spec):
    """A function or class, the arguments to call it with, and a digest of its source."""

    module: str
    name: str
    code: str
    plugin: bool = False
    arguments: dict[str, Any] = {}


class PartitionSpec(Spec):
    dataset: str
    distribution: Part
    clients: int
    holdout: float
    seed: int
    numpy: str

    @cached_property
    def key(self) -> str:
        return digest(self.model_dump())


class RunSpec(Spec):
    partition: PartitionSpec
    inputs: InputSettings
    model: Part
    training: TrainingSettings
    strategy: Part
    client: Part | None
    attack: Part | None
    sampled: int
    rounds: int
    code: str
    versions: dict[str, str]

    @property
    def seed(self) -> int:
        return self.partition.seed

    @cached_property
    def key(self) -> str:
        """Leaves out `rounds`: a longer run is a shorter one carried on."""
        return digest(self.model_dump(exclude={"rounds"}))

    @property
    def name(self) -> str:
        return f"{self.key}/{self.rounds}"
