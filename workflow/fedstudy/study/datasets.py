"""The keys that every kind of dataset has."""

from typing import Any, Literal

from pydantic import field_validator

from fedstudy.core.errors import suggest
from fedstudy.core.settings import InputSettings
from fedstudy.study.fields import (
    PLUGIN,
    Kind,
    Number,
    OneOrMore,
    Positive,
    Share,
    StudyMistakeError,
)
from fedstudy.study.training import Training

Shape = tuple[int, int, int]  # channels, height, width
MODELS: dict[str, Shape] = {
    "mnist-cnn": (1, 28, 28),
    "cifar-cnn": (3, 32, 32),
    "lenet": (1, 28, 28),
}


class DatasetKind(Kind):
    model: str | None = None
    mean: OneOrMore[Number] = [0.0]
    std: OneOrMore[Positive] = [1.0]
    augment: OneOrMore[Literal["crop", "flip"]] = []
    training: Training = Training()
    target_accuracy: Share | None = None

    @field_validator("augment", mode="before")
    @classmethod
    def _none_is_empty(cls, value: Any) -> Any:
        return [] if value in (None, "none") else value

    @field_validator("model")
    @classmethod
    def _known_model(cls, model: str | None) -> str | None:
        if model is not None and model not in MODELS and not PLUGIN.fullmatch(model):
            raise ValueError(f"unknown model. {suggest(model, [*MODELS, 'file.py:function'])}")
        return model

    def inputs(self, shape: Shape) -> InputSettings:
        channels = shape[0]
        for key, values in (("mean", self.mean), ("std", self.std)):
            if len(values) not in (1, channels):
                raise StudyMistakeError((key,), f"give one value, or one per channel ({channels})")
        mean, std = (tuple(v * (channels // len(v))) for v in (self.mean, self.std))
        return InputSettings(mean, std, "crop" in self.augment, "flip" in self.augment)

    def model_for(self, shape: Shape) -> str:
        """The named model, or else the built-in one that fits."""
        fitting = next((name for name, takes in MODELS.items() if takes == shape), None)
        model = self.model or fitting
        if model is not None and MODELS.get(model, shape) == shape:
            return model
        fixes = [f"use {fitting}"] if fitting else []
        if self.kind == "folder":
            channels, size, _ = MODELS[model or "cifar-cnn"]
            fixes.append(f"set 'size: {size}' and 'channels: {channels}'")
        fixes.append("give your own model as file.py:function")
        problem = f"{model} takes {_words(MODELS[model])}, but" if model else "none fits, since"
        message = f"{problem} the images are {_words(shape)}. To fix it, {', or '.join(fixes)}"
        raise StudyMistakeError(("model",), message)


def _words(shape: Shape) -> str:
    channels, height, width = shape
    return f"{height}x{width} with {channels} channel{'s' * (channels > 1)}"
