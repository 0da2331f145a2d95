"""Import libraries once, in a server process whose forks then use them."""

import gc
import importlib
from contextlib import suppress


def preload(modules: list[str]) -> None:
    # Imports leave next to no garbage, yet the collector's searches take a fifth of their time.
    gc.disable()
    for module in modules:
        with suppress(Exception):  # the fork that needs it then fails, and reports the cause
            importlib.import_module(module)
    # A fork's collector would otherwise touch, and thereby copy, all the libraries' objects.
    gc.freeze()
    gc.enable()
