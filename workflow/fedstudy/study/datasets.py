"""The keys that every kind of dataset has, and those that rows and tokens add."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from fedstudy.core.forms import CLASSES, IMAGES, NEXT_TOKEN, ROWS, InputKind, TaskName
from fedstudy.core.settings import InputSettings
from fedstudy.study.augmentations import Augmentation
from fedstudy.study.fields import (
    Count,
    Kind,
    Number,
    OneOrMore,
    Open,
    Positive,
    Share,
    StudyMistakeError,
    Whole,
)
from fedstudy.study.metrics import SCORES, Accuracy, DatasetMetric, MetricKind, PluginMetric
from fedstudy.study.models import MODELS, BuiltInModel, Model, Shape
from fedstudy.study.training import Training

IMAGE_KEYS = ("mean", "std")
MOST_TOKENS = 1_000_000  # in a vocabulary


class DatasetKind(Kind):
    """A dataset, with the model that is trained on it and the way its examples are prepared."""

    model: Model | None = Field(
        default=None, description="The model to train. Without one, the first built-in that fits"
    )
    metric: DatasetMetric | None = Field(
        default=None,
        description="What ranks, compares and tunes the strategies. Without one, `accuracy`, or "
        "`rmse` for regression",
    )
    mean: OneOrMore[Number] = Field(
        default=[0.0],
        min_length=1,
        description="Subtracted after scaling to 0–1: one value, or one per channel",
    )
    std: OneOrMore[Positive] = Field(
        default=[1.0], min_length=1, description="Then divided by, likewise"
    )
    augment: OneOrMore[Augmentation] = Field(
        default=[], description="What changes each training example: `crop`, `flip` and plug-ins"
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

    @model_validator(mode="after")
    def _metric_suits_the_task(self) -> Self:
        metric = self.scored_by
        if self.task_name not in metric.tasks:
            suitable = [name for name, other in SCORES.items() if self.task_name in other.tasks]
            raise StudyMistakeError(
                ("metric",),
                f"{metric.kind} is for 'task: {metric.tasks[0]}', but the task is "
                f"{self.task_name}. Use {' or '.join(suitable)}",
            )
        if isinstance(metric, PluginMetric) and not metric.better:
            example = f"{{kind: {metric.kind}, better: higher}}"
            raise StudyMistakeError(("metric",), f"say which way is better, as in {example}")
        if self.target_accuracy and not isinstance(metric, Accuracy):
            message = f"this dataset is scored by {metric.kind}, not by accuracy. Remove the key"
            raise StudyMistakeError(("target_accuracy",), message)
        return self

    @property
    def task_name(self) -> str:
        return CLASSES

    @property
    def scored_by(self) -> MetricKind:
        """The named metric, or else the first built-in one that suits the task."""
        usual = next(name for name, metric in SCORES.items() if self.task_name in metric.tasks)
        return self.metric or SCORES[usual](kind=usual)

    def input_settings(self, shape: Shape, input_kind: str) -> InputSettings:
        built_in = [one.kind for one in self.augment if not one.is_plugin]
        if input_kind != IMAGES:
            objection = f"is for images, but the dataset holds {input_kind}. Remove it"
            if built_in:
                raise StudyMistakeError(("augment",), f"{built_in[0]} {objection}")
            for key in IMAGE_KEYS:
                if getattr(self, key) != DatasetKind.model_fields[key].default:
                    raise StudyMistakeError((key,), f"this key {objection}")
            return InputSettings()
        return InputSettings(
            mean=self._per_channel("mean", channels=shape[0]),
            std=self._per_channel("std", channels=shape[0]),
            crop="crop" in built_in,
            flip="flip" in built_in,
        )

    def _per_channel(self, key: str, channels: int) -> tuple[float, ...]:
        values = getattr(self, key)
        if len(values) not in (1, channels):
            raise StudyMistakeError((key,), f"give one value, or one per channel ({channels})")
        return tuple(values * channels if len(values) == 1 else values)

    def model_for(self, shape: Shape, input_kind: str) -> Kind:
        """The named model, or else the first built-in one that fits."""
        fitting = next(name for name, model in MODELS.items() if model.suits(shape, input_kind))
        model = self.model or MODELS[fitting](kind=fitting)
        if isinstance(model, BuiltInModel) and not model.suits(shape, input_kind):
            found = f"the dataset holds {input_kind}"
            if input_kind == IMAGES:
                channels, height, width = shape
                found = f"the images are {height}x{width} with {channels}"
            resize = ", or set 'size' and 'channels'" if self.kind == "folder" else ""
            raise StudyMistakeError(
                ("model",),
                f"{model.kind} takes {model.takes}, but {found}. To fix it, use {fitting}{resize}, "
                "or give your own as file.py:name",
            )
        return model


class AnyTask(DatasetKind):
    """A kind of dataset that may hold more than images with classes."""

    task: TaskName | None = Field(
        default=None,
        description="What the labels are: `classes`, which is the default, numbers for "
        "`regression`, or each position's `next-token`",
    )
    standardize: Literal["pooled", "client", "none"] | None = Field(
        default=None,
        description="For rows: scale each column by all training rows (`pooled`, the default), by "
        "each real client's own (`client`), or not at all (`none`)",
    )
    test_share: Annotated[Number, Field(gt=0, lt=1)] | None = Field(
        default=None,
        description="The share held out as the test set where there is none. By default 0.2",
    )
    split_seed: Annotated[Whole, Field(ge=0)] | None = Field(
        default=None, description="The seed that chooses those examples. By default 0"
    )

    @property
    def task_name(self) -> str:
        return self.task or CLASSES

    def reading_options(self) -> dict[str, Any]:
        """The keys that say how the data is read."""
        shared = {*DatasetKind.model_fields, "path", *(self.model_extra or {})}
        return self.model_dump(exclude=shared, exclude_none=True)


class Arrays(AnyTask):
    """A kind of dataset that is made from arrays of images, rows or tokens."""

    inputs: InputKind | None = Field(
        default=None,
        description="`images`, `rows` or `tokens`. Only two-dimensional whole numbers need it, "
        "unless the task or a built-in model shows which they are",
    )
    vocabulary: Annotated[Count, Field(le=MOST_TOKENS)] | None = Field(
        default=None, description="How many tokens there are. By default, the largest plus one"
    )
    padding: Annotated[Whole, Field(ge=0)] | None = Field(
        default=None, description="The token that fills up short sequences. It is never scored"
    )

    def reading_options(self) -> dict[str, Any]:
        options = super().reading_options()
        if isinstance(self.model, BuiltInModel) and self.task != NEXT_TOKEN:
            takes = self.model.input_kinds
            options["whole_numbers"] = ROWS if ROWS in takes else takes[0]
        return options


class PluginDataset(Arrays, Open):
    """A function that returns arrays or torch datasets."""
