"""The built-in robust rules: their arguments and their preconditions."""

from typing import ClassVar

from pydantic import Field

from fedstudy.core.settings import TrainingSettings
from fedstudy.study.fields import Count, NonNegative, Whole
from fedstudy.study.strategy_row import Averaging, StrategyKind

PACKAGE = "fedstudy.strategies"


class FedMedian(StrategyKind):
    """The median in each coordinate."""

    builder = f"{PACKAGE}.median:Median"
    copies = 2.5


class TrimmedMean(StrategyKind):
    """The mean in each coordinate, without the extremes."""

    builder = f"{PACKAGE}.trimmed_mean:TrimmedMean"
    copies = 2.5
    beta: NonNegative = Field(default=0.2, lt=0.5, description="The share left out at each end")

    def objection(self, sampled: int, training: TrainingSettings) -> str | None:
        if self.beta and int(self.beta * sampled) == 0:
            return (
                f"beta {self.beta:g} of {sampled} clients a round trims none. Raise beta or clients"
            )
        return None


class GeometricMedian(StrategyKind):
    """The point with the least summed distance to the clients' models."""

    builder = f"{PACKAGE}.geometric_median:GeometricMedian"


class Krum(StrategyKind):
    """The one model that lies closest to its neighbours."""

    builder = f"{PACKAGE}.krum:Krum"
    num_malicious_nodes: Whole = Field(default=1, ge=0, description="f, the attackers to allow for")
    clients_per_attacker: ClassVar[int] = 2

    def objection(self, sampled: int, training: TrainingSettings) -> str | None:
        needed = self.clients_per_attacker * self.num_malicious_nodes + 3
        if sampled < needed:
            return (
                f"{self.kind} needs {self.clients_per_attacker}f + 3 = {needed} clients a round, "
                f"not {sampled}. Lower num_malicious_nodes (f), or raise clients"
            )
        return None


class MultiKrum(Krum, Averaging):
    """FedAvg of the models that lie closest to their neighbours."""

    num_nodes_to_select: Count | None = Field(
        default=None, description="How many to average. Without it, n − f"
    )

    def objection(self, sampled: int, training: TrainingSettings) -> str | None:
        honest = sampled - self.num_malicious_nodes
        if 0 < honest < (self.num_nodes_to_select or 0):
            return f"only {honest} clients a round are sure to be honest. Lower num_nodes_to_select"
        return super().objection(sampled, training)


class Bulyan(Krum):
    """Repeated Krum, followed by a trimmed mean."""

    builder = f"{PACKAGE}.bulyan:Bulyan"
    clients_per_attacker = 4


ROBUST_RULES: dict[str, type[StrategyKind]] = {
    "fedmedian": FedMedian,
    "trimmed-mean": TrimmedMean,
    "geometric-median": GeometricMedian,
    "krum": Krum,
    "multikrum": MultiKrum,
    "bulyan": Bulyan,
}
