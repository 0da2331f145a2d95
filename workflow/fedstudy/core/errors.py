"""The error that is shown without a traceback."""

from collections.abc import Iterable
from difflib import get_close_matches


class UserError(Exception):
    """Something that the user can put right. The message says where and how."""


def suggest(wrong: object, choices: Iterable[str]) -> str:
    choices = list(choices)
    close = get_close_matches(str(wrong), choices, n=1)
    return (f"Did you mean '{close[0]}'? " if close else "") + f"Choose from: {', '.join(choices)}"
