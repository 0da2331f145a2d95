"""How long a user waits for small studies, beside another checkout such as an earlier release."""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median
from time import perf_counter

ROOT = Path(__file__).parents[1]
ONE_CELL = "experiments={main: {rounds: 1, strategies: [FedAvg], distributions: [IID]}}"
FURTHER_RUNS = 10


def seconds(checkout: Path, *arguments: str) -> float:
    """From an empty folder to the finished report."""
    environment = os.environ | {"FEDSTUDY_PYTHON": sys.executable, "PYTHONPATH": ""}
    with tempfile.TemporaryDirectory() as folder:
        began = perf_counter()
        command = [checkout / "reproduce", "quick", *arguments]
        subprocess.run(command, cwd=folder, env=environment, check=True, capture_output=True)
        return perf_counter() - began


def measure(checkout: Path) -> dict[str, float]:
    """A job's start is taken as what one more run of a single short round costs."""

    def training_only(runs: int) -> float:
        options = ["--cores", "1", "--until", "federate"]
        return seconds(checkout, *options, "--config", f"seeds={list(range(runs))}", ONE_CELL)

    return {
        "A further run of one round": (training_only(1 + FURTHER_RUNS) - training_only(1))
        / FURTHER_RUNS,
        "A study of one such run": seconds(checkout, "--config", "seeds=[0]", ONE_CELL),
        "`./reproduce quick`": seconds(checkout),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("other", type=Path, help="the checkout to compare with")
    parser.add_argument("--repeats", type=int, default=1)
    options = parser.parse_args()
    turns = [(measure(ROOT), measure(options.other.absolute())) for _ in range(options.repeats)]
    print("| Seconds | This checkout | The other | Ratio |\n|---|--:|--:|--:|")
    for name in turns[0][0]:
        ours, theirs = (median(turn[side][name] for turn in turns) for side in (0, 1))
        print(f"| {name} | {ours:.1f} | {theirs:.1f} | {ours / theirs:.2f} |")


if __name__ == "__main__":
    main()
