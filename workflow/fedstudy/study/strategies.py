"""The built-in strategies: their arguments, under Flower's names, and their preconditions."""

from typing import ClassVar

from pydantic import Field

from fedstudy.core.settings import TrainingSettings
from fedstudy.study.clients import CLIENTS
from fedstudy.study.fields import NonNegative, Positive
from fedstudy.study.references import Centralized, Local
from fedstudy.study.robust_rules import ROBUST_RULES
from fedstudy.study.server_optimizers import Adagrad, Adam, Momentum, ServerRate, Yogi
from fedstudy.study.strategy_row import Averaging, StrategyKind, Weighting, with_client

PACKAGE = "fedstudy.strategies"


class FedAvg(Averaging):
    """The mean of the clients' models."""

    builder = f"{PACKAGE}.fedavg:fedavg"


class Optimizing(Averaging):
    """Averaging, and then a step of the server's optimiser."""

    refusals: ClassVar = {"server_optimizer": "already has an optimiser at the server"}


class FedAvgM(Momentum, Optimizing):
    """Averaging with momentum at the server."""

    builder = f"{PACKAGE}.fedavgm:fedavgm"


class FedAdagrad(Adagrad, Optimizing):
    """Adagrad at the server."""

    builder = f"{PACKAGE}.fedadagrad:fedadagrad"


class FedAdam(Adam, Optimizing):
    """Adam at the server."""

    builder = f"{PACKAGE}.fedadam:fedadam"


class FedYogi(Yogi, Optimizing):
    """Yogi at the server."""

    builder = f"{PACKAGE}.fedyogi:fedyogi"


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
    refusals: ClassVar = {"server_optimizer": "converges only with its own step at the server"}
    alpha: Positive = Field(default=0.01, description="The weight of the penalty")
    weighting: Weighting = "equal"

    def objection(self, sampled: int, training: TrainingSettings) -> str | None:
        if self.compression and not self.compression.error_feedback:
            return "feddyn's server must learn the sum of a client's updates. Keep error_feedback"
        return None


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
    **ROBUST_RULES,
    "dp-fixed": DpFixed,
    "dp-adaptive": DpAdaptive,
    "dp-adaptive-flower": DpAdaptiveFlower,
    "centralized": Centralized,
    "local": Local,
}
