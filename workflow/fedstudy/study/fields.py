"""The building blocks of a study's schema."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Annotated, Any, ClassVar, TypeVar

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    JsonValue,
    PlainSerializer,
    ValidationError,
    model_validator,
)

from fedstudy.core.errors import UserError, suggest

Place = tuple[str | int, ...]  # the keys that lead to a value in the study
LONGEST_LABEL = 60
PLUGIN = re.compile(r"(?P<file>.+\.py):(?P<name>\w+)")


class StudyMistakeError(ValueError):
    """What is wrong at a place in the study, and the fix."""

    def __init__(self, place: Place, message: str) -> None:
        super().__init__(message)
        self.place = place


def first_problem(error: ValidationError) -> str:
    return error.errors()[0]["msg"].removeprefix("Value error, ")


def _not_boolean(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError(f"expected a number, not {str(value).lower()}")
    return value


def _label(text: str) -> str:
    if not text.strip() or len(text) > LONGEST_LABEL or re.search(r"[\x00-\x1f\x7f]", text):
        raise ValueError(f"a label is one line of 1 to {LONGEST_LABEL} characters")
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
OneOrMore = Annotated[
    list[T], BeforeValidator(lambda value: value if isinstance(value, list | tuple) else [value])
]
Distinct = Annotated[OneOrMore[T], AfterValidator(_distinct)]


@contextmanager
def at(*place: str) -> Iterator[None]:
    """Give any mistake raised within this block these keys, so that its line can be shown."""
    try:
        yield
    except (UserError, StudyMistakeError) as error:
        raise StudyMistakeError((*place, *getattr(error, "place", ())), str(error)) from error


class Section(BaseModel):
    """A mapping that refuses unknown keys."""

    # A study uses few of the kinds, so each one's validator is built when first needed.
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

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
    """A section that names some code by its `kind`. Its other keys depend on that."""

    kind: str = Field(description="A built-in name, or a plug-in as `file.py:name`")
    builder: ClassVar[str]  # module:name of a built-in, which is called with `arguments`

    @property
    def is_plugin(self) -> bool:
        return PLUGIN.fullmatch(self.kind) is not None

    @property
    def reference(self) -> str:
        """Where the code is: module:name, or file.py:name."""
        return self.kind if self.is_plugin else self.builder

    def keys_beyond(self, base: type["Kind"]) -> dict[str, Any]:
        """This section's values, without the keys that every section of its sort has."""
        return self.model_dump(exclude=set(base.model_fields))


class Open(Kind):
    """A plug-in. Keys that fedstudy does not know are its arguments."""

    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[str, JsonValue]

    @property
    def arguments(self) -> dict[str, Any]:
        return dict(self.model_extra or {})


def by_kind(kinds: Mapping[str, type[Kind]], plugin: type[Kind] | None) -> BeforeValidator:
    """Validate a section with the class that its `kind` calls for. A bare name is a `kind`."""
    choices = [*kinds, "file.py:name"] if plugin else list(kinds)

    def choose(data: Any) -> Kind:
        data = {"kind": data} if isinstance(data, str) else data
        if not isinstance(data, Mapping) or not isinstance(data.get("kind"), str):
            raise ValueError(f"give a kind, as in {{kind: {choices[0]}}}. {suggest(data, choices)}")
        if plugin and PLUGIN.fullmatch(data["kind"]):
            return plugin.model_validate(data)
        if data["kind"] not in kinds:
            message = f"unknown kind '{data['kind']}'. {suggest(data['kind'], choices)}"
            raise StudyMistakeError(("kind",), message)
        return kinds[data["kind"]].model_validate(data)

    return BeforeValidator(choose)


def _name_or_mapping(section: Kind) -> Any:
    values = section.model_dump()
    return values if len(values) > 1 else section.kind


# A model or client without arguments is written as its bare name.
AS_TYPED = PlainSerializer(_name_or_mapping)
