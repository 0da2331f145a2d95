"""Time whole rounds of fedstudy against a plain loop, stock Flower and pfl-research.

The figure is CPU time, summed over a contestant's processes, which a busy machine disturbs least.
"""

import argparse
import os
import re
import signal
import subprocess
import sys
from contextlib import ExitStack, suppress
from pathlib import Path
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
PEERS_ENVIRONMENT = {
    "CUDA_VISIBLE_DEVICES": "",
    "RAY_worker_niceness": "0",  # or, on a busy machine, Ray's workers starve while the rest polls
}
ROUND_ENDED = re.compile(r"round [1-9]\d*/\d+  accuracy ([\d.]+)")


class Contestant:
    """A program that prints a line after each round. It is paused while the others play."""

    def __init__(self, command: list[object], environment: dict[str, str]) -> None:
        self.errors = TemporaryFile("w+")  # noqa: SIM115 - `stop` closes it
        self.process = psutil.Popen(
            list(map(str, command)),
            stdout=subprocess.PIPE,
            stderr=self.errors,
            text=True,
            env=environment,
        )
        self.ends: list[float] = []  # its CPU seconds at the end of each round
        self.accuracy = ""

    def play_round(self) -> None:
        self._signal(signal.SIGCONT)
        found = next(filter(None, map(ROUND_ENDED.match, self.process.stdout)), None)
        if not found:
            code = self.process.wait()
            self.errors.seek(0)
            sys.exit(f"{self.process.args} ended with {code}:\n{self.errors.read()[-3000:]}")
        self._signal(signal.SIGSTOP)
        self.ends.append(self._cpu_seconds())
        self.accuracy = found[1]

    @property
    def seconds(self) -> float:
        """The mean of its rounds after the first."""
        return (self.ends[-1] - self.ends[0]) / (len(self.ends) - 1)

    def stop(self) -> None:
        self._signal(signal.SIGKILL)
        self.process.communicate()
        self.errors.close()

    def _family(self) -> list[psutil.Process]:
        try:
            return [self.process, *self.process.children(recursive=True)]
        except psutil.NoSuchProcess:
            return []

    def _signal(self, number: int) -> None:
        for process in self._family():
            with suppress(psutil.NoSuchProcess):
                process.send_signal(number)

    def _cpu_seconds(self) -> float:
        total = 0.0
        for process in self._family():
            with suppress(psutil.NoSuchProcess):
                used = process.cpu_times()
                total += used.user + used.system + used.children_user + used.children_system
        return total


def compare(name: str, options: argparse.Namespace) -> None:
    """The contestants take turns by the round, so that a drift in speed reaches them all."""
    planned = options.rounds + 2  # neither the first round nor the last is like the others
    run = prepare(CASES[name], planned, options)
    for_peers = os.environ | TRAINING_ENVIRONMENT | PEERS_ENVIRONMENT
    programs = {OURS: (run.command(), run.environment())}
    for peer in options.peers:
        programs[peer] = ([*PEERS[peer], name, planned, *run.data], for_peers)
    contestants = {}
    with ExitStack() as stack:
        for who, program in programs.items():
            contestants[who] = Contestant(*program)
            stack.callback(contestants[who].stop)
            contestants[who].play_round()
        for _ in range(options.rounds):
            for contestant in contestants.values():
                contestant.play_round()
    for who, one in contestants.items():
        ratio = one.seconds / contestants[OURS].seconds
        print(f"| {name} | {who} | {one.seconds:.3f} | {ratio:.2f} | {one.accuracy} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_data_options(parser)
    parser.add_argument("--cases", nargs="+", choices=CASES, default=CASES)
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=["plain"])
    parser.add_argument("--rounds", type=int, default=4, help="how many are timed")
    options = parser.parse_args()
    print("| Case | Contestant | CPU seconds a round | Over ours | Accuracy (%) |")
    print("|---|---|--:|--:|--:|")
    with TemporaryDirectory() as scratch:
        options.cache = options.cache or Path(scratch)
        for name in options.cases:
            compare(name, options)


if __name__ == "__main__":
    main()
