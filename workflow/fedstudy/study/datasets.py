"""The kinds of dataset, and what planning knows of one before it is decoded."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field, field_validator

from fedstudy.errors import suggest
from fedstudy.study.fields import (
    PLUGIN,
    Count,
    Kind,
    Number,
    OneOrMore,
    Positive,
    Share,
    StudyMistakeError,
    Whole,
)
from fedstudy.study.settings import InputSettings
from fedstudy.study.spec import Spec, digest
from fedstudy.study.training import Training

Shape = tuple[int, int, int]  # channels, height, width
MODELS: dict[str, Shape] = {"mnist-cnn": (1, 28, 28), "cifar-cnn": (3, 32, 32), "lenet": (1, 28, 28)}
SAMPLE = "fashion-mnist-sample"


@dataclass(frozen=True)
class Official:
    reader: str  # torchvision's class
    shape: Shape
    examples: int
    classes: int
    checksum: str  # SHA-256 of the decoded arrays, or MD5 of the archive that torchvision verifies


OFFICIAL = {
    "mnist": Official(
        "MNIST",
        (1, 28, 28),
        60_000,
        10,
        "1e35582d42a90940c55b956deb61875c020b567ed20e3c5b174f52bf7809ed9b",
    ),
    "fashion-mnist": Official(
        "FashionMNIST",
        (1, 28, 28),
        60_000,
        10,
        "ece172613115fb18b120bec8f6c02271af90b8b8f0a5af5c51cbd5ceed68e619",
    ),
    "cifar10": Official("CIFAR10", (3, 32, 32), 50_000, 10, "c58f30108f718f92721af3b95e74349a"),
    "cifar100": Official("CIFAR100", (3, 32, 32), 50_000, 100, "eb9058c3a382ffc7106e4002c42a8d85"),
}


class Source(Spec):
    kind: str
    content: str  # a checksum of the data, whatever its place
    decoder: str  # a digest of the code that decodes it, where the checksum is of files
    shape: Shape
    examples: int
    classes: int
    owners: int | None = None  # how many real clients the data names
    path: Path
    url: str | None = None

    @property
    def key(self) -> str:
        return digest([self.content, self.decoder, self.shape])


Side = Annotated[Count, Field(le=4096)]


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


class Downloaded(DatasetKind):
    url: Annotated[str, Field(pattern=r"^https?://")] | None = None


class Local(DatasetKind):
    path: str


class Folder(Local):
    size: Annotated[OneOrMore[Side], Field(min_length=1, max_length=2)] | None = None
    channels: Whole | None = None

    @field_validator("channels")
    @classmethod
    def _grey_or_colour(cls, channels: int | None) -> int | None:
        if channels not in (None, 1, 3):
            raise ValueError("use 1 for grey or 3 for colour")
        return channels


DATASETS: dict[str, type[DatasetKind]] = {
    **dict.fromkeys(OFFICIAL, Downloaded),
    SAMPLE: DatasetKind,
    "folder": Folder,
    "npz": Local,
}
