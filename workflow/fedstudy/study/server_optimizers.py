"""The server's optimisers. Each is a strategy of its own, and can also follow another rule."""

from typing import Annotated

from pydantic import Field, SerializeAsAny

from fedstudy.study.fields import BelowOne, Kind, Positive, by_kind

SERVER_OPTIMIZER = "fedstudy.strategies.server_optimizer:ServerOptimizer"
ServerRate = Annotated[Positive, Field(description="The server's learning rate")]


class Momentum(Kind):
    """Momentum at the server."""

    server_momentum: BelowOne = Field(
        default=0.9, description="The server's momentum. Flower's default of 0 is plain FedAvg"
    )
    server_learning_rate: ServerRate = 1.0


class Adagrad(Kind):
    """Adagrad at the server."""

    eta: ServerRate = 0.1
    tau: Positive = Field(default=1e-3, description="Added to the step's denominator")


class Moments(Adagrad):
    """A server's optimiser with running means of the update and of its square."""

    beta_1: BelowOne = Field(default=0.9, description="The decay of the mean update")
    beta_2: BelowOne = Field(default=0.99, description="The decay of the mean squared update")


class Adam(Moments):
    """Adam at the server."""

    bias_correction: bool = Field(
        default=True, description="Flower's correction of the rate. `false` is Reddi et al.'s rule"
    )


class Yogi(Moments):
    """Yogi at the server."""

    eta: ServerRate = 0.01


SERVER_OPTIMIZERS: dict[str, type[Kind]] = {
    "fedavgm": Momentum,
    "fedadam": Adam,
    "fedadagrad": Adagrad,
    "fedyogi": Yogi,
}
ServerOptimizerRow = Annotated[SerializeAsAny[Kind], by_kind(SERVER_OPTIMIZERS, plugin=None)]
