"""The building blocks of a study's schema."""

import re
from collections.abc import Callable, Mapping
from typing import Annotated, Any, ClassVar, TypeVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from fedstudy.core.errors import suggest

Place = tuple[str | int, ...]
LONGEST_LABEL = 60
PLUGIN = re.compile(r"(?P<file>.+\.py):(?P<name>\w+)")


class StudyMistakeError(ValueError):
    """What is wrong at a place in the study, and the fix."""

    def __init__(self, place: Place, message: str) -> None:
        super().__init__(message)
        self.place = place


def _not_boolean(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError(f"expected a number, not {str(value).lower()}")
    return value


def _label(text: str) -> str:
    if not text.strip() or len(text) > LONGEST_LABEL or re.search(r"[\x00-\x1f\x7f]", text):
        raise ValueError(f"a label is one line of 1 to {LONGEST_LABEL} characters")
    return text


def _plugin(text: str) -> str:
    if not PLUGIN.fullmatch(text):
        raise ValueError(f"write a plug-in as file.py:Name, not '{text}'")
    return text


def _distinct(values: list[Any]) -> list[Any]:
    if not values:
        raise ValueError("list at least one value, or leave the key out")
    seen = set()
    for value in map(repr, values):
        if value in seen:
            raise ValueError(f"{value} is listed twice; remove one")
        seen.add(value)
    return values


T = TypeVar("T")
Number = Annotated[float, BeforeValidator(_not_boolean), Field(allow_inf_nan=False)]
Whole = Annotated[int, BeforeValidator(_not_boolean)]
Positive = Annotated[Number, Field(gt=0)]
NonNegative = Annotated[Number, Field(ge=0)]
BelowOne = Annotated[Number, Field(ge=0, lt=1)]
Share = Annotated[Number, Field(gt=0, le=1)]
Count = Annotated[Whole, Field(ge=1)]
Label = Annotated[str, AfterValidator(_label)]
Plugin = Annotated[str, AfterValidator(_plugin)]
OneOrMore = Annotated[
    list[T], BeforeValidator(lambda value: value if isinstance(value, list | tuple) else [value])
]
Distinct = Annotated[OneOrMore[T], AfterValidator(_distinct)]


class Section(BaseModel):
    """A mapping that refuses unknown keys."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, data: Any) -> Any:
        if isinstance(data, Mapping) and cls.model_config["extra"] == "forbid":
            for key in data:
                if key not in cls.model_fields:
                    raise StudyMistakeError(
                        (key,), f"unknown key. {suggest(key, cls.model_fields)}"
                    )
        return data


class Kind(Section):
    """A section whose other keys depend on its `kind`."""

    kind: str
    builder: ClassVar[str]  # module:name, called with the section's own keys


def by_kind(kinds: Mapping[str, type[Kind]], plugin: type[Kind] | None = None) -> BeforeValidator:
    return BeforeValidator(_chooser(kinds, plugin))


def _chooser(kinds: Mapping[str, type[Kind]], plugin: type[Kind] | None) -> Callable[[Any], Kind]:
    choices = [*kinds, *(["file.py:Name"] if plugin else [])]

    def choose(data: Any) -> Kind:
        if not isinstance(data, Mapping) or not isinstance(data.get("kind"), str):
            raise ValueError(f"give a kind, as in {{kind: {choices[0]}}}. {suggest(data, choices)}")
        if plugin and PLUGIN.fullmatch(data["kind"]):
            return plugin.model_validate(data)
        if data["kind"] not in kinds:
            message = f"unknown kind '{data['kind']}'. {suggest(data['kind'], choices)}"
            raise StudyMistakeError(("kind",), message)
        return kinds[data["kind"]].model_validate(data)

    return choose
