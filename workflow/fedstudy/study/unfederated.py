"""Rows that do not federate. They show what federating gains, and what it still lacks."""

from typing import Any, ClassVar

from fedstudy.study.strategy_row import StrategyKind

PACKAGE = "fedstudy.strategies"
FEDERATED_KEYS = ("client", "personal", "compression", "preaggregation", "server_optimizer")
REASON = "does not federate"


class Reference(StrategyKind):
    """It sends nothing and cannot be attacked. It is never the baseline, and gets no rank."""

    builder = f"{PACKAGE}.fedavg:fedavg"
    is_reference = True
    client_class: ClassVar[str]
    refusals: ClassVar = dict.fromkeys(FEDERATED_KEYS, REASON)

    @property
    def client_code(self) -> tuple[str, dict[str, Any]]:
        return self.client_class, {}


class Centralized(Reference):
    """A reference: one model, trained on all the clients' training examples together."""

    client_class = f"{PACKAGE}.centralized:Uninterrupted"


class Local(Reference):
    """A reference: each client trains a model of its own, on its own examples alone."""

    client_class = f"{PACKAGE}.local:Alone"
    refusals: ClassVar = Reference.refusals | {"finetune": REASON}
