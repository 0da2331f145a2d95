"""Turn a case into a planned run, whose dataset and partition all contestants share."""

import argparse
import json
import os
import sys
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any
from uuid import uuid4

import numpy as np
import ours
from cases import CIFAR, Case

from fedstudy.data.store import Dataset
from fedstudy.planning.isolation import TRAINING_ENVIRONMENT
from fedstudy.planning.jobs import Jobs, RunJob
from fedstudy.planning.planner import make_plan
from fedstudy.scheduling.launcher import MEMORY_ENVIRONMENT


@dataclass(frozen=True)
class Prepared:
    """A run that is ready to start."""

    job: RunJob
    data: list[Path]  # the dataset and the partition

    def command(self) -> list[object]:
        """It trains anew each time, as a forced run does."""
        spec = self.job.layout.results_dir / "job.json"
        spec.write_text(self.job.model_copy(update={"redo": uuid4().hex}).model_dump_json())
        return [sys.executable, ours.__file__, spec, *self.data]

    def environment(self) -> dict[str, str]:
        kernels = {"FEDSTUDY_KERNELS": str(self.job.layout.cache.root / "kernels")}
        return os.environ | TRAINING_ENVIRONMENT | MEMORY_ENVIRONMENT | kernels


def add_data_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--data-dir", default="data")
    parser.add_argument("--cifar-folder", type=Path, help="CIFAR-10 as images, not as the archive")
    parser.add_argument("--cache", type=Path, help="a folder that keeps the decoded datasets")


def prepare(case: Case, rounds: int, options: argparse.Namespace, **keys: Any) -> Prepared:
    """`keys` are further keys of the study."""
    folder = options.cache.absolute()
    folder.mkdir(parents=True, exist_ok=True)
    dataset = {"kind": "cifar10" if case.source is CIFAR else "mnist"}
    if case.source is CIFAR and options.cifar_folder:
        dataset = {"kind": "folder", "path": str(options.cifar_folder.absolute())}
    prepared = _planned(_study(case, dataset, rounds) | keys, options.data_dir, folder)
    if case.share == 1:
        return prepared
    _save_share(Dataset.open(prepared.data[0]), case.share, folder / "share.npz")
    dataset = {"kind": "npz", "path": "share.npz"}
    return _planned(_study(case, dataset, rounds) | keys, options.data_dir, folder)


def _study(case: Case, dataset: dict[str, str], rounds: int) -> dict[str, Any]:
    inputs = {
        "mean": case.source.mean,
        "std": case.source.std,
        "augment": ["crop", "flip"] if case.augment else [],
    }
    training = {key: value for key, value in asdict(case.training).items() if value}
    experiment = {"clients": case.clients, "participation": case.participation, "rounds": rounds}
    return {
        "seeds": [0],
        "training": training | {"holdout": case.holdout},
        "datasets": {"D": dataset | inputs | {"model": case.model}},
        "distributions": {"P": {"kind": case.distribution}},
        "experiments": {"main": experiment},
    }


def _planned(study: dict[str, Any], data_dir: str, folder: Path) -> Prepared:
    (folder / "case.yaml").write_text(json.dumps(study))
    places = {"data_dir": data_dir, "results_dir": folder, "device": "cpu"}
    plan = make_plan(folder / "case.yaml", places).plan
    jobs = Jobs(plan)
    (dataset,) = jobs.datasets.values()
    (partition,) = jobs.partitions.values()
    (run,) = jobs.runs.values()
    data = [plan.cache.dataset(dataset.source.key), plan.cache.partition(partition.spec.key)]
    for job, output in zip((dataset, partition), data, strict=True):
        if not output.exists():
            ours.do(job, data)
    return Prepared(run, data)


def _save_share(whole: Dataset, share: float, path: Path) -> None:
    """Evenly spaced examples, since a dataset may be in the order of its classes."""
    step = round(1 / share)
    np.savez(
        path,
        x_train=whole.train_inputs[::step],
        y_train=whole.train_labels[::step],
        x_test=whole.test_inputs[::step],
        y_test=whole.test_labels[::step],
    )
