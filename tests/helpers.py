"""Small data, and two ways to run a study: in this process, or as a user does."""

import json
import os
import re
import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from fedstudy.core import loading as parts
from fedstudy.planning.planner import make_plan, write_snapshot
from fedstudy.running import jobs

ROOT = Path(__file__).parents[1]
MODELS = ROOT / "studies" / "plugins" / "models.py"
# Plug-ins: one waits in round 3 while a file called "hold" exists, and one fails.
SLOW = """
import pathlib, time
from flwr.serverapp.strategy import FedAdam

class Slow(FedAdam):
    def aggregate_train(self, server_round, replies):
        while server_round == 3 and pathlib.Path("hold").exists():
            time.sleep(0.05)
        return super().aggregate_train(server_round, replies)

class Broken(FedAdam):
    def aggregate_train(self, server_round, replies):
        raise ValueError("out of biscuits")
"""


def require(*programs):
    """Skip without them, but never in CI."""
    search = f"{os.environ['PATH']}:/usr/sbin"
    if missing := [name for name in programs if not shutil.which(name, path=search)]:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{missing[0]} is not installed")


def images(count, shape=(28, 28), classes=3, seed=0):
    """Noise around one pattern per class, so there is something to learn."""
    patterns = np.random.default_rng(99).integers(0, 160, (classes, *shape))
    labels = np.arange(count) % classes
    noise = np.random.default_rng(seed).integers(0, 96, (count, *shape))
    return (patterns[labels] + noise).astype(np.uint8), labels


def write_npz(path, count=210, shape=(28, 28), **extra):
    (x_train, y_train), (x_test, y_test) = images(count, shape), images(60, shape, seed=1)
    arrays = {"x_train": x_train, "y_train": y_train, "x_test": x_test, "y_test": y_test}
    np.savez(path, **arrays | extra)
    return path


def write_folder(root, count=30, shape=(28, 28)):
    for seed, split in enumerate(("train", "test")):
        for index, (image, label) in enumerate(zip(*images(count, shape, seed=seed), strict=True)):
            (root / split / f"c{label}").mkdir(parents=True, exist_ok=True)
            Image.fromarray(image).save(root / split / f"c{label}" / f"{index:03}.png")
    return root


def study(**keys):
    return {
        "name": "s",
        "seeds": [0],
        "training": {"batch_size": 16},
        "datasets": {"D": {"kind": "npz", "path": "d.npz", "mean": 0.5, "std": 0.2}},
        "experiments": {"main": {"clients": 3, "rounds": 2}},
    } | keys


def write_study(folder, settings):
    if not (folder / "d.npz").exists():
        write_npz(folder / "d.npz")
    (folder / "s.yaml").write_text(
        json.dumps(settings, indent=1, ensure_ascii=False), encoding="utf-8"
    )
    return folder / "s.yaml"


def numbers(record):
    return [(row["accuracy"], row["loss"]) for row in record["rounds"]]


class Lab:
    """Runs a plan's jobs in this process, which spares each the imports."""

    def __init__(self, folder, monkeypatch):
        self.folder, self.monkeypatch = folder, monkeypatch
        monkeypatch.setattr(sys, "path", list(sys.path))

    def plan(self, results="results", **keys):
        path = write_study(self.folder, study(**keys))
        plan, files = make_plan(path, {"results_dir": self.folder / results, "device": "cpu"})
        plugins = {name: source for name, source in files.items() if name.startswith("plugins/")}
        write_snapshot(self.folder / "snapshot", plugins)
        self.monkeypatch.setattr(parts, "PLUGINS", self.folder / "snapshot" / "plugins")
        return plan

    def prepare(self, plan):
        for key in plan.grid.sources:
            jobs.prepare_dataset(plan, key)
        for key in plan.grid.partitions:
            jobs.partition(plan, key)
        return plan

    def records(self, plan):
        self.prepare(plan)
        for run in plan.grid.runs:
            jobs.federate(plan, run, "0")
        return [
            json.loads(plan.cache.record(entry.run).read_bytes()) for entry in plan.grid.entries
        ]

    def run(self, results="results", **keys):
        (record,) = self.records(self.plan(results, **keys))
        return record

    def model(self, results="results", **keys):
        plan = self.plan(results, **keys)
        self.records(plan)
        with np.load(plan.cache.record(plan.grid.entries[0].run).with_suffix(".npz")) as file:
            return {name[6:]: file[name] for name in file if name.startswith("model/")}

    def draw(self, *stages, **keys):
        plan = self.plan(**keys)
        self.records(plan)
        jobs.collect(plan)
        for stage in ("summary", *stages):
            jobs.draw(plan, stage)
        return plan.folder


def start(folder, *arguments, root=ROOT, **variables):
    """./reproduce, in a process group of its own."""
    environment = {k: v for k, v in os.environ.items() if k != "PYTHONPATH"}
    return subprocess.Popen(
        [root / "reproduce", *map(str, arguments)],
        cwd=folder,
        env=environment
        | {"FEDSTUDY_PYTHON": sys.executable, "CUDA_VISIBLE_DEVICES": ""}
        | variables,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        start_new_session=True,
    )


def finish(process, code=0):
    try:
        output = process.communicate(timeout=600)[0]
    finally:
        if process.poll() is None:
            os.killpg(process.pid, 9)
    assert process.returncode == code, output[-6000:]
    return output


def reproduce(folder, *arguments, code=0, **options):
    return finish(start(folder, *arguments, **options), code)


def planned_runs(output):
    found = re.search(r"^federate +(\d+)", output, re.MULTILINE)
    return int(found[1]) if found else 0


def copy_checkout(destination):
    def ignored(folder, names):
        if Path(folder) == ROOT:
            return [n for n in names if n.startswith(".") or n in ("data", "dist", "tests")]
        return set(names) - {"reference"} if Path(folder) == ROOT / "results" else ["__pycache__"]

    return shutil.copytree(ROOT, destination, ignore=ignored)


def wait_for(condition, seconds=180):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.02)
    return value


def logs(folder):
    return "\n".join(log.read_text() for log in folder.glob("results/cache/logs/federate/*/*.log"))
