"""Find a method whose name is a slip for one that we call, and which would so be ignored."""

from collections.abc import Collection
from difflib import get_close_matches

from fedstudy.core.errors import UserError

LIKENESS = 0.75  # from configure_fit to configure_train, and closer
NOT_THE_USERS = ("builtins", "abc", "flwr", "fedstudy")  # packages


def refuse_misspelt_methods(cls: type, hooks: Collection[str], used: Collection[str]) -> None:
    """`used` has the attribute names in the user's code. A method that it calls is meant."""
    own = [base for base in cls.__mro__ if base.__module__.partition(".")[0] not in NOT_THE_USERS]
    defined = {name for base in own for name, value in vars(base).items() if callable(value)}
    inherited = {name for base in cls.__mro__ if base not in own for name in vars(base)}
    for name in sorted(defined - inherited - {*used, *hooks}):
        if close := get_close_matches(name, set(hooks) - defined, n=1, cutoff=LIKENESS):
            raise UserError(
                f"nothing calls {cls.__name__}.{name}. Did you mean '{close[0]}'?",
                about=getattr(cls, name),
            )
