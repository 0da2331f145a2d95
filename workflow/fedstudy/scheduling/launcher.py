"""The small shell script through which every job starts, and the servers that speed that up."""

import atexit
import os
import shlex
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

from fedstudy.planning.isolation import training_environment
from fedstudy.planning.layout import Layout

MEMORY_ENVIRONMENT = {
    # glibc would otherwise hand each step's buffers back to the kernel, and fault them in again.
    "MALLOC_MMAP_THRESHOLD_": str(2**25),
    "MALLOC_TRIM_THRESHOLD_": str(2**25),
    "GLIBC_TUNABLES": "glibc.malloc.hugetlb=1",  # huge pages, where the system allows them
}
SOCKETS_VARIABLE = "FEDSTUDY_SOCKETS"  # the folder in which the servers listen
TRAINING = "training"
ANALYSIS = "analysis"
TRAINING_RULES = {"federate", "tune"}  # the runs that `tune` chooses are not yet among the jobs
# For each server, the modules that it imports, with the rules that make each worth its time.
PRELOADED = {
    TRAINING: {"fedstudy.running.preloaded": TRAINING_RULES},
    ANALYSIS: {
        "fedstudy.data.sources": {"prepare_dataset", "partition"},
        "fedstudy.analysis.collect": {"collect"},
        "fedstudy.running.stages": {"summarise", "tables", "figures", "page", "paper"},
    },
}


def launcher_command(layout: Layout) -> str:
    return shlex.join(["sh", str(layout.workspace / "job")])


def launcher_script(layout: Layout, python: str) -> str:
    """It runs `fedstudy.running.jobs` from the snapshot, through a server if there is one."""
    code, specs = layout.code.absolute(), layout.specs.absolute()
    variables = training_environment() | MEMORY_ENVIRONMENT
    exports = "\n".join(f"export {name}={shlex.quote(text)}" for name, text in variables.items())
    hand_over = shlex.join([python, "-I", "-S", str(code / "fedstudy/running/warm_start.py")])
    # PYTHONPATH is left alone, since a site's torch may need it. -P keeps out the working folder.
    program = (
        f"import sys; sys.path.insert(0, {str(code)!r}); "
        "from fedstudy.running.jobs import main; main(sys.argv[1:])"
    )
    start = shlex.join([python, "-P", "-c", program])
    arguments = f'{shlex.quote(str(specs))} "$@"'
    return f"""{exports}
case $1 in
    federate | estimate) socket=${SOCKETS_VARIABLE}/{TRAINING} ;;
    *) socket=${SOCKETS_VARIABLE}/{ANALYSIS} ;;
esac
if [ -S "$socket" ]; then exec {hand_over} "$socket" {arguments}; fi
exec {start} {arguments}
"""


def start_servers(layout: Layout, rules: set[str]) -> None:
    """They end when this process does. Jobs can connect at once, and wait for the imports."""
    folder = Path(tempfile.mkdtemp(prefix="fedstudy-", dir="/tmp"))  # a socket's path must be short
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    os.environ.pop(SOCKETS_VARIABLE, None)
    for name, wanted_by in PRELOADED.items():
        modules = [module for module, users in wanted_by.items() if users & rules]
        if not modules:
            continue
        with socket.socket(socket.AF_UNIX) as listener:
            listener.bind(str(folder / name))
            listener.listen(socket.SOMAXCONN)
            arguments = ["serve", "--socket", str(listener.fileno()), "--preload", *modules]
            server = subprocess.Popen(
                [*shlex.split(launcher_command(layout)), *arguments],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                pass_fds=[listener.fileno()],
            )
        atexit.register(server.terminate)
    os.environ[SOCKETS_VARIABLE] = str(folder)
