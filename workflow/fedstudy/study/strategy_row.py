"""The keys that every strategy has, and how a row is tuned."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import product
from typing import Annotated, Any, ClassVar, Self

from pydantic import Field, JsonValue, ValidationError, field_validator, model_validator

from fedstudy.core.errors import suggest
from fedstudy.core.settings import TrainingSettings
from fedstudy.study.fields import (
    AS_TYPED,
    Distinct,
    Kind,
    OneOrMore,
    Open,
    StudyMistakeError,
    by_kind,
)
from fedstudy.study.training import Training

TUNABLE_TRAINING = [key for key in Training.model_fields if key != "holdout"]


@dataclass(frozen=True)
class Candidate:
    """One point of a row's tuning grid."""

    point: dict[str, Any]  # the tuned values, by their keys in `tune`
    row: "StrategyKind"  # the row with those values filled in
    model_arguments: dict[str, Any]  # those that go to the dataset's model


class StrategyKind(Kind):
    """A row of the study's tables: a server's rule, with its clients and their training."""

    client: Annotated[Open, by_kind({}, Open), AS_TYPED] | None = Field(
        default=None, description="A plug-in client, which any strategy can have"
    )
    personal: OneOrMore[str] = Field(
        default=[],
        description="Weights that never leave a client: `batch-norm`, or patterns of their names",
    )
    training: Training = Field(default=Training(), description="Training keys for this strategy")
    tune: dict[str, Distinct[JsonValue]] = Field(
        default={},
        description="Values to try for the strategy's arguments, training keys, "
        "`client.<argument>` and `model.<argument>`",
    )

    client_side: ClassVar[str | None] = None  # module:name of what the method adds to any client
    private: ClassVar[bool] = False  # whether an epsilon holds for it
    clips: ClassVar[bool] = False

    @property
    def arguments(self) -> dict[str, Any]:
        return self.keys_beyond(StrategyKind)

    def objection(self, sampled: int, training: TrainingSettings) -> str | None:
        """Why the rule is not defined for this many clients a round, or for their optimiser."""
        return None

    def candidates(self) -> Iterator[Candidate]:
        """Each point of the tuning grid. A row that is not tuned has one."""
        for values in product(*self.tune.values()):
            yield self._candidate(dict(zip(self.tune, values, strict=True)))

    def _candidate(self, point: dict[str, Any]) -> Candidate:
        row = self.model_dump(exclude={"tune"})
        row["client"] = self.client and self.client.model_dump()
        owners = {
            "strategy": row,
            "training": row["training"],
            "client": row["client"],
            "model": {},
        }
        for key, value in point.items():
            owner, name = self._owner_of(key)
            owners[owner][name] = value
        return Candidate(point, self.model_validate(row), owners["model"])

    def _owner_of(self, key: str) -> tuple[str, str]:
        """Who takes a tuned key, and under which name. A value in the row settles any doubt."""
        owner, _, name = key.partition(".")
        if name and (owner == "model" or (owner == "client" and self.client)):
            return owner, name
        if key in self.arguments:
            return "strategy", key
        if self.client and key in self.client.arguments:
            return "client", key
        if key in TUNABLE_TRAINING:
            return "training", key
        is_free = not name and key not in (*StrategyKind.model_fields, "holdout")
        if is_free and (self.is_plugin or self.client):
            return ("strategy" if self.is_plugin else "client"), key
        known = [*self.arguments, *TUNABLE_TRAINING]
        raise StudyMistakeError(("tune", key), f"cannot be tuned. {suggest(key, known)}")

    @field_validator("tune", mode="before")
    @classmethod
    def _flattened(cls, tune: Any) -> Any:
        """`client: {tau: [1, 2]}` is another way to write `client.tau: [1, 2]`."""
        if not isinstance(tune, Mapping):
            return tune
        flat: dict[str, Any] = {}
        for key, values in tune.items():
            if key in ("client", "model") and isinstance(values, Mapping):
                flat |= {f"{key}.{name}": inner for name, inner in values.items()}
            else:
                flat[key] = values
        return flat

    @model_validator(mode="after")
    def _tuned_values_are_valid(self) -> Self:
        for key, values in self.tune.items():
            for value in values:
                try:
                    self._candidate({key: value})
                except ValidationError as error:
                    problem = error.errors()[0]["msg"].removeprefix("Value error, ")
                    message = f"{value!r} will not do: {problem}"
                    raise StudyMistakeError(("tune", key), message) from error
        return self


class PluginStrategy(StrategyKind, Open):
    """A subclass of `flwr.serverapp.strategy.Strategy`, or a function that returns one."""
