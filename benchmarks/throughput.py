"""Time whole rounds of fedstudy against a plain loop, stock Flower and pfl-research.

The figure is CPU time, summed over a contestant's processes, which a busy machine disturbs least.
"""

import argparse
import os
import re
import subprocess
import sys
from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory, TemporaryFile

import psutil
from cases import CASES
from preparation import add_data_options, prepare

from fedstudy.planning.isolation import TRAINING_ENVIRONMENT

HERE = Path(__file__).parent
OURS = "fedstudy"
PEERS = {
    "plain": [sys.executable, HERE / "plain.py"],
    "flower": [HERE / "isolated", sys.executable, HERE / "stock_flower.py"],
    "pfl": [sys.executable, HERE / "pfl_research.py"],
}
ROUND_ENDED = re.compile(r"round [1-9]\d*/\d+  accuracy ([\d.]+)")


def cpu_seconds(pid: int) -> float:
    """What a process and all its descendants have used so far."""
    parent = psutil.Process(pid)
    total = 0.0
    for process in [parent, *parent.children(recursive=True)]:
        with suppress(psutil.NoSuchProcess):
            used = process.cpu_times()
            total += used.user + used.system + used.children_user + used.children_system
    return total


def measure(command: list[object], environment: dict[str, str]) -> tuple[float, float]:
    """The mean seconds of a round after the first, and the last accuracy."""
    ends = []
    with TemporaryFile("w+") as errors:
        process = subprocess.Popen(
            list(map(str, command)),
            stdout=subprocess.PIPE,
            stderr=errors,
            text=True,
            env=environment,
        )
        for line in process.stdout:
            if found := ROUND_ENDED.match(line):
                ends.append(cpu_seconds(process.pid))
                accuracy = float(found[1])
        if process.wait() or len(ends) < 2:
            errors.seek(0)
            sys.exit(f"{command} failed:\n{errors.read()[-3000:]}")
    return (ends[-1] - ends[0]) / (len(ends) - 1), accuracy


def compare(name: str, options: argparse.Namespace) -> None:
    """The contestants take turns, so that a drift in the machine's speed reaches them all."""
    run = prepare(CASES[name], options.rounds, options)
    for_peers = os.environ | TRAINING_ENVIRONMENT | {"CUDA_VISIBLE_DEVICES": ""}
    results = defaultdict(list)
    for _ in range(options.repeats):
        results[OURS].append(measure(run.command(), run.environment()))
        for peer in options.peers:
            command = [*PEERS[peer], name, options.rounds, *run.data]
            results[peer].append(measure(command, for_peers))
    seconds = {who: median(time for time, _ in own) for who, own in results.items()}
    for who, own in results.items():
        ratio = seconds[who] / seconds[OURS]
        print(f"| {name} | {who} | {seconds[who]:.3f} | {ratio:.2f} | {own[-1][1]} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_data_options(parser)
    parser.add_argument("--cases", nargs="+", choices=CASES, default=CASES)
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=["plain"])
    parser.add_argument("--rounds", type=int, default=4)
    parser.add_argument("--repeats", type=int, default=1)
    options = parser.parse_args()
    print("| Case | Contestant | CPU seconds a round | Over ours | Accuracy (%) |")
    print("|---|---|--:|--:|--:|")
    with TemporaryDirectory() as scratch:
        options.cache = options.cache or Path(scratch)
        for name in options.cases:
            compare(name, options)


if __name__ == "__main__":
    main()
