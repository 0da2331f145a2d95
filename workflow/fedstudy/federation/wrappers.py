"""Look into a strategy, which may be a wrapper around others."""

from collections.abc import Iterator
from typing import Any

from flwr.clientapp.mod import adaptiveclipping_mod, fixedclipping_mod
from flwr.serverapp import strategy as flower
from flwr.serverapp.strategy import Strategy

CLIPPING_MODS = {
    flower.DifferentialPrivacyClientSideFixedClipping: fixedclipping_mod,
    flower.DifferentialPrivacyClientSideAdaptiveClipping: adaptiveclipping_mod,
}
PRIVATE = (
    flower.DifferentialPrivacyServerSideFixedClipping,
    flower.DifferentialPrivacyServerSideAdaptiveClipping,
    *CLIPPING_MODS,
)


def unwrapped(strategy: Strategy) -> Iterator[Strategy]:
    """The strategy, and then those that it holds in its attributes, outermost first."""
    found = [strategy]
    for outer in found:
        yield outer
        inner = [value for value in vars(outer).values() if isinstance(value, Strategy)]
        found += [one for one in inner if not any(one is known for known in found)]


def find_attribute(strategy: Strategy, name: str, default: Any = None) -> Any:
    return next((getattr(one, name) for one in unwrapped(strategy) if hasattr(one, name)), default)


def is_private(strategy: Strategy) -> bool:
    return any(isinstance(one, PRIVATE) for one in unwrapped(strategy))


def clipping_mod(strategy: Strategy) -> Any:
    """The mod that Flower says a client needs under this strategy, if any."""
    for one in unwrapped(strategy):
        for wrapper, mod in CLIPPING_MODS.items():
            if isinstance(one, wrapper):
                return mod
    return None


def has_own_evaluation(strategy: Strategy) -> bool:
    """Whether code other than Flower's asks clients to evaluate, or uses their answers."""
    hooks = ("configure_evaluate", "aggregate_evaluate")
    modules = [getattr(one, hook).__module__ for one in unwrapped(strategy) for hook in hooks]
    return not all(module.startswith("flwr.") for module in modules)
