"""The kinds of strategy: their parameters, under Flower's names, and their preconditions."""

from collections.abc import Iterator
from itertools import product
from typing import Annotated, Any, ClassVar, Self

from pydantic import ConfigDict, Field, JsonValue, ValidationError, model_validator

from fedstudy.core.errors import suggest
from fedstudy.core.settings import TrainingSettings
from fedstudy.study.fields import (
    BelowOne,
    Count,
    Distinct,
    Kind,
    NonNegative,
    Plugin,
    Positive,
    StudyMistakeError,
    Whole,
)
from fedstudy.study.training import Training

PACKAGE = "fedstudy.strategies"
TUNABLE_TRAINING = [key for key in Training.model_fields if key != "holdout"]


class StrategyKind(Kind):
    training: Training = Training()
    tune: dict[str, Distinct[JsonValue]] = {}
    client: Plugin | None = None

    own_client: ClassVar[str | None] = None
    private: ClassVar[bool] = False  # whether an epsilon holds for it
    clips: ClassVar[bool] = False

    @property
    def arguments(self) -> dict[str, Any]:
        return self.model_dump(exclude=set(StrategyKind.model_fields))

    def objection(self, sampled: int, training: TrainingSettings) -> str | None:
        """Why the rule is not defined for these clients a round or their optimiser."""
        return None

    def candidates(self) -> Iterator[tuple[dict[str, Any], Self]]:
        """Each point of the tuning grid, and this row with its values filled in."""
        for values in product(*self.tune.values()):
            point = dict(zip(self.tune, values, strict=True))
            yield point, self._with(point)

    def _with(self, point: dict[str, Any]) -> Self:
        row = self.model_dump(exclude={"tune"})
        for key, value in point.items():
            is_training = key in TUNABLE_TRAINING and key not in row
            (row["training"] if is_training else row)[key] = value
        return self.model_validate(row)

    @model_validator(mode="after")
    def _coherent(self) -> Self:
        if self.client and self.own_client:
            message = f"{self.kind} has a client side of its own. Subclass it in a plug-in strategy"
            raise StudyMistakeError(("client",), message)
        known = [*self.arguments, *TUNABLE_TRAINING]
        for key, values in self.tune.items():
            is_free = self.model_config["extra"] == "allow" and key not in (
                *StrategyKind.model_fields,
                "holdout",
            )
            if key not in known and not is_free:
                raise StudyMistakeError(("tune", key), f"cannot be tuned. {suggest(key, known)}")
            for value in values:
                try:
                    self._with({key: value})
                except ValidationError as error:
                    problem = error.errors()[0]["msg"].removeprefix("Value error, ")
                    raise StudyMistakeError(
                        ("tune", key), f"{value!r} will not do: {problem}"
                    ) from error
        return self


class PluginStrategy(StrategyKind):
    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[str, JsonValue]


class FedAvg(StrategyKind):
    builder = f"{PACKAGE}.fedavg:fedavg"


class FedAvgM(StrategyKind):
    builder = f"{PACKAGE}.fedavgm:fedavgm"
    server_momentum: BelowOne = 0.9  # Flower's default of 0 is plain FedAvg
    server_learning_rate: Positive = 1.0


class FedAdagrad(StrategyKind):
    builder = f"{PACKAGE}.fedopt:fedadagrad"
    eta: Positive = 0.1
    tau: Positive = 1e-3


class FedAdam(FedAdagrad):
    builder = f"{PACKAGE}.fedopt:fedadam"
    beta_1: BelowOne = 0.9
    beta_2: BelowOne = 0.99


class FedYogi(FedAdam):
    builder = f"{PACKAGE}.fedopt:fedyogi"
    eta: Positive = 0.01


class FedProx(StrategyKind):
    builder = f"{PACKAGE}.fedprox:fedprox"
    own_client = "fedstudy.training.proximal:ProximalClient"
    proximal_mu: NonNegative = 0.01


class Scaffold(StrategyKind):
    builder = f"{PACKAGE}.scaffold:Scaffold"
    own_client = f"{PACKAGE}.scaffold:ScaffoldClient"
    server_learning_rate: Positive = 1.0

    def objection(self, sampled: int, training: TrainingSettings) -> str | None:
        if training.optimizer != "sgd" or training.momentum or not training.lr:
            return (
                "scaffold is defined for plain SGD. "
                "Add 'training: {optimizer: sgd, momentum: 0, lr: 0.05}'"
            )
        return None


