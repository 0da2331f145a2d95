"""Keep the outputs that Snakemake sees in step with the cache."""

from collections.abc import Iterable

from fedstudy.core.files import link
from fedstudy.data.store import Dataset, Partition
from fedstudy.planning.jobs import DatasetJob, EstimateJob, Job, Jobs, PartitionJob, RunJob
from fedstudy.planning.needs import Estimate
from fedstudy.planning.records import finished_record
from fedstudy.running.checkpoints import remove_unused_client_files


def is_finished(job: Job) -> bool:
    """Whether the cache holds the job's whole result, whichever study made it."""
    cache = job.layout.cache
    if isinstance(job, DatasetJob):
        return Dataset.is_whole(cache.dataset(job.source.key))
    if isinstance(job, PartitionJob):
        return Partition.is_whole(cache.partition(job.spec.key))
    if isinstance(job, EstimateJob):
        return Estimate.read(cache.estimate(job.key)) is not None
    assert isinstance(job, RunJob)
    return finished_record(cache, job.spec.name) is not None


def link_finished(jobs: Jobs) -> set[str]:
    """Give finished jobs their outputs, and take them from the rest. Returns the former's names."""
    finished = set()
    for job in jobs.all():
        if is_finished(job):
            finished.add(job.name)
        for output, target in job.links().items():
            if job.name in finished:
                link(output, target)
            else:
                output.unlink(missing_ok=True)
    return finished


def remove_other_links(jobs: Jobs) -> None:
    """Remove those that earlier versions of the study left."""
    current = {output for job in jobs.all() for output in job.links()}
    for folder in {output.parent for output in current}:
        for path in set(folder.glob("*")) - current:
            path.unlink()


def delete_unlinked(jobs: Iterable[Job]) -> None:
    """Delete from the cache the results whose links `--delete-all-output` has deleted."""
    for job in jobs:
        if not any(output.exists() for output in job.links()):
            for target in job.links().values():
                target.unlink(missing_ok=True)
            if isinstance(job, DatasetJob):  # its link stands for the arrays beside the index too
                for array in job.layout.cache.dataset(job.source.key).parent.glob("*.npy"):
                    array.unlink()
            if isinstance(job, RunJob):
                remove_unused_client_files(job.layout.cache.client_files(job.spec.name))
