"""Rows that do not federate. They show what federating gains, and what it still lacks."""

from typing import Any, ClassVar, Self

from pydantic import model_validator

from fedstudy.study.fields import StudyMistakeError
from fedstudy.study.strategy_row import StrategyKind

PACKAGE = "fedstudy.strategies"


class Reference(StrategyKind):
    """It sends nothing and cannot be attacked. It is never the baseline, and gets no rank."""

    builder = f"{PACKAGE}.fedavg:fedavg"
    is_reference = True
    client_class: ClassVar[str]
    refused_keys: ClassVar[tuple[str, ...]] = ("client", "personal", "compression")

    @property
    def client_code(self) -> tuple[str, dict[str, Any]]:
        return self.client_class, {}

    @model_validator(mode="after")
    def _has_no_federated_keys(self) -> Self:
        for key in self.refused_keys:
            if getattr(self, key):
                raise StudyMistakeError((key,), f"a {self.kind} row does not federate. Remove it")
        return self


class Centralized(Reference):
    """A reference: one model, trained on all the clients' training examples together."""

    client_class = f"{PACKAGE}.centralized:Uninterrupted"


class Local(Reference):
    """A reference: each client trains a model of its own, on its own examples alone."""

    client_class = f"{PACKAGE}.local:Alone"
    refused_keys = (*Reference.refused_keys, "finetune")
