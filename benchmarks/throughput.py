"""fedstudy against stock Flower (A), a plain loop (B) and pfl (C), on all cores."""

import argparse
import json
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from statistics import mean
from tempfile import TemporaryDirectory, TemporaryFile
from threading import Thread
from time import perf_counter, sleep

import psutil
from cases import CASES, PLUGINS, Case
from fedstudy.scheduling.pipeline import JOB_ENVIRONMENT

from fedstudy.planning.plan import Plan
from fedstudy.planning.planner import make_plan, write_snapshot
from fedstudy.running import jobs

HERE, CORES = Path(__file__).parent, len(os.sched_getaffinity(0))
PEERS = {"A": "stock_flower.py", "B": "plain.py", "C": "pfl_research.py"}


@dataclass(frozen=True)
class Timing:
    per_round: float  # seconds, after the first
    job: float
    megabytes: float
    accuracy: float


def measure(command: list[object], environment: dict[str, str]) -> Timing:
    began, ends, memory = perf_counter(), [], [0]
    with TemporaryFile("w+") as errors:
        process = subprocess.Popen(
            list(map(str, command)),
            stdout=subprocess.PIPE,
            stderr=errors,
            text=True,
            env=os.environ | environment,
        )

        def watch() -> None:
            while process.poll() is None:
                with suppress(psutil.Error):
                    own = psutil.Process(process.pid)
                    tree = [own, *own.children(recursive=True)]
                    # Pages that Ray's many processes share count once.
                    memory.append(
                        sum(p.memory_full_info().pss for p in tree)
                        if tree[1:]
                        else own.memory_info().rss
                    )
                sleep(2)

        Thread(target=watch, daemon=True).start()
        for line in process.stdout:
            if found := re.match(r"round [1-9]\d*/\d+  accuracy ([\d.]+)", line):
                ends.append((perf_counter(), float(found[1])))
        if process.wait() or len(ends) < 2:
            errors.seek(0)
            sys.exit(f"{command} failed:\n{errors.read()[-3000:]}")
    return Timing(
        (ends[-1][0] - ends[0][0]) / (len(ends) - 1),
        perf_counter() - began,
        max(memory) / 1e6,
        ends[-1][1],
    )


def on_every_core(commands: list[list[object]], environment: dict[str, str]) -> Timing:
    with ThreadPoolExecutor(CORES) as pool:
        timings = list(
            pool.map(lambda command: vars(measure(command, environment)).values(), commands)
        )
    return Timing(*map(mean, zip(*timings, strict=True)))


def prepare(case: Case, options: argparse.Namespace, folder: Path) -> Plan:
    cifar = (
        {"kind": "folder", "path": str(options.cifar_folder.absolute())}
        if options.cifar_folder
        else {"kind": "cifar10"}
    )
    model = case.model if case.model.endswith("-cnn") else f"{PLUGINS}:{case.model}"
    dataset = cifar if case.model == "cifar-cnn" else {"kind": "mnist"}
    study = {
        "seeds": list(range(CORES)),
        "training": {"batch_size": case.batch},
        "datasets": {
            "D": dataset
            | {"model": model, "mean": case.mean, "std": case.std, "augment": ["crop", "flip"]}
        },
        "distributions": {"P": {"kind": case.distribution}},
        "experiments": {"main": {"clients": case.clients, "rounds": options.rounds}},
    }
    (folder / "case.yaml").write_text(json.dumps(study))
    plan, files = make_plan(
        folder / "case.yaml", {"data_dir": options.data_dir, "results_dir": folder, "device": "cpu"}
    )
    write_snapshot(folder / "code", files)
    (folder / "plan.json").write_text(plan.model_dump_json())
    for key in plan.grid.sources:
        if not plan.cache.dataset(key).exists():
            jobs.prepare_dataset(plan, key)
    for key in plan.grid.partitions:
        jobs.partition(plan, key)
    return plan


def compare(name: str, options: argparse.Namespace, folder: Path) -> None:
    plan = prepare(CASES[name], options, folder)
    job = [
        sys.executable,
        "-P",
        "-c",
        "from fedstudy.running.jobs import main; main()",
        folder / "plan.json",
    ]
    ours = on_every_core(
        [[*job, "federate", run, 0] for run in plan.grid.runs],
        JOB_ENVIRONMENT | {"PYTHONPATH": str(folder / "code")},
    )
    timings = {"fedstudy": ours}
    for peer in options.peers:
        commands = [
            [
                sys.executable,
                HERE / PEERS[peer],
                name,
                options.rounds,
                plan.cache.dataset(spec.dataset),
                plan.cache.partition(key),
            ]
            for key, spec in plan.grid.partitions.items()
        ]
        if peer == "A":  # one job takes all cores
            timings[peer] = measure([HERE / "isolated", *commands[0]], {"CUDA_VISIBLE_DEVICES": ""})
        else:
            timings[peer] = on_every_core(commands, {"CUDA_VISIBLE_DEVICES": ""})
    for contestant, timing in timings.items():
        cost = timing.per_round * (CORES if contestant == "A" else 1)
        print(
            f"| {name} | {contestant} | {cost:.2f} | {cost / ours.per_round:.1f} | "
            f"{timing.job:.0f} | {timing.megabytes:.0f} | {timing.accuracy:.1f} |",
            flush=True,
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data-dir", default="data")
    parser.add_argument(
        "--cifar-folder", type=Path, help="CIFAR-10 as images, in place of the archive"
    )
    parser.add_argument("--cases", nargs="+", choices=CASES, default=CASES)
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=PEERS)
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    print("| Case | Contestant | Core-s a round | Over ours | Job (s) | Peak MB | Accuracy (%) |")
    print("|---|---|--:|--:|--:|--:|--:|")
    with TemporaryDirectory() as scratch:
        for chosen in arguments.cases:
            compare(chosen, arguments, Path(scratch))
