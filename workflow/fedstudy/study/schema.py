"""A study as its author writes it."""

import math
import re
import unicodedata
from typing import Annotated, Any, Literal, Self

from pydantic import Field, SerializeAsAny, field_validator, model_validator

from fedstudy.core.errors import suggest
from fedstudy.study.attacks import ATTACKS
from fedstudy.study.dataset_kinds import DATASETS
from fedstudy.study.datasets import DatasetKind
from fedstudy.study.distributions import DISTRIBUTIONS, Distribution
from fedstudy.study.fields import (
    Count,
    Distinct,
    Kind,
    Label,
    NonNegative,
    Positive,
    Section,
    Share,
    StudyMistakeError,
    T,
    Whole,
    by_kind,
)
from fedstudy.study.strategies import STRATEGIES, FedAvg, PluginStrategy, StrategyKind
from fedstudy.study.training import Training

MOST_RUNS, MOST_CLIENTS, MOST_ROUNDS = 20_000, 10_000, 10_000
AXES = ("datasets", "distributions", "attacks", "strategies", "seeds")
LABELS = ("experiment", "dataset", "distribution", "attack", "strategy")  # of a cell
AXIS_OF = dict(zip(LABELS[1:], AXES[:-1], strict=True))
PLACES = {"data_dir", "results_dir", "device"}  # where things are; no part of a result

Seed = Annotated[Whole, Field(ge=0, lt=2**63)]
Labelled = Annotated[dict[Label, T], Field(min_length=1)]


class Network(Section):
    mbps: Positive
    latency_ms: NonNegative = 0.0


class Experiment(Section):
    clients: Annotated[Count, Field(le=MOST_CLIENTS)] = 10
    rounds: Annotated[Count, Field(le=MOST_ROUNDS)] = 25
    participation: Share | None = None
    training: Training = Training()
    datasets: Distinct[str] | None = None
    distributions: Distinct[str] | None = None
    attacks: Distinct[str] | None = None
    strategies: Distinct[str] | None = None
    seeds: Distinct[Seed] | None = None


class Study(Section):
    name: str
    seeds: Distinct[Seed] = [0, 1, 2]
    training: Training = Training()
    participation: Share = 1.0
    datasets: Labelled[Annotated[SerializeAsAny[DatasetKind], by_kind(DATASETS)]]
    distributions: Labelled[Annotated[SerializeAsAny[Distribution], by_kind(DISTRIBUTIONS)]] = {
        "IID": Distribution(kind="iid")
    }
    attacks: Labelled[Annotated[SerializeAsAny[Kind], by_kind(ATTACKS)]] = {
        "none": Kind(kind="none")
    }
    strategies: Labelled[
        Annotated[SerializeAsAny[StrategyKind], by_kind(STRATEGIES, PluginStrategy)]
    ] = {"FedAvg": FedAvg(kind="fedavg")}
    experiments: Labelled[Experiment] = {"main": Experiment()}
    network: Network | None = None
    delta: Annotated[Positive, Field(lt=1)] = 1e-5
    published: str | None = None
    data_dir: str = "data"
    results_dir: str = "results"
    device: Literal["auto", "cpu", "cuda"] = "auto"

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

    @model_validator(mode="after")
    def _grid_exists(self) -> Self:
        runs = 0
        for label, experiment in self.experiments.items():
            for axis in AXES[:-1]:
                for entry in getattr(experiment, axis) or ():
                    if entry not in getattr(self, axis):
                        message = (
                            f"no such label as '{entry}'. {suggest(entry, getattr(self, axis))}"
                        )
                        raise StudyMistakeError(("experiments", label, axis), message)
            others = math.prod(len(self.axis(label, axis)) for axis in AXES if axis != "strategies")
            for strategy in self.axis(label, "strategies"):
                runs += others * math.prod(map(len, self.strategies[strategy].tune.values()))
        if runs > MOST_RUNS:
            message = f"the grid has {runs:,} runs, and the limit is {MOST_RUNS:,}. Split the study"
            raise StudyMistakeError(("experiments",), message)
        return self

    def axis(self, experiment: str, axis: str) -> list[Any]:
        """The labels, or seeds, that an experiment crosses along one of `AXES`."""
        return list(getattr(self.experiments[experiment], axis) or getattr(self, axis))

    def sampled(self, experiment: str) -> int:
        """Clients in each round."""
        own = self.experiments[experiment]
        return max(1, share_of(own.clients, own.participation or self.participation))

    def file_names(self) -> dict[str, str]:
        """A safe and distinct file name for each experiment."""
        names: dict[str, str] = {}
        for label in self.experiments:
            plain = unicodedata.normalize("NFKD", label).encode("ascii", "ignore").decode()
            name = re.sub(r"[^\w-]+", "-", plain).strip("-") or "experiment"
            while name.lower() in map(str.lower, names.values()):
                name += f"-{len(names) + 1}"
            names[label] = name
        return names


def share_of(clients: int, share: float) -> int:
    """To the nearest client; halves round up."""
    return math.floor(clients * share + 0.5 + 1e-9)
