"""Measure what each sampled client adds to a real job's peak memory, in copies of the model."""

import argparse
import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from cases import CIFAR, Case, sgd_case
from preparation import add_data_options, prepare

FEW, MANY = 100, 500  # clients
SMALL = sgd_case("mlp", 10, share=0.1)
# Ten examples for each client, since the amount of data hardly changes the memory.
RESNET = sgd_case("resnet18-gn", 10, source=CIFAR, clients=100, share=0.02)
ROUNDS = 2  # in the second, clients have state from the first
STRATEGIES = ["fedavg", "dp-fixed", "feddyn", "scaffold", "fedmedian", "krum", "bulyan"]


def peak_bytes(case: Case, strategy: str, options: argparse.Namespace) -> int:
    keys: dict[str, Any] = {"strategies": {"S": {"kind": strategy}}}
    run = prepare(case, ROUNDS, options, **keys)
    command = list(map(str, run.command()))
    process = subprocess.Popen(command, env=run.environment(), stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        sys.exit(f"{strategy} failed")
    return usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def copies_per_client(strategy: str, options: argparse.Namespace) -> float:
    few, many = (peak_bytes(replace(SMALL, clients=n), strategy, options) for n in (FEW, MANY))
    model_bytes = sum(weight.nbytes for weight in SMALL.usual_model().parameters())
    return (many - few) / (MANY - FEW) / model_bytes


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_data_options(parser)
    parser.add_argument("--strategies", nargs="*", default=STRATEGIES)
    parser.add_argument(
        "--resnet", nargs="*", default=["fedavg"], help="strategies to run with ResNet-18"
    )
    options = parser.parse_args()
    with TemporaryDirectory() as scratch:
        options.cache = options.cache or Path(scratch)
        for strategy in options.strategies:
            print(f"{strategy}: {copies_per_client(strategy, options):.2f} copies", flush=True)
        for strategy in options.resnet:
            gigabytes = peak_bytes(RESNET, strategy, options) / 1e9
            print(f"{strategy} with ResNet-18: {gigabytes:.1f} GB", flush=True)


if __name__ == "__main__":
    main()
