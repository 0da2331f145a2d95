"""The keys that every strategy has, and how a row is tuned."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import product
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import (
    Field,
    JsonValue,
    ValidationError,
    create_model,
    field_validator,
    model_validator,
)

from fedstudy.core.errors import suggest
from fedstudy.core.settings import TrainingSettings
from fedstudy.study.clients import CLIENTS, ClientRow
from fedstudy.study.compression import CompressionRow
from fedstudy.study.fields import (
    Distinct,
    Kind,
    OneOrMore,
    Open,
    StudyMistakeError,
    first_problem,
)
from fedstudy.study.preaggregation import PREAGGREGATED, StepRow
from fedstudy.study.server_optimizers import SERVER_OPTIMIZER, ServerOptimizerRow
from fedstudy.study.training import Finetune, Training

TUNABLE_TRAINING = [key for key in Training.model_fields if key != "holdout"]
# Parts of a row that have keys of their own
TUNABLE_PARTS = ("client", "compression", "finetune", "preaggregation", "server_optimizer")


@dataclass(frozen=True)
class Candidate:
    """One point of a row's tuning grid."""

    point: dict[str, Any]  # the tuned values, by their keys in `tune`
    row: "StrategyKind"  # the row with those values filled in
    model_arguments: dict[str, Any]  # those that go to the dataset's model


class StrategyKind(Kind):
    """A row of the study's tables: a server's rule, with its clients and their training."""

    client: ClientRow | None = Field(
        default=None, description="A built-in or plug-in client, which any strategy can have"
    )
    personal: OneOrMore[str] = Field(
        default=[],
        description="Weights that never leave a client: `batch-norm`, `last-layer`, or patterns "
        "of their names",
    )
    finetune: Finetune | None = Field(
        default=None, description="Each client trains on by itself before it is tested"
    )
    compression: CompressionRow | None = Field(
        default=None, description="How clients compress their updates"
    )
    preaggregation: OneOrMore[StepRow] = Field(
        default=[], max_length=10, description="Steps that mix or clip the updates before the rule"
    )
    server_optimizer: ServerOptimizerRow | None = Field(
        default=None, description="An optimiser that steps along the update that the rule gives"
    )
    training: Training = Field(default=Training(), description="Training keys for this strategy")
    tune: dict[str, Distinct[JsonValue]] = Field(
        default={},
        description="Values to try for the strategy's arguments, training keys, and the keys of "
        "`client`, `model`, `compression`, `finetune`, `preaggregation` and `server_optimizer`, "
        "as in `client.tau`",
    )

    client_side: ClassVar[str | None] = None  # module:name of what the method adds to any client
    private: ClassVar[bool] = False  # whether an epsilon holds for it
    clips: ClassVar[bool] = False  # whether it clips the updates and adds noise, even without an ε
    copies: ClassVar[float] = 1  # of the model that a round holds in memory, for each client
    needs_every_reply: ClassVar[bool] = False
    is_reference: ClassVar[bool] = False  # whether it trains without federating
    refusals: ClassVar[dict[str, str]] = {}  # keys that this kind cannot have, each with the reason

    @property
    def arguments(self) -> dict[str, Any]:
        return self.keys_beyond(StrategyKind)

    @property
    def server_arguments(self) -> dict[str, Any]:
        """Those that `builder` or the plug-in is called with."""
        return self.arguments

    @property
    def weighs_equally(self) -> bool:
        return False

    @property
    def trained_by(self) -> Kind | None:
        """The client that the row names, by its `client` or by its own kind."""
        return self.client

    @property
    def client_code(self) -> tuple[str, dict[str, Any]] | None:
        """Where the class of the row's clients is, and its arguments."""
        client = self.trained_by
        return (client.reference, client.keys_beyond(Kind)) if client else None

    @property
    def wrappers(self) -> dict[str, tuple[str, dict[str, Any]]]:
        """The strategies around the row's own, by their keys: where each is, and its arguments."""
        found: dict[str, tuple[str, dict[str, Any]]] = {}
        if steps := [step.model_dump() for step in self.preaggregation]:
            found["preaggregation"] = PREAGGREGATED, {"steps": steps}
        if self.server_optimizer:
            found["server_optimizer"] = SERVER_OPTIMIZER, self.server_optimizer.model_dump()
        return found

    def objection(self, sampled: int, training: TrainingSettings) -> str | None:
        """Why the rule is not defined for this many clients a round, or for their optimiser."""
        return None

    def objection_to_round(self, sampled: int, training: TrainingSettings) -> str | None:
        """The first objection: of a preaggregation step, or of the rule to the updates left."""
        updates = sampled
        for step in self.preaggregation:
            if objection := step.objection(updates):
                break
            updates = step.updates_left(updates)
        else:
            objection = self.objection(updates, training)
        if objection and updates < sampled:
            return f"bucketing turns {sampled} clients into {updates}, and {objection}"
        return objection

    def has_enough(self, updates: int) -> bool:
        """Whether a robust rule can do its work with so many updates. Any other rule can."""
        return True

    def fewest_replies(self, sampled: int) -> int | None:
        """The least with which the row resists attackers, if that is over 1 and within reach."""
        fewest = next((n for n in range(1, sampled + 1) if self._resists_with(n)), 1)
        return fewest if fewest > 1 else None

    def _resists_with(self, updates: int) -> bool:
        for step in self.preaggregation:
            if step.objection(updates):
                return False
            updates = step.updates_left(updates)
        return self.has_enough(updates)

    def candidates(self) -> Iterator[Candidate]:
        """Each point of the tuning grid. A row that is not tuned has one."""
        for values in product(*self.tune.values()):
            yield self._candidate(dict(zip(self.tune, values, strict=True)))

    def _candidate(self, point: dict[str, Any]) -> Candidate:
        row = self.model_dump(exclude={"tune"})
        row["client"] = self.client and self.client.model_dump()
        owners = {"strategy": row, "training": row["training"], "model": {}}
        owners |= {part: row[part] for part in TUNABLE_PARTS}
        for key, value in point.items():
            owner, name = self._owner_of(key)
            if owner == "preaggregation":
                # Every step that has the key takes it. If none has, the first gets it and refuses.
                steps = [step for step in row[owner] if name in step]
                for step in steps or row[owner][:1]:
                    step[name] = value
            else:
                owners[owner][name] = value
        return Candidate(point, self.model_validate(row), owners["model"])

    def _owner_of(self, key: str) -> tuple[str, str]:
        """Which part of the row takes a tuned key, and under which name.

        An argument that the row gives comes before a training key of the same name.
        """
        owner, _, name = key.partition(".")
        if name and (owner == "model" or (owner in TUNABLE_PARTS and getattr(self, owner))):
            return owner, name
        if key in self.arguments:
            return "strategy", key
        if self.client and key in self.client.keys_beyond(Kind):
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
            if key in ("model", *TUNABLE_PARTS) and isinstance(values, Mapping):
                flat |= {f"{key}.{name}": inner for name, inner in values.items()}
            else:
                flat[key] = values
        return flat

    @model_validator(mode="after")
    def _has_no_refused_keys(self) -> Self:
        refusals = dict(self.refusals)
        if self.clips:
            refusals["preaggregation"] = "hides one client's update, and not what is mixed from it"
        elif self.client_side:
            refusals["preaggregation"] = "needs each client's own reply"
        for key, reason in refusals.items():
            if getattr(self, key):
                raise StudyMistakeError((key,), f"{self.kind} {reason}. Remove this key")
        return self

    @model_validator(mode="after")
    def _tuned_values_are_valid(self) -> Self:
        for key, values in self.tune.items():
            for value in values:
                try:
                    self._candidate({key: value})
                except ValidationError as error:
                    message = f"{value!r} will not do: {first_problem(error)}"
                    raise StudyMistakeError(("tune", key), message) from error
        return self