class FedNova(StrategyKind):
    builder = f"{PACKAGE}.fednova:FedNova"
    own_client = f"{PACKAGE}.fednova:NovaClient"

    def objection(self, sampled: int, training: TrainingSettings) -> str | None:
        if training.optimizer != "sgd":
            return "fednova is defined for SGD. Add 'training: {optimizer: sgd, lr: 0.05}'"
        return None


class FedMedian(StrategyKind):
    builder = f"{PACKAGE}.median:Median"


class TrimmedMean(StrategyKind):
    builder = f"{PACKAGE}.median:TrimmedMean"
    beta: Annotated[NonNegative, Field(lt=0.5)] = 0.2

    def objection(self, sampled: int, training: TrainingSettings) -> str | None:
        if self.beta and int(self.beta * sampled) == 0:
            return (
                f"beta {self.beta:g} of {sampled} clients a round trims none. Raise beta or clients"
            )
        return None


class GeometricMedian(StrategyKind):
    builder = f"{PACKAGE}.median:GeometricMedian"


class Krum(StrategyKind):
    builder = f"{PACKAGE}.krum:Krum"
    num_malicious_nodes: Annotated[Whole, Field(ge=0)] = 1
    factor: ClassVar[int] = 2

    def objection(self, sampled: int, training: TrainingSettings) -> str | None:
        needed = self.factor * self.num_malicious_nodes + 3
        if sampled < needed:
            return (
                f"{self.kind} needs {self.factor}f + 3 = {needed} clients a round, not {sampled}. "
                "Lower num_malicious_nodes (f), or raise clients"
            )
        return None


class MultiKrum(Krum):
    num_nodes_to_select: Count | None = None

    def objection(self, sampled: int, training: TrainingSettings) -> str | None:
        honest = sampled - self.num_malicious_nodes
        if 0 < honest < (self.num_nodes_to_select or 0):
            return f"only {honest} clients a round are sure to be honest. Lower num_nodes_to_select"
        return super().objection(sampled, training)


class Bulyan(Krum):
    builder = f"{PACKAGE}.krum:Bulyan"
    factor = 4


class DpFixed(StrategyKind):
    builder = f"{PACKAGE}.privacy:FixedClipping"
    private = clips = True
    noise_multiplier: NonNegative = 0.5
    clipping_norm: Positive = 1.0


class DpAdaptive(StrategyKind):
    builder = f"{PACKAGE}.privacy:AdaptiveClipping"
    private = clips = True
    noise_multiplier: NonNegative = 0.5
    initial_clipping_norm: Positive = 0.1
    target_clipped_quantile: Annotated[NonNegative, Field(le=1)] = 0.5
    clip_norm_lr: Annotated[Positive, Field(le=10)] = 0.2
    clipped_count_stddev: NonNegative | None = None

    def objection(self, sampled: int, training: TrainingSettings) -> str | None:
        stddev = sampled / 20 if self.clipped_count_stddev is None else self.clipped_count_stddev
        if self.noise_multiplier and self.noise_multiplier >= 2 * stddev:
            return (
                f"noise_multiplier must be under twice clipped_count_stddev, which is {stddev:g} "
                f"with {sampled} clients a round. Lower it, or set 'clipped_count_stddev: "
                f"{self.noise_multiplier:g}'"
            )
        return None


class DpAdaptiveFlower(DpAdaptive):
    builder = f"{PACKAGE}.privacy:FlowerAdaptiveClipping"
    private = False


STRATEGIES: dict[str, type[StrategyKind]] = {
    "fedavg": FedAvg,
    "fedavgm": FedAvgM,
    "fedadam": FedAdam,
    "fedadagrad": FedAdagrad,
    "fedyogi": FedYogi,
    "fedprox": FedProx,
    "scaffold": Scaffold,
    "fednova": FedNova,
    "fedmedian": FedMedian,
    "trimmed-mean": TrimmedMean,
    "geometric-median": GeometricMedian,
    "krum": Krum,
    "multikrum": MultiKrum,
    "bulyan": Bulyan,
    "dp-fixed": DpFixed,
    "dp-adaptive": DpAdaptive,
    "dp-adaptive-flower": DpAdaptiveFlower,
}
