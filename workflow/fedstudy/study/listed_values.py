"""An experiment that lists several values of one key, as in `clients: [10, 50, 100]`.

On reading, it is unfolded into an ordinary experiment for each value, so planning and analysis need
not know of lists. On writing, those are folded into one again.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from fedstudy.study.fields import Place, StudyMistakeError

MOST_VALUES = 30
LISTABLE = ("clients", "participation")  # besides every training key
# A list under these keys chooses rows or seeds. It never makes several experiments.
ALWAYS_LISTS = ("datasets", "distributions", "attacks", "strategies", "seeds")


@dataclass(frozen=True)
class ListedValue:
    """One of the values that an experiment lists."""

    experiment: str  # its label in the study file
    place: Place  # of the list within the experiment, such as ("training", "lr")
    value: Any

    @property
    def key(self) -> str:
        return str(self.place[-1])

    @property
    def label(self) -> str:
        """Of the experiment that has this value alone."""
        return f"{self.experiment} ({self.key}={self.value})"


def find_list(experiment: Any) -> tuple[Place, list[Any]] | None:
    """The place and the values of the list in an experiment as it was typed, if it has one."""
    if not isinstance(experiment, Mapping):
        return None
    keys: dict[Place, Any] = {(key,): experiment[key] for key in experiment}
    if isinstance(training := experiment.get("training"), Mapping):
        keys |= {("training", key): training[key] for key in training}
    lists = [
        (place, list(values))
        for place, values in keys.items()
        if isinstance(values, list | tuple) and place[0] not in ALWAYS_LISTS
    ]
    for place, values in lists:
        _check(place, values)
    if len(lists) > 1:
        (first, _), (second, _), *_ = lists
        raise StudyMistakeError(
            second,
            f"{first[-1]} already lists several values, and an experiment may list them for one "
            f"key. Write an experiment for each value of {second[-1]}",
        )
    return lists[0] if lists else None


def _check(place: Place, values: list[Any]) -> None:
    if len(place) == 1 and place[0] not in LISTABLE:
        raise StudyMistakeError(
            place,
            "only clients, participation and the keys under training may list several values. "
            "Write a training key as in 'training: {lr: [0.1, 0.01]}'. For any other, give one "
            "value, or write an experiment for each",
        )
    if not 1 <= len(values) <= MOST_VALUES:
        raise StudyMistakeError(place, f"list 1 to {MOST_VALUES} values, not {len(values):,}")
    if any(value is None or isinstance(value, list | tuple) for value in values):
        raise StudyMistakeError(place, "each entry of the list must be one value")


def value_at(section: Mapping[Any, Any], place: Place) -> Any:
    first, *rest = place
    return value_at(section[first], tuple(rest)) if rest else section[first]


def with_value(section: Mapping[Any, Any], place: Place, value: Any) -> dict[Any, Any]:
    first, *rest = place
    return {**section, first: with_value(section[first], tuple(rest), value) if rest else value}


def refuse_list(value: Any) -> Any:
    """For a key that an experiment may list, where it stands anywhere else."""
    if isinstance(value, list | tuple):
        raise ValueError(
            "give one value here. To compare several, list them in an experiment; to choose the "
            "best training value for a strategy, list them under its 'tune'"
        )
    return value
