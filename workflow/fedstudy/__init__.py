"""Compare federated-learning aggregation strategies.

    results = fedstudy.run("my.yaml")      # or fedstudy.load("results/my")
    results.summary, results.figures, results.model(strategy="FedAvg", seed=0)

Importing this package imports no library. Each name below is loaded when it is first used.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from fedstudy.api.results import StudyResults, load
    from fedstudy.api.running import RunsFailedError, run
    from fedstudy.core.errors import UserError

__version__ = "0.2.0.dev0"
__all__ = ["RunsFailedError", "StudyResults", "UserError", "load", "run"]
_MODULES = {
    "RunsFailedError": "fedstudy.api.running",
    "StudyResults": "fedstudy.api.results",
    "UserError": "fedstudy.core.errors",
    "load": "fedstudy.api.results",
    "run": "fedstudy.api.running",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'fedstudy' has no attribute '{name}'")
    return getattr(import_module(_MODULES[name]), name)


def __dir__() -> list[str]:
    return __all__
