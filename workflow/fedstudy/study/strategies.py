"""The built-in strategies: their arguments, under Flower's names, and their preconditions."""

from typing import ClassVar

from pydantic import Field

from fedstudy.core.settings import TrainingSettings
from fedstudy.study.clients import CLIENTS
from fedstudy.study.fields import NonNegative, Positive
from fedstudy.study.private_strategies import DpAdaptive, DpAdaptiveFlower, DpFixed
from fedstudy.study.robust_rules import ROBUST_RULES
from fedstudy.study.server_optimizers import Adagrad, Adam, Momentum, ServerRate, Yogi
from fedstudy.study.strategy_row import Averaging, StrategyKind, Weighting, with_client
from fedstudy.study.unfederated import Centralized, Local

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
