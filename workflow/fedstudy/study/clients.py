"""The built-in clients. Each can train under any strategy, as a row's `client`."""

from typing import Annotated, ClassVar

from pydantic import Field, SerializeAsAny

from fedstudy.study.fields import (
    AS_TYPED,
    BelowOne,
    Count,
    Kind,
    NonNegative,
    Open,
    Positive,
    by_kind,
)

PACKAGE = "fedstudy.strategies"


class ClientKind(Kind):
    """A client that comes with fedstudy."""

    needs_classes: ClassVar[bool] = False


class FedLC(ClientKind):
    """A loss that allows for the classes that a client has few of."""

    builder = f"{PACKAGE}.fedlc:FedLC"
    needs_classes = True
    tau: NonNegative = Field(default=1.0, description="How far a rare class's score is lowered")


class FedSAM(ClientKind):
    """Steps with the gradient at the worst point nearby, which finds flat minima."""

    builder = f"{PACKAGE}.fedsam:FedSAM"
    rho: NonNegative = Field(default=0.05, description="The distance to that point")


class Moon(ClientKind):
    """A contrastive loss that holds a client's features near the global model's."""

    builder = f"{PACKAGE}.moon:Moon"
    mu: NonNegative = Field(default=1.0, description="The weight of the contrastive loss")
    temperature: Positive = Field(default=0.5, description="The cosines are divided by this")


class Ditto(ClientKind):
    """Each client also trains a model of its own, which is held near the global one."""

    builder = f"{PACKAGE}.ditto:Ditto"
    pull: NonNegative = Field(default=0.1, description="λ, the weight of the pull towards it")


class FedRep(ClientKind):
    """Trains a head, which is the `personal` weights or the last layer, and then the body."""

    builder = f"{PACKAGE}.fedrep:FedRep"
    head_epochs: Count = Field(default=10, le=1000, description="Passes that train the head alone")


class ClientMomentum(ClientKind):
    """Each client sends a running mean of its updates, which it keeps between rounds."""

    builder = f"{PACKAGE}.client_momentum:ClientMomentum"
    beta: BelowOne = Field(default=0.9, description="The decay of that mean")


CLIENTS: dict[str, type[ClientKind]] = {
    "fedlc": FedLC,
    "fedsam": FedSAM,
    "moon": Moon,
    "ditto": Ditto,
    "fedrep": FedRep,
    "client-momentum": ClientMomentum,
}
ClientRow = Annotated[SerializeAsAny[Kind], by_kind(CLIENTS, Open), AS_TYPED]
