"""A study as its author writes it."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Callable
from typing import Annotated, Any, Literal, Self

from pydantic import Field, SerializeAsAny, field_serializer, field_validator, model_validator

from fedstudy.core.errors import suggest
from fedstudy.core.metrics import is_reserved
from fedstudy.core.settings import TrainingSettings
from fedstudy.core.specs import digest
from fedstudy.study.attacks import ATTACKS, NoAttack, PluginAttack
from fedstudy.study.dataset_kinds import DATASETS
from fedstudy.study.datasets import DatasetKind, PluginDataset
from fedstudy.study.distributions import DISTRIBUTIONS, Distribution, Iid, PluginDistribution
from fedstudy.study.experiments import Experiment, Experiments, Seeds, folded, unfolded
from fedstudy.study.fields import (
    Kind,
    Label,
    NonNegative,
    OneOrMore,
    Place,
    Positive,
    Section,
    Share,
    StudyMistakeError,
    T,
    by_kind,
)
from fedstudy.study.listed_values import ListedValue, refuse_list
from fedstudy.study.metrics import PluginMetric
from fedstudy.study.strategies import STRATEGIES, FedAvg
from fedstudy.study.strategy_row import PluginStrategy, StrategyKind
from fedstudy.study.training import Training, resolve

MOST_RUNS = 20_000
SETTING_AXES = ("datasets", "distributions", "attacks")
LABELLED_AXES = (*SETTING_AXES, "strategies")
AXES = (*LABELLED_AXES, "seeds")
LABELS = ("experiment", "dataset", "distribution", "attack", "strategy")  # together, one cell
AXIS_OF = dict(zip(LABELS[1:], LABELLED_AXES, strict=True))
PLACES = {"data_dir", "results_dir", "device"}  # these say where things are, and change no result


Labelled = Annotated[dict[Label, T], Field(min_length=1)]
DatasetRow = Annotated[SerializeAsAny[DatasetKind], by_kind(DATASETS, PluginDataset)]
DistributionRow = Annotated[
    SerializeAsAny[Distribution], by_kind(DISTRIBUTIONS, PluginDistribution)
]
AttackRow = Annotated[SerializeAsAny[Kind], by_kind(ATTACKS, PluginAttack)]
StrategyRow = Annotated[SerializeAsAny[StrategyKind], by_kind(STRATEGIES, PluginStrategy)]
MetricRow = Annotated[PluginMetric, by_kind({}, PluginMetric)]


class Network(Section):
    """Each client's link to the server, from which a transfer time is modelled."""

    mbps: Positive = Field(description="Its speed, in megabits a second")
    latency_ms: NonNegative = Field(default=0.0, description="Its delay each way, in milliseconds")


