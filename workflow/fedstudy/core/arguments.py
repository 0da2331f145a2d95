"""Hand a study's arguments to the functions and classes that it names."""

import inspect
from collections.abc import Callable, Mapping
from copy import deepcopy
from typing import Any

from fedstudy.core.errors import UserError, suggest

SIMPLE_TYPES: dict[str, tuple[type, ...]] = {
    "float": (int, float),
    "int": (int,),
    "bool": (bool,),
    "str": (str,),
}
VARIADIC = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)


def named_parameters(target: Callable[..., Any]) -> dict[str, inspect.Parameter]:
    """A function's or class's parameters, without *args and **kwargs."""
    parameters = inspect.signature(target).parameters
    return {name: found for name, found in parameters.items() if found.kind not in VARIADIC}


def call[T](
    target: Callable[..., T], arguments: Mapping[str, Any], offered: Mapping[str, Any]
) -> T:
    """Call with the study's `arguments`, and with those of `offered` that the target asks for."""
    wanted = {name: offered[name] for name in offered.keys() & named_parameters(target)}
    return target(**wanted | deepcopy(dict(arguments)))


def instantiate[T](cls: type[T], arguments: Mapping[str, Any], attributes: Mapping[str, Any]) -> T:
    """An object that has the study's `arguments` and our `attributes` before its __init__ runs.

    So a class needs no __init__, and one that has its own gets the arguments that it names.
    """
    instance = object.__new__(cls)
    arguments = deepcopy(dict(arguments))
    vars(instance).update(attributes, **arguments)
    if cls.__init__ is not object.__init__:
        wanted = named_parameters(cls)
        cls.__init__(instance, **{name: arguments[name] for name in arguments.keys() & wanted})
    return instance


def check_attributes(cls: Any, base: type, arguments: Mapping[str, Any]) -> None:
    """`cls` must extend `base`, and `arguments` must fit the attributes that it annotates.

    The attributes that `base` annotates without a value are filled in by us, and are no arguments.
    """
    if not (isinstance(cls, type) and issubclass(cls, base)):
        name = getattr(cls, "__name__", repr(cls))
        raise UserError(f"{name} must be a subclass of {base.__module__}.{base.__name__}")
    ours = {name for name in inspect.get_annotations(base) if not hasattr(base, name)}
    hints: dict[str, Any] = {}
    for ancestor in reversed(cls.__mro__):
        hints |= inspect.get_annotations(ancestor)
    known = [name for name in hints | named_parameters(cls) if name not in ours and name[0] != "_"]
    for name, value in arguments.items():
        if name not in known:
            raise UserError(
                f"{cls.__name__} has no argument '{name}'; declare one as `{name}: float = 1.0`. "
                + (suggest(name, known) if known else "")
            )
        hint = getattr(hints.get(name), "__name__", hints.get(name))
        if hint in SIMPLE_TYPES and type(value) not in SIMPLE_TYPES[hint]:
            raise UserError(f"{cls.__name__} takes a {hint} for '{name}', not {value!r}")
