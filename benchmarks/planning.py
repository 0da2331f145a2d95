"""The CPU time of a dry run of the paper's study, with its own seeds and with 32."""

import re
import resource
import subprocess
import sys
from tempfile import TemporaryDirectory


def children_seconds() -> float:
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    return used.ru_utime + used.ru_stime


def dry_run(folder: str, *arguments: str) -> None:
    before = children_seconds()
    command = [sys.executable, "-m", "fedstudy", "run", "paper", "-n", *arguments]
    output = subprocess.check_output(command, cwd=folder, stderr=subprocess.STDOUT, text=True)
    runs = re.search(r"^federate +(\d+)", output, re.MULTILINE)[1]
    print(f"a dry run of {runs} runs: {children_seconds() - before:.1f} CPU seconds", flush=True)


if __name__ == "__main__":
    with TemporaryDirectory() as scratch:
        dry_run(scratch)
        dry_run(scratch, "--config", f"seeds={list(range(32))}")
