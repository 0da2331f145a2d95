"""The kinds of dataset, and what planning knows of one before it is decoded."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field, JsonValue, field_validator

from fedstudy.core.forms import CLASSES, IMAGES, NEXT_TOKEN, ROWS, TOKENS
from fedstudy.core.specs import Spec, digest
from fedstudy.study.datasets import AnyTask, Arrays, DatasetKind
from fedstudy.study.fields import Count, Number, OneOrMore, Whole
from fedstudy.study.models import Shape

SAMPLE = "fashion-mnist-sample"


@dataclass(frozen=True)
class Official:
    """What is known of a public dataset before it is downloaded."""

    reader: str  # torchvision's class
    shape: Shape
    examples: int
    classes: int
    checksum: str  # MNIST's kind: SHA-256 of the decoded arrays. CIFAR: MD5 of the archive


OFFICIAL = {
    "mnist": Official(
        reader="MNIST",
        shape=(1, 28, 28),
        examples=60_000,
        classes=10,
        checksum="1e35582d42a90940c55b956deb61875c020b567ed20e3c5b174f52bf7809ed9b",
    ),
    "fashion-mnist": Official(
        reader="FashionMNIST",
        shape=(1, 28, 28),
        examples=60_000,
        classes=10,
        checksum="ece172613115fb18b120bec8f6c02271af90b8b8f0a5af5c51cbd5ceed68e619",
    ),
    "cifar10": Official(
        reader="CIFAR10",
        shape=(3, 32, 32),
        examples=50_000,
        classes=10,
        checksum="c58f30108f718f92721af3b95e74349a",
    ),
    "cifar100": Official(
        reader="CIFAR100",
        shape=(3, 32, 32),
        examples=50_000,
        classes=100,
        checksum="eb9058c3a382ffc7106e4002c42a8d85",
    ),
}


class ValueSummary(Spec):
    """The training inputs' values before `mean` and `std` apply, with 255 as 1 for bytes."""

    are_floats: bool
    lowest: float
    highest: float
    mean: list[float]  # of each channel
    std: list[float]


class Source(Spec):
    """What a dataset holds, where it is and how to decode it."""

    kind: str
    content: str  # a checksum of the data, whatever its place; results are compared by it
    decoder: str  # a digest of the code and libraries that decode it
    shape: Shape
    examples: int
    classes: int  # how many scores a model gives for one answer
    input_kind: str = IMAGES
    task: str = CLASSES
    task_arguments: dict[str, JsonValue] = {}  # what the task's class must know of the data
    vocabulary: int | None = None
    columns: list[str] | None = None  # of a table's rows, as a model gets them
    scaling: str | None = None  # a checksum of how rows were standardised
    owners: int | None = None  # how many real clients the data names
    client_names: list[str] | None = None
    test_owners: str | None = None  # a checksum of the test examples' clients, where known
    values: ValueSummary | None = None  # known only for data that planning reads whole
    path: Path
    url: str | None = None
    options: dict[str, JsonValue] = {}  # for the reader; `content` reflects their effect

    @property
    def key(self) -> str:
        clients = [self.client_names, self.test_owners]
        return digest([self.content, self.decoder, self.shape, *clients, self.scaling])

    @property
    def facts_for_models(self) -> dict[str, JsonValue]:
        """What a model's function may ask for by name, beyond the shape and the classes."""
        if self.input_kind == ROWS:
            return {"in_features": self.shape[0], "task": self.task}
        if self.input_kind == TOKENS:
            padding = self.options.get("padding")
            return {"vocab_size": self.vocabulary, "padding": padding, "task": self.task}
        return {}


Side = Annotated[Count, Field(le=4096)]
# YAML reads a column called 2020, or the mark -9, as a number.
Word = Annotated[str, Field(coerce_numbers_to_str=True)]
Level = Literal["class", "client", "other"]


class Downloaded(DatasetKind):
    """A public dataset, read from `data_dir` or downloaded into it."""

    url: Annotated[str, Field(pattern=r"^https?://")] | None = Field(
        None, description="The archive's address, or its folder's, in place of the usual mirrors."
    )


class Sample(DatasetKind):
    """The 3,600 training and 1,000 test images of Fashion-MNIST that come with fedstudy."""


class Npz(Arrays):
    """Arrays of images, rows or tokens, with their labels, in one .npz file."""

    path: str = Field(description="The file, relative to the study file.")
    ignore: OneOrMore[str] = Field([], description="Names of arrays to leave out.")


class Leaf(Arrays):
    """LEAF's JSON files, with their users as clients."""

    path: str = Field(
        description="A folder with train/ and test/, or one file, relative to the study file."
    )


class Table(AnyTask):
    """A CSV, TSV or Parquet file with a row for each example."""

    path: str = Field(description="The file, relative to the study file.")
    label: Word = Field(description="The column to predict.")
    client: Word | None = Field(None, description="The column with each row's real client.")
    split: Word | None = Field(None, description="The column that says `train` or `test`.")
    ignore: OneOrMore[Word] = Field([], description="Columns to leave out.")
    categorical: OneOrMore[Word] = Field(
        [], description="Columns that hold categories, whatever they look like."
    )
    numeric: OneOrMore[Word] = Field(
        [], description="Columns of numbers to use, although they look like identifiers."
    )
    missing: OneOrMore[Word] = Field(
        [], description="Words or numbers that mark a missing value, besides the usual ones."
    )
    decimal: Literal[".", ","] | None = Field(
        None, description="The decimal mark. By default, the one that the file shows."
    )

    @field_validator("task")
    @classmethod
    def _not_for_tokens(cls, task: str | None) -> str | None:
        if task == NEXT_TOKEN:
            raise ValueError("a table holds no sequences. Use 'kind: npz' or 'kind: leaf'")
        return task


class Folder(DatasetKind):
    """Image files in a folder for each class."""

    path: str = Field(description="The top folder, relative to the study file.")
    size: Annotated[OneOrMore[Side], Field(min_length=1, max_length=2)] | None = Field(
        None, description="Resize the images to this side, or to [height, width]."
    )
    channels: Whole | None = Field(
        None, description="1 for grey or 3 for colour. By default, grey if all images are."
    )
    bits: Annotated[Whole, Field(ge=8, le=31)] | None = Field(
        None, description="The bits that 16- and 32-bit files use. By default, what they need."
    )
    levels: OneOrMore[Level] | None = Field(
        None, description="What each level of folders in train/ names, such as [client, class]."
    )
    test_share: Annotated[Number, Field(gt=0, lt=1)] | None = Field(
        None, description="The share held out as the test set where there is none. By default 0.2."
    )
    split_seed: Annotated[Whole, Field(ge=0)] = Field(
        0, description="The seed that chooses the images for `test_share`."
    )
    ignore: OneOrMore[str] = Field(
        [], description="Names or patterns of files and folders to leave out."
    )

    @field_validator("channels")
    @classmethod
    def _grey_or_colour(cls, channels: int | None) -> int | None:
        if channels not in (None, 1, 3):
            raise ValueError("use 1 for grey or 3 for colour")
        return channels

    @field_validator("levels")
    @classmethod
    def _one_class_level(cls, levels: list[Level] | None) -> list[Level] | None:
        if levels is not None and (levels.count("class") != 1 or levels.count("client") > 1):
            raise ValueError("list 'class' once and 'client' at most once, as in [client, class]")
        return levels


DATASETS: dict[str, type[DatasetKind]] = {
    **dict.fromkeys(OFFICIAL, Downloaded),
    SAMPLE: Sample,
    "folder": Folder,
    "npz": Npz,
    "table": Table,
    "leaf": Leaf,
}
