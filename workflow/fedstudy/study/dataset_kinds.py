"""The kinds of dataset, and what planning knows of one before it is decoded."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from pydantic import Field, field_validator

from fedstudy.core.specs import Spec, digest
from fedstudy.study.datasets import DatasetKind, Shape
from fedstudy.study.fields import (
    Count,
    OneOrMore,
    Whole,
)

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
