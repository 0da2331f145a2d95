"""The built-in robust rules: their arguments and their preconditions."""

from typing import ClassVar

from pydantic import Field

from fedstudy.core.settings import TrainingSettings
from fedstudy.study.fields import Count, NonNegative, Positive
from fedstudy.study.preaggregation import Malicious
from fedstudy.study.strategy_row import Averaging, StrategyKind

PACKAGE = "fedstudy.strategies"
MOST_FOR_DIAMETER = 16  # attackers. Each one more doubles the time of a round


class TakesTheMiddle(StrategyKind):
    """A rule that needs three updates to leave one out. Of two, it gives the mean."""

    def has_enough(self, updates: int) -> bool:
        return updates >= 3


class FedMedian(TakesTheMiddle):
    """The median in each coordinate, by Flower's class."""

    builder = f"{PACKAGE}.fedmedian:FedMedian"
    copies = 2.5


class Median(TakesTheMiddle):
    """The same median as `fedmedian`, found faster."""

    builder = f"{PACKAGE}.median:Median"


class TrimmedMean(StrategyKind):
    """The mean in each coordinate, without the extremes."""

    builder = f"{PACKAGE}.trimmed_mean:TrimmedMean"
    beta: NonNegative = Field(default=0.2, lt=0.5, description="The share left out at each end")

    def has_enough(self, updates: int) -> bool:
        return not self.beta or self.beta * updates >= 1

    def objection(self, sampled: int, training: TrainingSettings) -> str | None:
        if not self.has_enough(sampled):
            return (
                f"beta {self.beta:g} of {sampled} clients a round trims none. Raise beta or clients"
            )
        return None


class GeometricMedian(TakesTheMiddle):
    """The point with the least summed distance to the clients' models."""

    builder = f"{PACKAGE}.geometric_median:GeometricMedian"


class AllowingForAttackers(StrategyKind):
    """A rule that is told how many attackers to expect, and needs enough honest clients."""

    num_malicious_nodes: Malicious = 1
    clients_per_attacker: ClassVar[int] = 2
    further_clients: ClassVar[int] = 1

    @property
    def _needed(self) -> int:
        return self.clients_per_attacker * self.num_malicious_nodes + self.further_clients

    def has_enough(self, updates: int) -> bool:
        return updates >= self._needed

    def objection(self, sampled: int, training: TrainingSettings) -> str | None:
        if not self.has_enough(sampled):
            return (
                f"{self.kind} needs {self.clients_per_attacker}f + {self.further_clients} = "
                f"{self._needed} clients a round, not {sampled}. Lower num_malicious_nodes (f), or "
                "raise clients"
            )
        return None


class Krum(AllowingForAttackers):
    """The one model that lies closest to its neighbours."""

    builder = f"{PACKAGE}.krum:Krum"
    further_clients = 3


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


class MeanAroundMedian(AllowingForAttackers):
    """In each coordinate, the mean of the n - f values nearest the median."""

    builder = f"{PACKAGE}.mean_around_median:MeanAroundMedian"


class MinimumDiameter(AllowingForAttackers):
    """The mean of the n - f models among which the largest distance is least."""

    builder = f"{PACKAGE}.minimum_diameter:MinimumDiameter"

    def objection(self, sampled: int, training: TrainingSettings) -> str | None:
        if self.num_malicious_nodes > MOST_FOR_DIAMETER:
            return (
                f"{self.kind} tries 2^f subsets in every round, which takes too long for more than "
                f"{MOST_FOR_DIAMETER} attackers. Lower num_malicious_nodes (f), or use multikrum"
            )
        return super().objection(sampled, training)


class CenteredClipping(StrategyKind):
    """The mean of the updates, each clipped around the last round's aggregate."""

    builder = f"{PACKAGE}.centered_clipping:CenteredClipping"
    radius: Positive = Field(
        default=1.0, description="The distance that updates are clipped to. See `update_norm`"
    )
    iterations: Count = Field(default=1, le=100, description="Clippings in each round")


class FLTrust(StrategyKind):
    """Clients count as far as they agree with an update that the server makes itself."""

    builder = f"{PACKAGE}.fltrust:FLTrust"
    server_examples: Count = Field(
        default=100, ge=2, description="How many clean training examples the server has"
    )


ROBUST_RULES: dict[str, type[StrategyKind]] = {
    "fedmedian": FedMedian,
    "median": Median,
    "trimmed-mean": TrimmedMean,
    "geometric-median": GeometricMedian,
    "krum": Krum,
    "multikrum": MultiKrum,
    "bulyan": Bulyan,
    "meamed": MeanAroundMedian,
    "mda": MinimumDiameter,
    "centered-clipping": CenteredClipping,
    "fltrust": FLTrust,
}
