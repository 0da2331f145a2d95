"""A stand-in for `python` that has already imported the large libraries.

A small study spends most of its time importing torch, Snakemake and seaborn in several processes.
So `serve` imports them once, and forks for each command that `hand_over` sends it. A fork takes
on that command's open files, environment and folder, and imports fedstudy itself anew.

A fork is no child of its caller, so tests of signals and terminals use the real Python.
"""

import atexit
import fcntl
import gc
import importlib
import json
import os
import runpy
import select
import shlex
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import traceback
import weakref
from functools import cache
from pathlib import Path
from types import ModuleType

LIBRARIES = [
    "flwr.clientapp.mod",
    "flwr.serverapp.strategy",
    "fontTools.subset",
    "matplotlib.backends.backend_pdf",
    "matplotlib.backends.backend_svg",
    "numba",
    "ruamel.yaml",
    "scipy.stats",
    "seaborn",
    "smart_open",
    "snakemake.cli",
    "snakemake.report",
    "snakemake.workflow",
    "snakemake_executor_plugin_slurm",
    "torch",
]
MOST_OPEN_FILES = 64
KILLED = 128 + signal.SIGKILL
STAND_IN = """#!/bin/sh
case $1 in -P | -m) exec {hand_over} "$@" ;; esac
exec {python} "$@"
"""


@cache
def warm_python():
    """The path of the stand-in. The first call starts its server."""
    folder = Path(tempfile.mkdtemp(prefix="warm-", dir="/tmp"))  # a socket's path must be short
    atexit.register(shutil.rmtree, folder)
    address, stand_in = str(folder / "socket"), folder / "python"
    command = shlex.join([sys.executable, "-I", "-S", __file__, address])
    stand_in.write_text(STAND_IN.format(hand_over=command, python=shlex.quote(sys.executable)))
    stand_in.chmod(0o700)
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(address)
        listener.listen()
        server = subprocess.Popen(
            [sys.executable, "-P", __file__, "serve", str(listener.fileno()), stand_in],
            env={name: text for name, text in os.environ.items() if name != "PYTHONPATH"},
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            pass_fds=[listener.fileno()],
        )
    atexit.register(server.terminate)
    return str(stand_in)


def hand_over(address, arguments):
    """Run `python arguments` in a fork of the server, and end with its exit status."""
    numbers = [n for n in range(MOST_OPEN_FILES) if Path(f"/dev/fd/{n}").exists()]
    request = [numbers, arguments, str(Path.cwd()), dict(os.environ)]
    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect(address)
        socket.send_fds(connection, [b"\0"], numbers)
        connection.sendall(json.dumps(request).encode() + b"\n")
        status = connection.recv(1)
    sys.exit(status[0] if status else KILLED)


def serve(descriptor, stand_in):
    """Fork for each command that connects to this listening socket, until standard input closes."""
    sys.executable = stand_in  # so that the processes that a fork starts are warm too
    gc.disable()
    for name in LIBRARIES:
        importlib.import_module(name)
    # Numba imports most of its parts only now.
    importlib.import_module("numba.core.registry").cpu_target.target_context.refresh()
    for finalizer in weakref.finalize._registry:
        finalizer.atexit = False  # each fork would otherwise take torch's operators apart
    gc.freeze()
    gc.enable()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # nobody waits for the forks
    listener = socket.socket(fileno=int(descriptor))
    while sys.stdin not in select.select([sys.stdin, listener], [], [])[0]:
        connection, _ = listener.accept()
        if os.fork() == 0:
            listener.close()
            become_command(connection)
        connection.close()
    os._exit(0)


def become_command(connection):
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    status = 1
    try:
        connection, arguments = take_over(connection)
        threading.Thread(target=end_with_stand_in, args=(connection,), daemon=True).start()
        run(arguments)
        status = 0
    except SystemExit as ending:
        if isinstance(ending.code, str):
            print(ending.code, file=sys.stderr)
        else:
            status = ending.code or 0
    except BaseException:
        traceback.print_exc()
    try:
        atexit._run_exitfuncs()
        sys.stdout.flush()
        connection.sendall(bytes([status]))
    finally:
        os._exit(status)


def end_with_stand_in(connection):
    connection.recv(1)
    os._exit(KILLED)


def take_over(connection):
    """Adopt the stand-in's open files, folder and environment, and read its arguments."""
    received = socket.recv_fds(connection, 1, MOST_OPEN_FILES)[1]
    with connection.makefile("rb") as request:
        numbers, arguments, folder, environment = json.loads(request.readline())
    # Our files may have the numbers that the stand-in's need, so all move aside first.
    link, *files = [moved_aside(file) for file in (connection.detach(), *received)]
    for file, number in zip(files, numbers, strict=True):
        os.dup2(file, number)
        os.close(file)
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    sys.path[:0] = filter(None, environment.get("PYTHONPATH", "").split(os.pathsep))
    return socket.socket(fileno=link), arguments


def moved_aside(file):
    copy = fcntl.fcntl(file, fcntl.F_DUPFD_CLOEXEC, MOST_OPEN_FILES)
    os.close(file)
    return copy


def run(arguments):
    option, program, *others = arguments[1:] if arguments[0] == "-P" else arguments
    sys.argv = [option, *others]
    if option == "-m":
        runpy.run_module(program, run_name="__main__", alter_sys=True)
    else:
        sys.modules["__main__"] = ModuleType("__main__")
        exec(program, vars(sys.modules["__main__"]))


if __name__ == "__main__":
    if sys.argv[1] == "serve":
        serve(*sys.argv[2:])
    else:
        hand_over(sys.argv[1], sys.argv[2:])
