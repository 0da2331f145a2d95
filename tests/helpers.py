"""Small data, and two ways to run a study: in this process, or as a user does."""

import json
import os
import re
import shutil
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path
from textwrap import dedent

import numpy as np
import pytest
import torch
from PIL import Image
from warm_python import warm_python

from fedstudy.core.errors import UserError
from fedstudy.core.plugins import Plugins
from fedstudy.data.store import Dataset, Partition
from fedstudy.federation.simulation import Simulation
from fedstudy.planning.jobs import DatasetJob, Jobs, PartitionJob
from fedstudy.planning.planner import make_plan
from fedstudy.planning.preflight import try_plugins
from fedstudy.planning.records import finished_record
from fedstudy.planning.tuning import needed_entries
from fedstudy.running import jobs
from fedstudy.running.checkpoints import Checkpoint
from fedstudy.running.status import StatusFile
from fedstudy.scheduling.links import is_finished
from fedstudy.study.fields import StudyMistakeError

ROOT = Path(__file__).parents[1]
MODELS = ROOT / "studies" / "plugins" / "models.py"
SGD = {"optimizer": "sgd", "lr": 0.02, "batch_size": 16}
REAL_PYTHON = {"FEDSTUDY_PYTHON": sys.executable}  # for a command whose processes get signals
# Plug-ins: one waits in round 3 while a file called "hold" exists, and one fails.
SLOW = """
import os, time
from flwr.serverapp.strategy import FedAdam

class Slow(FedAdam):
    def aggregate_train(self, server_round, replies):
        while server_round == 3 and os.system("test -e hold") == 0:  # unseen, so in no key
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

    def __init__(self, folder, device="cpu"):
        self.folder = folder
        self.device = device

    def write(self, name, source):
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / name).write_text(dedent(source))

    def plan(self, results="results", **keys):
        path = write_study(self.folder, study(**keys))
        return make_plan(path, {"results_dir": self.folder / results, "device": self.device}).plan

    def trial(self, **keys):
        plan = self.plan(**keys)
        try:
            try_plugins(plan, plan.entries, may_download=False)
        except StudyMistakeError as mistake:
            raise UserError(f"{' > '.join(mistake.place)}: {mistake}") from mistake

    @contextmanager
    def plugins(self, plan):
        """Failures come out as the job would put them."""
        with Plugins(plan.layout.study_folder, plan.plugin_sources) as plugins:
            try:
                yield plugins
            except (Exception, SystemExit) as error:
                raise UserError(plugins.explain(error)) from error

    def do(self, plan, job, gpus=0):
        status = StatusFile(job.status_file, job.title, Path())
        with self.plugins(plan) as plugins:
            if isinstance(job, DatasetJob):
                jobs.prepare_dataset(job, plugins, status)
            elif isinstance(job, PartitionJob):
                jobs.partition(job, plugins, plan.cache.dataset(job.spec.dataset))
            else:
                jobs.federate(job, plugins, status, data_of(plan, job.spec), gpus)

    def prepare(self, plan):
        for job in Jobs(plan).all():
            if isinstance(job, DatasetJob | PartitionJob) and not is_finished(job):
                self.do(plan, job)
        return plan

    def records(self, plan):
        runs = Jobs(self.prepare(plan)).runs
        for _ in range(2):  # with tuning seeds, the first pass decides what the second needs
            for run in dict.fromkeys(entry.run for entry in needed_entries(plan)):
                if not is_finished(runs[run]):
                    self.do(plan, runs[run])
        return [finished_record(plan.cache, entry.run) for entry in needed_entries(plan)]

    def run(self, results="results", **keys):
        (record,) = self.records(self.plan(results, **keys))
        return record

    def model(self, results="results", **keys):
        plan = self.plan(results, **keys)
        self.records(plan)
        return Checkpoint.open(plan.cache.checkpoint(plan.entries[0].run)).model

    @contextmanager
    def simulation(self, **keys):
        plan = self.prepare(self.plan(**keys))
        (spec,) = plan.runs.values()
        dataset, partition = data_of(plan, spec)
        with self.plugins(plan) as plugins:
            data = Dataset.open(dataset), Partition.open(partition)
            yield Simulation(spec, *data, torch.device("cpu"), plugins)

    def draw(self, *stages, **keys):
        plan = self.plan(**keys)
        self.records(plan)
        jobs.collect(plan)
        for stage in ("summary", *stages):
            jobs.draw(plan, stage)
        return plan.layout.folder


def data_of(plan, spec):
    return [plan.cache.dataset(spec.partition.dataset), plan.cache.partition(spec.partition.key)]


def only(kind, **keys):
    return {"strategies": {"S": {"kind": kind, **keys}}}


def with_model(model, **keys):
    return {"datasets": {"D": study()["datasets"]["D"] | {"model": model, **keys}}}


def lasting(rounds, **keys):
    return {"experiments": {"main": {"clients": 3, "rounds": rounds, **keys}}}


def assert_same_model(found, expected, atol=1e-5):
    assert found.keys() == expected.keys()
    for name, array in found.items():
        np.testing.assert_allclose(array, expected[name], atol=atol, rtol=0, err_msg=name)


def start(folder, *arguments, root=ROOT, **variables):
    """./reproduce, in a process group of its own."""
    environment = {k: v for k, v in os.environ.items() if k != "PYTHONPATH"}
    return subprocess.Popen(
        [root / "reproduce", *map(str, arguments)],
        cwd=folder,
        env=environment
        | {"FEDSTUDY_PYTHON": warm_python(), "CUDA_VISIBLE_DEVICES": ""}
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


def fedstudy(folder, *arguments, code=0, typed=""):
    """Any of the commands, with `typed` as its input. Returns all that it printed."""
    done = subprocess.run(
        [warm_python(), "-P", "-m", "fedstudy", *map(str, arguments)],
        cwd=folder,
        env=os.environ | {"PYTHONPATH": str(ROOT / "workflow"), "CUDA_VISIBLE_DEVICES": ""},
        input=typed,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=600,
    )
    assert done.returncode == code, done.stdout[-6000:]
    return done.stdout


def planned_runs(output):
    found = re.search(r"^federate +(\d+)", output, re.MULTILINE)
    return int(found[1]) if found else 0


def copy_checkout(destination):
    published = {"reference", "specifications"}

    def ignored(folder, names):
        if Path(folder) == ROOT:
            return [n for n in names if n.startswith(".") or n in ("data", "dist", "tests")]
        return set(names) - published if Path(folder) == ROOT / "results" else ["__pycache__"]

    return shutil.copytree(ROOT, destination, ignore=ignored)


def wait_for(condition, seconds=180):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.02)
    return value


def logs(folder):
    return "\n".join(log.read_text() for log in folder.glob("results/cache/logs/federate/*/*.log"))
