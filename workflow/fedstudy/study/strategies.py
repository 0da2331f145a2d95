"""The built-in strategies: their arguments, under Flower's names, and their preconditions."""

from typing import Annotated, ClassVar

from pydantic import Field

from fedstudy.core.settings import TrainingSettings
from fedstudy.study.clients import CLIENTS
from fedstudy.study.fields import BelowOne, Count, NonNegative, Positive, Whole
from fedstudy.study.references import Centralized, Local
from fedstudy.study.strategy_row import Averaging, StrategyKind, Weighting, with_client

PACKAGE = "fedstudy.strategies"
ServerRate = Annotated[Positive, Field(description="The server's learning rate")]


class FedAvg(Averaging):
    """The mean of the clients' models."""

    builder = f"{PACKAGE}.fedavg:fedavg"


class FedAvgM(Averaging):
    """Averaging with momentum at the server."""

    builder = f"{PACKAGE}.fedavgm:fedavgm"
    server_momentum: BelowOne = Field(
        default=0.9, description="The server's momentum. Flower's default of 0 is plain FedAvg"
    )
    server_learning_rate: ServerRate = 1.0


class FedAdagrad(Averaging):
    """Adagrad at the server."""

    builder = f"{PACKAGE}.fedadagrad:fedadagrad"
    eta: ServerRate = 0.1
    tau: Positive = Field(default=1e-3, description="Added to the step's denominator")


class Moments(FedAdagrad):
    """A server's optimiser with running means of the update and of its square."""

    beta_1: BelowOne = Field(default=0.9, description="The decay of the mean update")
    beta_2: BelowOne = Field(default=0.99, description="The decay of the mean squared update")


class FedAdam(Moments):
    """Adam at the server."""

    builder = f"{PACKAGE}.fedadam:fedadam"
    bias_correction: bool = Field(
        default=True, description="Flower's correction of the rate. `false` is Reddi et al.'s rule"
    )


class FedYogi(Moments):
    """Yogi at the server."""

    builder = f"{PACKAGE}.fedyogi:fedyogi"
    eta: ServerRate = 0.01


class FedProx(Averaging):
    """Averaging, with clients held near the global model."""

    builder = f"{PACKAGE}.fedprox:fedprox"
    proximal_mu: NonNegative = Field(default=0.01, description="The weight of the proximal term")


class Scaffold(Averaging):
    """Control variates that correct each client's drift."""

    builder = f"{PACKAGE}.scaffold:Scaffold"
    copies = 2
    client_side = f"{PACKAGE}.scaffold:ScaffoldClient"
    server_learning_rate: ServerRate = 1.0
    weighting: Weighting = "equal"

    def objection(self, sampled: int, training: TrainingSettings) -> str | None:
        if training.optimizer != "sgd" or not training.lr:
            return "scaffold is defined for SGD. Add 'training: {optimizer: sgd, lr: 0.05}'"
        return None


class FedNova(Averaging):
    """Averaging of updates that are normalised by each client's number of steps."""

    builder = f"{PACKAGE}.fednova:FedNova"
    client_side = f"{PACKAGE}.fednova:NovaClient"

    def objection(self, sampled: int, training: TrainingSettings) -> str | None:
        if training.optimizer != "sgd":
            return "fednova is defined for SGD. Add 'training: {optimizer: sgd, lr: 0.05}'"
        return None


class FedDyn(Averaging):
    """A penalty for each client that moves, until its minimum is the federation's."""

    builder = f"{PACKAGE}.feddyn:FedDyn"
    client_side = f"{PACKAGE}.feddyn:DynClient"
    alpha: Positive = Field(default=0.01, description="The weight of the penalty")
    weighting: Weighting = "equal"

    def objection(self, sampled: int, training: TrainingSettings) -> str | None:
        if self.compression and not self.compression.error_feedback:
            return "feddyn's server must learn the sum of a client's updates. Keep error_feedback"
        return None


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


class Clipping(StrategyKind):
    """A rule that clips the updates and adds noise."""

    private = True
    clips = True
    noise_multiplier: NonNegative = Field(
        default=0.5, description="z: the noise's standard deviation over the clip norm"
    )


class DpFixed(Clipping):
    """Differential privacy with a fixed clip norm."""

    builder = f"{PACKAGE}.dp_fixed:FixedClipping"
    clipping_norm: Positive = Field(default=1.0, description="The norm to clip each update to")


class DpAdaptive(Clipping):
    """Differential privacy with a clip norm that follows the updates."""

    builder = f"{PACKAGE}.dp_adaptive:AdaptiveClipping"
    initial_clipping_norm: Positive = Field(default=0.1, description="The first round's clip norm")
    target_clipped_quantile: NonNegative = Field(
        default=0.5, le=1, description="The quantile of the update norms that the clip norm follows"
    )
    clip_norm_lr: Positive = Field(default=0.2, le=10, description="How fast the clip norm moves")
    clipped_count_stddev: NonNegative | None = Field(
        default=None, description="The noise on the count of unclipped updates. Without it, n / 20"
    )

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
    """Flower's adaptive clipping, whose norm moves the wrong way. It has no privacy guarantee."""

    builder = f"{PACKAGE}.dp_adaptive_flower:FlowerAdaptiveClipping"
    private = False
    needs_every_reply = True


STRATEGIES: dict[str, type[StrategyKind]] = {
    "fedavg": FedAvg,
    "fedavgm": FedAvgM,
    "fedadam": FedAdam,
    "fedadagrad": FedAdagrad,
    "fedyogi": FedYogi,
    "fedprox": FedProx,
    "scaffold": Scaffold,
    "fednova": FedNova,
    "feddyn": FedDyn,
    **{kind: with_client(kind) for kind in CLIENTS},
    "fedmedian": FedMedian,
    "trimmed-mean": TrimmedMean,
    "geometric-median": GeometricMedian,
    "krum": Krum,
    "multikrum": MultiKrum,
    "bulyan": Bulyan,
    "dp-fixed": DpFixed,
    "dp-adaptive": DpAdaptive,
    "dp-adaptive-flower": DpAdaptiveFlower,
    "centralized": Centralized,
    "local": Local,
}