Weighting = Annotated[
    Literal["size", "equal"],
    Field(description="In the mean, a client counts by its `size` in examples, or all are `equal`"),
]


class Averaging(StrategyKind):
    """A rule that takes a weighted mean of what clients send."""

    weighting: Weighting = "size"

    @property
    def server_arguments(self) -> dict[str, Any]:
        return {key: value for key, value in self.arguments.items() if key != "weighting"}

    @property
    def weighs_equally(self) -> bool:
        return self.weighting == "equal"


class WithClient(Averaging):
    """FedAvg under the name of a built-in client, whose arguments are the row's."""

    builder = "fedstudy.strategies.fedavg:fedavg"

    @property
    def server_arguments(self) -> dict[str, Any]:
        return {}

    @property
    def trained_by(self) -> Kind:
        return CLIENTS[self.kind](kind=self.kind, **super().server_arguments)

    @model_validator(mode="after")
    def _has_no_other_client(self) -> Self:
        if self.client:
            message = f"{self.kind} is itself a client, and a row has only one. Remove this key"
            raise StudyMistakeError(("client",), message)
        return self


def with_client(kind: str) -> type[StrategyKind]:
    client = CLIENTS[kind]
    help_line = f"FedAvg with `client: {kind}`. {client.__doc__}"
    bases: Any = (WithClient, client)
    return create_model(client.__name__, __base__=bases, __doc__=help_line)


class PluginStrategy(StrategyKind, Open):
    """A subclass of `flwr.serverapp.strategy.Strategy`, or a function that returns one."""
