"""The `training:` keys, which a dataset, an experiment and a strategy override in turn."""

from dataclasses import asdict
from typing import Annotated, Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from fedstudy.core.settings import TrainingSettings
from fedstudy.study.fields import (
    BelowOne,
    Count,
    NonNegative,
    Place,
    Section,
    Share,
    StudyMistakeError,
    Whole,
)
from fedstudy.study.listed_values import refuse_list

DEFAULT_HOLDOUT = 0.2
LEFT_WITH_SGD = ("momentum", "weight_decay")  # a layer that leaves SGD does not inherit these


Epochs = Annotated[Count, Field(le=1000)]
Steps = Annotated[Count, Field(le=1_000_000)]


def _require_one_length(epochs: int | None, steps: int | None) -> None:
    if epochs and steps:
        raise StudyMistakeError(("steps",), "it takes the place of epochs. Remove one of them")


class Training(Section):
    """How clients train. A dataset, an experiment and a strategy override these, in that order."""

    optimizer: Literal["adam", "adamw", "sgd"] | None = Field(
        default=None,
        description="`adam`, `adamw` or `sgd`. Each client starts a new one every round",
    )
    lr: NonNegative | None = Field(default=None, description="The clients' learning rate")
    lr_decay: Share | None = Field(
        default=None, description="After each round, `lr` is multiplied by this"
    )
    cosine_rounds: Annotated[Whole, Field(ge=0)] | None = Field(
        default=None,
        description="Over this many rounds, `lr` falls along half a cosine towards 0. Later rounds "
        "keep its last value. 0 is no schedule",
    )
    momentum: BelowOne | None = Field(default=None, description="For `sgd` only")
    weight_decay: NonNegative | None = Field(
        default=None,
        description="As in torch: `sgd` and `adam` add it to the gradient, and `adamw` shrinks the "
        "weights directly",
    )
    clip_grad_norm: NonNegative | None = Field(
        default=None,
        description="Before each step, the gradient is scaled down to this norm, with any terms "
        "that the method adds. 0 is no clipping",
    )
    batch_size: Annotated[Count, Field(le=1_000_000)] | None = Field(
        default=None,
        description="The last batch may be short. With BatchNorm, a last batch of one joins the "
        "one before",
    )
    epochs: Epochs | None = Field(
        default=None, description="Passes over a client's training examples in a round"
    )
    steps: Steps | None = Field(
        default=None,
        description="In place of `epochs`: the batches that every client takes in a round, from as "
        "many shuffled passes as that needs",
    )
    precision: Literal["float32", "bfloat16"] | None = Field(
        default=None,
        description="`bfloat16` trains under torch's autocast, which is faster for large models on "
        "hardware that has it. Weights, messages and tests stay in float32",
    )
    holdout: BelowOne | None = Field(
        default=None, description="The share of each client's examples that it never trains on"
    )

    _has_no_list = field_validator("*", mode="before")(refuse_list)

    @model_validator(mode="after")
    def _has_one_length(self) -> Self:
        _require_one_length(self.epochs, self.steps)
        return self


class Finetune(Section):
    """After the last round, each client trains on by itself, and is tested with the result."""

    epochs: Epochs | None = Field(
        default=None, description="Passes over its examples. By default 1"
    )
    steps: Steps | None = Field(default=None, description="Batches, in place of `epochs`")
    lr: NonNegative | None = Field(
        default=None, description="The learning rate. By default the first round's"
    )

    @model_validator(mode="after")
    def _has_one_length(self) -> Self:
        _require_one_length(self.epochs, self.steps)
        return self

    @property
    def changes(self) -> dict[str, Any]:
        """To the clients' training settings."""
        length = {"epochs": 0 if self.steps else 1, "steps": 0}
        return length | self.model_dump(exclude_none=True)


def defaults() -> dict[str, Any]:
    return asdict(TrainingSettings()) | {"steps": None, "holdout": DEFAULT_HOLDOUT}


def spelled_out(training: Training) -> dict[str, Any]:
    """A study's own keys, with the defaults of the others."""
    values = defaults() | training.model_dump(exclude_none=True)
    del values["epochs" if training.steps else "steps"]
    return values


def resolve(layers: list[tuple[Place, Training]]) -> tuple[TrainingSettings, float]:
    """The settings and the holdout share that result when later layers override earlier ones."""
    merged: dict[str, Any] = {}
    origin: dict[str, Place] = {}
    for place, layer in layers:
        given = layer.model_dump(exclude_none=True)
        if merged.get("optimizer") == "sgd" and layer.optimizer not in (None, "sgd"):
            merged = {key: value for key, value in merged.items() if key not in LEFT_WITH_SGD}
        if layer.epochs or layer.steps:  # either replaces the other
            merged |= {"epochs": 0, "steps": 0}
        merged |= given
        origin |= dict.fromkeys(given, place)
    holdout = merged.pop("holdout", DEFAULT_HOLDOUT)
    if merged.get("momentum") and merged.get("optimizer") != "sgd":
        message = "only sgd takes this key. Add 'optimizer: sgd', or remove it"
        raise StudyMistakeError((*origin["momentum"], "momentum"), message)
    return TrainingSettings(**merged), holdout
