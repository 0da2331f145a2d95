"""Run the user's code in a process of its own, so that nothing of one plug-in reaches the next."""

import importlib
import multiprocessing
import os
import signal
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from io import StringIO
from multiprocessing import forkserver
from multiprocessing.connection import Connection
from typing import Any

from platformdirs import user_cache_path

from fedstudy.core.errors import UserError

# What every process that trains is started with.
TRAINING_ENVIRONMENT = {
    "FLWR_TELEMETRY_ENABLED": "0",
    "FLWR_DISABLE_UPDATE_CHECK": "1",
    "OMP_NUM_THREADS": "1",
    "MKL_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "PYTHONHASHSEED": "0",
    "PYTHONUTF8": "1",
}
# Imported once, by a server process from which each child is forked.
PRELOADED = ["fedstudy.planning.preloaded"]


def training_environment() -> dict[str, str]:
    """For processes that no terminal reaches."""
    # Compiled kernels depend on no study, so all of a user's studies share them.
    kernels = os.getenv("FEDSTUDY_KERNELS") or str(user_cache_path("fedstudy") / "kernels")
    on_breakpoint = "fedstudy.core.errors.refuse_breakpoint"
    return TRAINING_ENVIRONMENT | {"FEDSTUDY_KERNELS": kernels, "PYTHONBREAKPOINT": on_breakpoint}


def in_child(function: str, *arguments: Any) -> Any:
    """The result of `function`, given as module:name so that this process need not import it."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(PRELOADED)
    with _settings_for_the_server():
        forkserver.ensure_running()
    receiver, sender = context.Pipe(duplex=False)
    child = context.Process(target=_run, args=(sender, function, arguments))
    with receiver:
        with sender:
            child.start()
        try:
            result, problem = receiver.recv()
        except EOFError:
            result, problem = None, "Python crashed or was killed while trying this plug-in"
    child.join()
    if problem:
        raise UserError(problem)
    return result


@contextmanager
def _settings_for_the_server() -> Iterator[None]:
    """The server inherits these. It ignores Ctrl-C, and ends when this process does."""
    environment = dict(os.environ)
    os.environ.update(training_environment())
    handler = signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)
        os.environ.clear()
        os.environ.update(environment)


def _run(sender: Connection, function: str, arguments: tuple[Any, ...]) -> None:
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    module, _, name = function.partition(":")
    try:
        # What plug-ins print would end up among Snakemake's output, such as a --dag.
        with redirect_stdout(StringIO()), redirect_stderr(StringIO()):
            sender.send((getattr(importlib.import_module(module), name)(*arguments), None))
    except (UserError, OSError) as error:
        sender.send((None, str(error)))
    except Exception as error:
        traceback.print_exc()
        sender.send((None, f"{type(error).__name__}: {error}"))


def show(line: str) -> None:
    """Print to the user's terminal from a child."""
    print(line, file=sys.__stderr__, flush=True)
