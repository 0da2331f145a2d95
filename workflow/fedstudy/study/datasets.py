"""The keys that every kind of dataset has."""

from typing import Any, Literal

from pydantic import Field, field_validator

from fedstudy.core.settings import InputSettings
from fedstudy.study.fields import Kind, Number, OneOrMore, Open, Positive, Share, StudyMistakeError
from fedstudy.study.models import MODELS, BuiltInModel, Model
from fedstudy.study.training import Training

Shape = tuple[int, int, int]  # channels, height, width


class DatasetKind(Kind):
    """A dataset, with the model that is trained on it and the way its examples are prepared."""

    model: Model | None = Field(
        default=None, description="The model to train. Without one, the first built-in that fits"
    )
    mean: OneOrMore[Number] = Field(
        default=[0.0], description="Subtracted after scaling to 0–1: one value, or one per channel"
    )
    std: OneOrMore[Positive] = Field(default=[1.0], description="Then divided by, likewise")
    augment: OneOrMore[Literal["crop", "flip"]] = Field(
        default=[],
        description="`crop` (at random, after padding the raw image with 4 zeros) and `flip` "
        "(horizontal)",
    )
    training: Training = Field(default=Training(), description="Training keys for this dataset")
    target_accuracy: Share | None = Field(
        default=None,
        description="A fraction, for rounds and bytes to a target. Without one, 95% of the "
        "baseline's accuracy",
    )

    @field_validator("augment", mode="before")
    @classmethod
    def _none_is_empty(cls, value: Any) -> Any:
        return [] if value in (None, "none") else value

    def inputs(self, shape: Shape) -> InputSettings:
        return InputSettings(
            mean=self._per_channel("mean", channels=shape[0]),
            std=self._per_channel("std", channels=shape[0]),
            crop="crop" in self.augment,
            flip="flip" in self.augment,
        )

    def _per_channel(self, key: str, channels: int) -> tuple[float, ...]:
        values = getattr(self, key)
        if len(values) not in (1, channels):
            raise StudyMistakeError((key,), f"give one value, or one per channel ({channels})")
        return tuple(values * channels if len(values) == 1 else values)

    def model_for(self, shape: Shape) -> Kind:
        """The named model, or else the first built-in one that fits."""
        fitting = next(name for name, model in MODELS.items() if model.fits(shape))
        model = self.model or MODELS[fitting](kind=fitting)
        if isinstance(model, BuiltInModel) and not model.fits(shape):
            channels, height, width = shape
            resize = ", or set 'size' and 'channels'" if self.kind == "folder" else ""
            raise StudyMistakeError(
                ("model",),
                f"{model.kind} takes {model.takes}, but the images are {height}x{width} with "
                f"{channels}. To fix it, use {fitting}{resize}, or give your own as file.py:name",
            )
        return model


class PluginDataset(DatasetKind, Open):
    """A function that returns the arrays of an `npz` dataset, by name."""
