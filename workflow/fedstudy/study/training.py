"""The `training:` keys, which a dataset, an experiment and a strategy override in turn."""

from dataclasses import asdict
from typing import Annotated, Any, Literal

from pydantic import Field

from fedstudy.core.settings import SGD_ONLY, TrainingSettings
from fedstudy.study.fields import BelowOne, Count, NonNegative, Place, Section, StudyMistakeError

DEFAULT_HOLDOUT = 0.2


class Training(Section):
    """How clients train. A dataset, an experiment and a strategy override these, in that order."""

    optimizer: Literal["adam", "sgd"] | None = Field(
        default=None, description="`adam` or `sgd`. Each client starts a new one every round"
    )
    lr: NonNegative | None = Field(default=None, description="The clients' learning rate")
    momentum: BelowOne | None = Field(default=None, description="For `sgd` only")
    weight_decay: NonNegative | None = Field(default=None, description="For `sgd` only")
    batch_size: Annotated[Count, Field(le=1_000_000)] | None = Field(
        default=None,
        description="The last batch may be short. With BatchNorm, a last batch of one joins the "
        "one before",
    )
    epochs: Annotated[Count, Field(le=1000)] | None = Field(
        default=None, description="Passes over a client's training examples in a round"
    )
    precision: Literal["float32", "bfloat16"] | None = Field(
        default=None,
        description="`bfloat16` trains under torch's autocast, which is faster for large models on "
        "hardware that has it. Weights, messages and tests stay in float32",
    )
    holdout: BelowOne | None = Field(
        default=None, description="The share of each client's examples that it never trains on"
    )


def defaults() -> dict[str, Any]:
    return asdict(TrainingSettings()) | {"holdout": DEFAULT_HOLDOUT}


def resolve(layers: list[tuple[Place, Training]]) -> tuple[TrainingSettings, float]:
    """The settings and the holdout share that result when later layers override earlier ones."""
    merged: dict[str, Any] = {}
    origin: dict[str, Place] = {}
    for place, layer in layers:
        given = layer.model_dump(exclude_none=True)
        if (merged.get("optimizer"), given.get("optimizer")) == ("sgd", "adam"):
            merged = {key: value for key, value in merged.items() if key not in SGD_ONLY}
        merged |= given
        origin |= dict.fromkeys(given, place)
    holdout = merged.pop("holdout", DEFAULT_HOLDOUT)
    for key in SGD_ONLY:
        if merged.get(key) and merged.get("optimizer") != "sgd":
            message = "only sgd takes this key. Add 'optimizer: sgd', or remove it"
            raise StudyMistakeError((*origin[key], key), message)
    return TrainingSettings(**merged), holdout
