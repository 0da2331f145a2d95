"""Read a study file, and say where in it a mistake is."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from pydantic_core import ErrorDetails
from ruamel.yaml import YAML
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode, SequenceNode

from fedstudy.core.errors import UserError
from fedstudy.core.locations import PUBLISHED
from fedstudy.study.fields import Place, StudyMistakeError
from fedstudy.study.schema import LABELLED_AXES, Study

MOST_BYTES = 250_000
MOST_VALUES = 100_000  # aliases can make a small file hold very many
TEXT = "tag:yaml.org,2002:str"
MERGE = "tag:yaml.org,2002:merge"
NULL = "tag:yaml.org,2002:null"
NOT_A_WORD = re.compile(r"[-+]?[\d.]+(e[-+]?\d+)?|true|false|null", re.IGNORECASE)


class StudyFile:
    """A study as read from `path`, with `overrides` from the command line merged over it."""

    def __init__(self, path: Path, overrides: Mapping[str, Any] | None = None) -> None:
        self.path = path
        self.overrides = _typed(dict(overrides or {}), ())
        self.lines: dict[Place, int] = {}
        with self.with_line_numbers():
            data = {"name": path.stem, **self._parse()}
            if self.overrides.get("published"):  # typed at a prompt, so relative to it
                self.overrides["published"] = str(Path(self.overrides["published"]).absolute())
            try:
                study = Study.model_validate(_merged(data, self.overrides))
            except ValidationError as error:
                raise _mistake(error.errors()[0]) from error
        self.study = _beside_published_results(study)

    @contextmanager
    def with_line_numbers(self) -> Iterator[None]:
        """Turn a mistake into a message with its file, line and keys."""
        try:
            yield
        except StudyMistakeError as mistake:
            place = mistake.place
            if hasattr(self, "study"):  # it has none while it is still being read
                place = self.study.as_typed(place)
            known = [place[:n] for n in range(len(place), 0, -1) if place[:n] in self.lines]
            origin = f"{self.path}, line {self.lines[known[0]]}" if known else str(self.path)
            if place and place[0] in self.overrides:
                origin += " (with --config)"
            keys = " > ".join(str(key) for key in place if isinstance(key, str))
            raise UserError(": ".join(filter(None, [origin, keys, str(mistake)]))) from mistake

    def _parse(self) -> dict[str, Any]:
        yaml = YAML(typ="safe", pure=True)  # YAML 1.2, where 1e-3 is a number and `no` is a word
        try:
            if self.path.stat().st_size > MOST_BYTES:
                raise UserError(
                    f"{self.path} is over the limit of {MOST_BYTES:,} bytes for a study"
                )
            document = yaml.compose(self.path.read_bytes())
            if not isinstance(document, MappingNode):
                raise UserError(f"{self.path} holds no keys. Start from 'fedstudy init'.")
            self._visit(document, ())
            return dict(yaml.constructor.construct_document(document))
        except OSError as error:
            raise UserError(f"cannot read {self.path}: {error.strerror}") from error
        except MarkedYAMLError as error:
            began = ""
            if error.context_mark:
                began = f" ({error.context} from line {error.context_mark.line + 1})"
            raise UserError(
                f"{self.path}, line {error.problem_mark.line + 1}: {error.problem}{began}. "
                "Indent with spaces, close each bracket, and quote labels that hold ': ' or '#'."
            ) from error
        except YAMLError as error:
            raise UserError(
                f"{self.path} is not UTF-8 text ({' '.join(str(error).split())})"
            ) from error
        except StudyMistakeError:  # a ValueError, but one that knows its place
            raise
        except (RecursionError, ValueError) as error:
            raise UserError(f"{self.path} holds a value that cannot be read: {error}") from error

    def _visit(self, node: Node, place: Place) -> None:
        """Note lines, refuse duplicates, and keep labels as typed: 0.10 must not become 0.1."""
        self.lines.setdefault(place, node.start_mark.line + 1)
        if len(self.lines) > MOST_VALUES:
            raise StudyMistakeError((), f"a study may hold {MOST_VALUES:,} values at most")
        if isinstance(node, SequenceNode):
            for index, item in enumerate(node.value):
                self._visit(item, (*place, index))
        elif isinstance(node, MappingNode):
            for key, value in node.value:
                if not isinstance(key, ScalarNode):
                    raise StudyMistakeError(place, "a label with brackets or braces needs quotes")
                inner = (*place, key.value)
                first = self.lines.get(inner)
                self.lines[inner] = key.start_mark.line + 1
                if first:
                    raise StudyMistakeError(
                        inner, f"duplicate of the key on line {first}; rename or remove one"
                    )
                if key.tag != MERGE:
                    key.tag = TEXT
                self._visit(value, inner)
        elif _holds_text(place) and node.tag != NULL:
            node.tag = TEXT


def _holds_text(place: Place) -> bool:
    """Whether the value at this place is a name, even if it looks like a number or a date."""
    match place:
        case ("name" | "data_dir" | "results_dir",) | ("datasets", _, "path"):
            return True
        case ("experiments", _, axis, *_):
            return axis in LABELLED_AXES
    return False


def _typed(value: Any, place: Place) -> Any:
    """Overrides as a file would give them; Snakemake reads nested values as text."""
    if isinstance(value, Mapping):
        return {key: _typed(inner, (*place, key)) for key, inner in value.items()}
    if isinstance(value, list):
        return [_typed(inner, (*place, index)) for index, inner in enumerate(value)]
    if _holds_text(place):
        return None if value in (None, "null") else str(value)
    if isinstance(value, str) and NOT_A_WORD.fullmatch(value):
        return YAML(typ="safe", pure=True).load(value)
    return value


def _merged(base: Any, override: Any) -> Any:
    if isinstance(base, Mapping) and isinstance(override, Mapping):
        return {**base, **{key: _merged(base.get(key), value) for key, value in override.items()}}
    return override


def _mistake(error: ErrorDetails) -> StudyMistakeError:
    place = tuple(key for key in error["loc"] if key != "[key]")
    cause = error.get("ctx", {}).get("error")
    if cause is not None:
        return StudyMistakeError((*place, *getattr(cause, "place", ())), str(cause))
    if error["type"] == "missing":
        return StudyMistakeError(place, "this key is required; add it")
    if error["type"] in ("float_type", "int_type") and isinstance(error["input"], list):
        return StudyMistakeError(place, "give one number. To compare several, write a row for each")
    wants_mapping = error["type"] in ("model_type", "dict_type")
    expected = "should hold 'key: value' pairs" if wants_mapping else error["msg"]
    found = "nothing" if error["input"] is None else f"{error['input']!r:.80}"
    return StudyMistakeError(place, f"{expected.removeprefix('Input ')} (found {found})")


def _beside_published_results(study: Study) -> Study:
    """In a clone, the bundled study `specifications` would replace the results that it gave."""
    if (Path(study.results_dir).expanduser() / study.name).resolve() in PUBLISHED:
        return study.model_copy(update={"name": f"{study.name}-rerun"})
    return study
