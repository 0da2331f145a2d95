"""Start local jobs as forks of a process that has already imported their libraries.

Importing torch or seaborn takes longer than many a whole job. So `serve` does it once, and the
command that Snakemake runs is only `hand_over`, which stands in for the fork until that ends.
This file is also run as a script, and so imports nothing but the standard library.
"""

import atexit
import json
import os
import select
import signal
import socket
import sys
import threading
import traceback
from collections.abc import Callable
from contextlib import suppress

OUTPUTS = [1, 2]  # the descriptors of standard output and standard error
KILLED = 128 + signal.SIGKILL


def hand_over(address: str, arguments: list[str]) -> int:
    """Have the server run a job, with this process's outputs. Returns the job's exit status."""
    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect(address)
        socket.send_fds(connection, [b"\0"], OUTPUTS)
        connection.sendall(json.dumps(arguments).encode() + b"\n")
        status = connection.recv(1)
    return status[0] if status else KILLED


def serve(descriptor: int, prepare: Callable[[], None], run: Callable[[list[str]], None]) -> None:
    """Fork for each job that connects to this listening socket, until standard input closes."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    prepare()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # nobody waits for the forks
    listener = socket.socket(fileno=descriptor)
    while sys.stdin not in select.select([sys.stdin, listener], [], [])[0]:
        connection, _ = listener.accept()
        if os.fork() == 0:
            listener.close()
            _become_job(connection, run)
            break
        connection.close()
    os._exit(0)  # an ordinary exit would spend half a second on taking the libraries apart


def _become_job(connection: socket.socket, run: Callable[[list[str]], None]) -> None:
    for number in (signal.SIGINT, signal.SIGCHLD):
        signal.signal(number, signal.SIG_DFL)
    for theirs, ours in zip(socket.recv_fds(connection, 1, len(OUTPUTS))[1], OUTPUTS, strict=True):
        os.dup2(theirs, ours)
        os.close(theirs)
    with connection.makefile("rb") as request:
        arguments = json.loads(request.readline())
    threading.Thread(target=_end_with_stand_in, args=(connection,), daemon=True).start()
    status = 0
    try:
        run(arguments)
    except SystemExit:
        status = 1
    except Exception:
        traceback.print_exc()
        status = 1
    atexit._run_exitfuncs()
    sys.stdout.flush()
    connection.sendall(bytes([status]))


def _end_with_stand_in(connection: socket.socket) -> None:
    """Whoever stops the command that Snakemake started means to stop the job."""
    with suppress(OSError):
        connection.recv(1)
    os._exit(KILLED)


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    sys.exit(hand_over(sys.argv[1], sys.argv[2:]))
