"""Time the command on a study ten times the paper's, and on the paper with nothing to do."""

import re
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter


def timed(folder: str, *arguments: str) -> tuple[float, str]:
    began, command = perf_counter(), [sys.executable, "-m", "fedstudy", "run", "paper", *arguments]
    done = subprocess.run(
        command, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, check=True
    )
    return perf_counter() - began, done.stdout


with TemporaryDirectory() as scratch:
    seconds, output = timed(scratch, "-n", "--config", f"seeds={list(range(32))}")
    print(f"planning {re.search(r'(?m)^federate +([0-9]+)', output)[1]} runs: {seconds:.1f} s")
    # Snakemake looks only at names and times, so empty files stand in for a finished paper.
    for name in re.findall(r"(?m)^results/\S+", timed(scratch, "--summary")[1]):
        Path(scratch, name).parent.mkdir(parents=True, exist_ok=True)
        Path(scratch, name).touch()
    Path(scratch, "results/paper/provenance.json").touch()
    timed(scratch, "--touch", "--forceall")
    seconds, output = timed(scratch)
    assert "Nothing to be done" in output, output
    print(f"the paper with nothing to do: {seconds:.1f} s")
