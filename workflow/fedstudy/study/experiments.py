"""An experiment's keys, and how one that lists values is read and written."""

from collections.abc import Callable, Mapping
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, PrivateAttr

from fedstudy.study.fields import (
    BelowOne,
    Count,
    Distinct,
    Section,
    Share,
    StudyMistakeError,
    Whole,
    at,
)
from fedstudy.study.listed_values import ListedValue, find_list, value_at, with_value
from fedstudy.study.training import Training

MOST_CLIENTS = 10_000
MOST_ROUNDS = 10_000


def _refuse_bare_number(seeds: Any) -> Any:
    """A bare 5 could mean five seeds or the seed 5. A bare 0 can mean only the seed."""
    if isinstance(seeds, int) and not isinstance(seeds, bool) and seeds > 0:
        several = str(list(range(seeds))) if seeds <= 5 else f"[0, 1, ..., {seeds - 1}]"
        raise ValueError(
            f"list the seeds: {several} for {seeds} of them, or [{seeds}] for that one"
        )
    return seeds


Seed = Annotated[Whole, Field(ge=0, lt=2**63)]
Seeds = Annotated[Distinct[Seed], BeforeValidator(_refuse_bare_number)]


class Experiment(Section):
    """It crosses all the study's datasets, distributions, attacks, strategies and seeds.

    One of `clients`, `participation` and the training keys may
    [list several values](study.md#several-values-of-one-key).
    """

    clients: Count = Field(default=10, le=MOST_CLIENTS, description="How many clients there are")
    rounds: Count = Field(default=25, le=MOST_ROUNDS, description="How many rounds a run lasts")
    participation: Share | None = Field(default=None, description="In place of the study's")
    sampling: Literal["fixed", "poisson"] = Field(
        default="fixed",
        description="`fixed` samples the same number of clients in every round. `poisson` samples "
        "each client independently, with the chance `participation`, which gives a far lower ε",
    )
    dropout: BelowOne = Field(
        default=0.0, description="The chance that a sampled client fails to train and reply"
    )
    eval_every: Count = Field(
        default=1, description="Test the model in every so many rounds, and always in the last"
    )
    training: Training = Field(default=Training(), description="Training keys for this experiment")
    datasets: Distinct[str] | None = Field(default=None, description="Use only these labels")
    distributions: Distinct[str] | None = Field(default=None, description="Use only these labels")
    attacks: Distinct[str] | None = Field(default=None, description="Use only these labels")
    strategies: Distinct[str] | None = Field(default=None, description="Use only these labels")
    seeds: Seeds | None = Field(default=None, description="In place of the study's")

    _listed: ListedValue | None = PrivateAttr(default=None)

    @property
    def listed(self) -> ListedValue | None:
        """Its value, if it is one of those that a list of values was unfolded into."""
        return self._listed


Experiments = dict[str, Experiment]


def unfolded(typed: Any, validate: Callable[[Any], Experiments]) -> Experiments:
    """With an experiment for each listed value. `validate` reads experiments without lists."""
    if not isinstance(typed, Mapping) or not typed:
        return validate(typed)
    experiments: Experiments = {}
    for label, keys in typed.items():
        for own_label, experiment in _unfolded_one(label, keys, validate).items():
            if own_label != label and (own_label in typed or own_label in experiments):
                message = f"two experiments would be called '{own_label}'. Rename one"
                raise StudyMistakeError((label,), message)
            experiments[own_label] = experiment
    return experiments


def _unfolded_one(label: str, keys: Any, validate: Callable[[Any], Experiments]) -> Experiments:
    with at(label):
        found = find_list(keys)
    if not found:
        return validate({label: keys})
    place, values = found
    if len(values) == 1:
        return validate({label: with_value(keys, place, values[0])})
    experiments = {}
    for value in values:
        experiment = validate({label: with_value(keys, place, value)})[label]
        listed = ListedValue(label, place, value_at(experiment.model_dump(), place))
        if listed.label in experiments:
            raise StudyMistakeError((label, *place), f"{value} is listed twice; remove one")
        experiment._listed = listed
        experiments[listed.label] = experiment
    return experiments


def folded(experiments: Experiments, dumped: dict[str, Any]) -> dict[str, Any]:
    """The experiments as they were typed. `dumped` has the keys of each unfolded one."""
    typed: dict[str, Any] = {}
    for label, keys in dumped.items():
        listed = experiments[label].listed
        if listed is None:
            typed[label] = keys
        else:
            first = typed.setdefault(listed.experiment, with_value(keys, listed.place, []))
            value_at(first, listed.place).append(listed.value)
    return typed
