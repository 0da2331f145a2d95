"""The `training:` keys, which a dataset, an experiment and a strategy override in turn."""

from typing import Annotated, Any, Literal

from pydantic import Field

from fedstudy.core.settings import TrainingSettings
from fedstudy.study.fields import BelowOne, Count, NonNegative, Place, Section, StudyMistakeError

DEFAULT_HOLDOUT = 0.2
SGD_ONLY = ("momentum", "weight_decay")


class Training(Section):
    optimizer: Literal["adam", "sgd"] | None = None
    lr: NonNegative | None = None
    momentum: BelowOne | None = None
    weight_decay: NonNegative | None = None
    batch_size: Annotated[Count, Field(le=1_000_000)] | None = None
    epochs: Annotated[Count, Field(le=1000)] | None = None
    holdout: BelowOne | None = None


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
    settings = TrainingSettings(**merged)
    for key in SGD_ONLY:
        if merged.get(key) and settings.optimizer != "sgd":
            message = "only sgd takes this key. Add 'optimizer: sgd', or remove it"
            raise StudyMistakeError((*origin[key], key), message)
    return settings, holdout
