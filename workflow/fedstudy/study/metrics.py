"""The metric that scores a dataset, and metrics of the user's own."""

from typing import Annotated, ClassVar, Literal

from pydantic import Field

from fedstudy.core.forms import CLASSES, NEXT_TOKEN, REGRESSION
from fedstudy.core.metrics import FRACTION, Score
from fedstudy.study.fields import AS_TYPED, Kind, Open, by_kind

MODULE = "fedstudy.training.scores"


class MetricKind(Kind):
    """A way to score a model's predictions."""

    tasks: ClassVar[tuple[str, ...]] = (CLASSES,)  # for which it is defined
    words: ClassVar[str]
    short: ClassVar[str]

    @property
    def score(self) -> Score:
        return Score(self.kind, self.words, self.short, FRACTION, "higher")


class Accuracy(MetricKind):
    """The share of right answers."""

    tasks = (CLASSES, NEXT_TOKEN)
    words = "accuracy"
    short = "Acc."


class BalancedAccuracy(MetricKind):
    """The mean recall over the classes."""

    builder = f"{MODULE}:balanced_accuracy"
    words = "balanced accuracy"
    short = "Bal. acc."


class MacroF1(MetricKind):
    """The mean F1 over the classes."""

    builder = f"{MODULE}:macro_f1"
    words = "macro F1"
    short = "F1"


class Auc(MetricKind):
    """The area under the ROC curve. For several classes, the mean of each against the rest."""

    builder = f"{MODULE}:auc"
    words = "AUC"
    short = "AUC"


class Rmse(MetricKind):
    """The root of the mean squared error, in the unit of the labels."""

    builder = f"{MODULE}:rmse"
    tasks = (REGRESSION,)

    @property
    def score(self) -> Score:
        return Score(self.kind, "RMSE", "RMSE", "", "lower")


class PluginMetric(MetricKind, Open):
    """A function of (scores, targets) that returns a number."""

    tasks = (CLASSES, REGRESSION, NEXT_TOKEN)
    meaning: str = Field(default="", description="What it measures, for captions")
    unit: str = Field(default="", description="Its unit. `fraction` is shown in percent")
    better: Literal["higher", "lower"] | None = Field(
        default=None,
        description="`higher` or `lower`, if either is better. A dataset's `metric` needs it",
    )

    @property
    def score(self) -> Score:
        name = self.kind.rpartition(":")[2]
        return Score(self.kind, name, name, self.unit, self.better or "higher")


# A dataset that names no metric gets the first that suits its task.
SCORES: dict[str, type[MetricKind]] = {
    "accuracy": Accuracy,
    "balanced_accuracy": BalancedAccuracy,
    "macro_f1": MacroF1,
    "auc": Auc,
    "rmse": Rmse,
}
DatasetMetric = Annotated[MetricKind, by_kind(SCORES, PluginMetric), AS_TYPED]
