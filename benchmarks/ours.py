"""fedstudy: a real job, with its checkpoints. It is started with JOB DATASET PARTITION."""

import sys
from pathlib import Path

from fedstudy.core.plugins import Plugins
from fedstudy.planning.jobs import DatasetJob, Job, PartitionJob, RunJob
from fedstudy.running import jobs
from fedstudy.running.status import StatusFile


def do(job: Job, data: list[Path]) -> None:
    """`data` holds the paths of the dataset and of the partition."""
    status = StatusFile(job.layout.status(job.rule, job.name), job.title, Path())
    with Plugins(job.layout.study_folder, {}) as plugins:
        if isinstance(job, DatasetJob):
            jobs.prepare_dataset(job, plugins, status)
        elif isinstance(job, PartitionJob):
            jobs.partition(job, plugins, data[0])
        elif isinstance(job, RunJob):
            jobs.federate(job, plugins, status, data)


if __name__ == "__main__":
    spec, *paths = map(Path, sys.argv[1:])
    do(RunJob.model_validate_json(spec.read_bytes()), paths)
