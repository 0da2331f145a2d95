"""Errors, and how they are put to the user."""

import traceback
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from difflib import get_close_matches

STAGE = "during "  # starts each of our notes on an error


class UserError(Exception):
    """Something that the user can put right. The message says where and how.

    `about` is a function of the user's that has done wrong without raising an error itself.
    """

    def __init__(self, message: str, about: object = None) -> None:
        super().__init__(message)
        self.about = about


def refuse_breakpoint() -> None:
    """A job's `breakpoint()`. The debugger would wait for input that can never come."""
    raise UserError("breakpoint() works only under `fedstudy debug`. Use that, or remove it")


def suggest(wrong: object, choices: Iterable[str]) -> str:
    """Name the choice that is nearest to a mistyped word, and then all the choices."""
    choices = list(choices)
    close = get_close_matches(str(wrong), choices, n=1)
    return (f"Did you mean '{close[0]}'? " if close else "") + f"Choose from: {', '.join(choices)}"


@contextmanager
def during(stage: str) -> Iterator[None]:
    """Note on any error what was going on, such as "round 3", for `explain` to show."""
    try:
        yield
    except (Exception, SystemExit) as error:
        error.add_note(STAGE + stage)
        raise


def explain(error: BaseException, own_files: Mapping[str, str], fallback: str = "") -> str:
    """One line that gives the user's file and line, the round and client, and the cause.

    `own_files` maps the paths of the user's Python files to the names to show. `fallback` is shown
    where the error did not pass through any of them.
    """
    notes = reversed(getattr(error, "__notes__", []))
    stages = [note.removeprefix(STAGE) for note in notes if note.startswith(STAGE)]
    frames = traceback.extract_tb(error.__traceback__)
    own = [frame for frame in frames if frame.filename in own_files]
    origin = f"{own_files[own[-1].filename]}, line {own[-1].lineno}" if own else fallback
    cause = " ".join(str(error).split())
    if not isinstance(error, UserError) or not cause:
        if not cause:  # as with a bare assert
            failed_line = (own or frames)[-1].line if frames else ""
            cause = f"raised by `{failed_line}`"
        cause = f"{type(error).__name__}: {cause}"
    return ": ".join(filter(None, [origin, ", ".join(stages), cause]))