class Study(Section):
    """A study file. The keys under `datasets`, `strategies` and the like are labels of your own."""

    name: str = Field(description="The folder under `results_dir`. Without one, the file's name")
    seeds: Seeds = Field(
        default=[0, 1, 2],
        description="A list. One seed gives every strategy the same partition, initial model and "
        "batches",
    )
    tuning_seeds: Seeds | None = Field(
        default=None,
        description="Tune on these seeds, and then run only the chosen settings on `seeds`",
    )
    training: Training = Field(default=Training(), description="How clients train")
    participation: Share = Field(
        default=1.0,
        description="The share of clients sampled each round, rounded, and at least one client",
    )
    datasets: Labelled[DatasetRow] = Field(description="The datasets, by label")
    distributions: Labelled[DistributionRow] = Field(
        default={"IID": Iid(kind="iid")},
        description="Ways to share the data among clients, by label",
    )
    attacks: Labelled[AttackRow] = Field(
        default={"none": NoAttack(kind="none")}, description="The attacks, by label"
    )
    strategies: Labelled[StrategyRow] = Field(
        default={"FedAvg": FedAvg(kind="fedavg")},
        description="The strategies, by label. The first is the baseline",
    )
    experiments: Labelled[Experiment] = Field(
        default={"main": Experiment()}, description="The experiments, by label"
    )
    metrics: dict[Label, MetricRow] = Field(
        default={}, description="Metrics of your own, by the name of their column"
    )
    network: Network | None = Field(default=None, description="Adds a modelled transfer time")
    delta: Positive = Field(default=1e-5, lt=1, description="The δ at which ε is reported")
    published: str | None = Field(default=None, description="A CSV file of values to compare with")
    engine: Literal["auto", "plain"] = Field(
        default="auto",
        description="`auto` takes the fastest engine that is shown to train as plain torch does. "
        "`plain` is plain torch, for checking that",
    )
    rules: OneOrMore[str] = Field(default=[], description="Files with Snakemake rules of your own")
    data_dir: str = Field(default="data", description="A torchvision root. It may be read-only")
    results_dir: str = Field(
        default="results", description="Holds the study's folder and the cache that studies share"
    )
    device: Literal["auto", "cpu", "cuda"] = Field(
        default="auto",
        description="`auto` is `cuda` if there is a GPU, else `cpu`. `cuda` without a working GPU "
        "is an error",
    )

    @field_validator("name")
    @classmethod
    def _folder_name(cls, name: str) -> str:
        name = unicodedata.normalize("NFC", name)
        if name.lower() in ("cache", "reference"):
            raise ValueError(f"results/{name.lower()} is reserved; choose another name")
        if not re.fullmatch(r"\w[\w .+()-]{0,79}", name):
            raise ValueError(
                "the name becomes a folder: use up to 80 letters, digits, spaces and _.+()-"
            )
        return name

    @field_validator("metrics")
    @classmethod
    def _names_are_free(cls, metrics: dict[str, PluginMetric]) -> dict[str, PluginMetric]:
        if taken := next(filter(is_reserved, metrics), None):
            raise StudyMistakeError((taken,), "fedstudy has a column of this name; choose another")
        return metrics

    _has_one_participation = field_validator("participation", mode="before")(refuse_list)

    @field_validator("experiments", mode="wrap")
    @classmethod
    def _unfolded(cls, typed: Any, validate: Callable[[Any], Experiments]) -> Experiments:
        return unfolded(typed, validate)

    @field_serializer("experiments", mode="wrap")
    def _folded(self, experiments: Experiments, dump: Callable[[Experiments], Any]) -> Any:
        return folded(experiments, dump(experiments))

    @model_validator(mode="after")
    def _experiments_are_valid(self) -> Self:
        for label in self.experiments:
            for axis in LABELLED_AXES:
                known = getattr(self, axis)
                if unknown := [row for row in self.axis(label, axis) if row not in known]:
                    message = f"no such label as '{unknown[0]}'. {suggest(unknown[0], known)}"
                    raise StudyMistakeError(self.as_typed(("experiments", label, axis)), message)
            if shared := sorted({*self.axis(label, "seeds")} & {*(self.tuning_seeds or [])}):
                message = f"{shared[0]} is also a seed of experiment '{label}'. Tune on other seeds"
                raise StudyMistakeError(("tuning_seeds",), message)
        if (runs := sum(map(self._count_runs, self.experiments))) > MOST_RUNS:
            message = f"the grid has {runs:,} runs, and the limit is {MOST_RUNS:,}. Split the study"
            raise StudyMistakeError(("experiments",), message)
        for label, experiment in self.experiments.items():
            if experiment.listed and experiment.listed.place[0] == "training":
                self._refuse_overriding(label, experiment.listed)
        return self

    def _refuse_overriding(self, experiment: str, listed: ListedValue) -> None:
        """A strategy that overrode the listed key would be shown at values that it never had."""
        for strategy in self.axis(experiment, "strategies"):
            row = next(self.strategies[strategy].candidates()).row
            for dataset in self.axis(experiment, "datasets"):
                settings, holdout = self.training_of(experiment, dataset, strategy, row)
                used = holdout if listed.key == "holdout" else getattr(settings, listed.key)
                if used != listed.value:
                    raise StudyMistakeError(
                        ("experiments", listed.experiment, *listed.place),
                        f"strategy '{strategy}' overrides these values with its own 'training' or "
                        "'tune'. Remove that key, or leave the strategy out of this experiment",
                    )

    def _count_runs(self, experiment: str) -> int:
        settings = math.prod(len(self.axis(experiment, axis)) for axis in SETTING_AXES)
        runs = 0
        for label in self.axis(experiment, "strategies"):
            points = math.prod(map(len, self.strategies[label].tune.values()))
            seeds = len(self.axis(experiment, "seeds")) + len(self.own_tuning_seeds(label))
            runs += settings * points * seeds
        return runs

    def training_of(
        self, experiment: str, dataset: str, strategy: str, row: StrategyKind
    ) -> tuple[TrainingSettings, float]:
        """The training settings and the holdout. `row` is the strategy's, with any tuned values."""
        of_experiment = self.as_typed(("experiments", experiment, "training"))
        return resolve(
            [
                (("training",), self.training),
                (("datasets", dataset, "training"), self.datasets[dataset].training),
                (of_experiment, self.experiments[experiment].training),
                (("strategies", strategy, "training"), row.training),
            ]
        )

    def own_tuning_seeds(self, strategy: str) -> list[int]:
        """The seeds that serve only to tune this strategy."""
        return list(self.tuning_seeds or []) if self.strategies[strategy].tune else []

    def axis(self, experiment: str, axis: str) -> list[Any]:
        """The labels, or seeds, that an experiment crosses along one of `AXES`."""
        return list(getattr(self.experiments[experiment], axis) or getattr(self, axis))

    def sampled(self, experiment: str) -> int:
        """How many clients take part in each round or, under Poisson sampling, about how many."""
        own = self.experiments[experiment]
        return max(1, share_of(own.clients, own.participation or self.participation))

    def typed_experiments(self) -> dict[str, list[str]]:
        """The study file's experiments, each with the labels of those that it was unfolded into."""
        typed: dict[str, list[str]] = {}
        for label, own in self.experiments.items():
            typed.setdefault(own.listed.experiment if own.listed else label, []).append(label)
        return typed

    def as_typed(self, place: Place) -> Place:
        """Where the study file has what lies at this place in an unfolded experiment."""
        match place:
            case ("experiments", str(label), *rest) if label in self.experiments:
                listed = self.experiments[label].listed
                return ("experiments", listed.experiment if listed else label, *rest)
        return place

    def poisson_rate(self, experiment: str) -> float | None:
        """Each client's chance of being sampled, if the number in a round is left to chance."""
        own = self.experiments[experiment]
        rate = own.participation or self.participation
        return rate if own.sampling == "poisson" and rate < 1 else None

    def file_names(self) -> dict[str, str]:
        """A safe and distinct file name for each experiment, as typed and as unfolded.

        None depends on their order, or a paper could come to input another experiment's table.
        """
        plain = {
            label: plain_name(label) for label in [*self.typed_experiments(), *self.experiments]
        }
        uses = Counter(name.lower() for name in plain.values())
        return {
            label: name if uses[name.lower()] == 1 or label == name.lower() else _with_digest(label)
            for label, name in plain.items()
        }


def plain_name(label: str) -> str:
    """The label as a file's name."""
    letters = unicodedata.normalize("NFKD", label).encode("ascii", "ignore").decode()
    return re.sub(r"[^\w-]+", "-", letters).strip("-") or "experiment"


def _with_digest(label: str) -> str:
    return f"{plain_name(label)}-{digest(label)[:6]}"


def share_of(clients: int, share: float) -> int:
    """A share of the clients as a whole number. A half is rounded up."""
    return math.floor(clients * share + 0.5 + 1e-9)
