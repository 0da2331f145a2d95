"""What the rules ask about a study: its paths, and each job's inputs and resources."""

import json
from collections.abc import Callable, Collection, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

from fedstudy.core.specs import Spec
from fedstudy.planning.jobs import DatasetJob, Job, Jobs, PartitionJob, RunJob
from fedstudy.planning.layout import Layout
from fedstudy.planning.plan import Plan
from fedstudy.planning.tuning import needed_entries, tuning_entries
from fedstudy.scheduling.launcher import launcher_command
from fedstudy.study.schema import LABELS


class Header(Spec):
    """The little that the Snakefile needs just to be read, as it is again in every cluster job."""

    layout: Layout
    outputs: dict[str, list[str]]  # each stage's files in the study's folder
    outdated: list[str]  # the stages whose files are not those of the present plan
    rule_files: list[Path]  # the user's own
    plan_key: str
    command_id: str  # differs with every command


class JobGraph:
    """The `study` of the Snakefile. Users' rules may use `runs()` and `folder`.

    In the main process it has the plan. In a cluster job it reads only that job's own spec.
    """

    def __init__(
        self, header: Header, jobs: Jobs | None = None, settled: Collection[str] = ()
    ) -> None:
        """`settled` names the jobs that are finished and not forced to run again."""
        self.settled = settled
        self.header = header
        self.layout = header.layout
        self.folder = header.layout.folder
        self.launcher = launcher_command(header.layout)  # runs fedstudy/running/jobs.py
        self._known: dict[str, Job] = {}
        if jobs:
            self.jobs = jobs
            self._known = {job.name: job for job in jobs.all()}

    @cached_property
    def jobs(self) -> Jobs:
        return Jobs(Plan.open(self.layout.plan_file))

    def runs(self) -> dict[str, dict[str, Any]]:
        """The labels, seed and tuned values of each run, by the value of its wildcard `run`."""
        entries = reversed(needed_entries(self.jobs.plan))
        fields = {*LABELS, "seed", "tuned"}
        runs = {
            self.jobs.runs[entry.run].name: entry.model_dump(include=fields) for entry in entries
        }
        return dict(reversed(runs.items()))

    def files(self, stage: str) -> list[Path]:
        return [self.folder / name for name in self.header.outputs[stage]]

    def if_outdated(self, stage: str) -> list[Path]:
        """An input that never exists, so that Snakemake runs a stage whatever its files' times."""
        is_needed = stage in self.header.outdated and all(map(Path.exists, self.files(stage)))
        return [self.outdated_marker] if is_needed else []

    @property
    def outdated_marker(self) -> Path:
        return self.layout.workspace / "status" / f"outdated-{self.header.command_id}"

    def job(self, cls: type[Any], name: str) -> Any:
        if name not in self._known:
            spec = self.layout.spec(cls.rule, name).read_bytes()
            self._known[name] = cls.model_validate(json.loads(spec))
        return self._known[name]

    def dataset_job(self, wildcards: Any) -> DatasetJob:
        return self.job(DatasetJob, wildcards.dataset)

    def partition_job(self, wildcards: Any) -> PartitionJob:
        return self.job(PartitionJob, wildcards.partition)

    def run_job(self, wildcards: Any) -> RunJob:
        return self.job(RunJob, wildcards.run)

    def datasets(self) -> list[Path]:
        return [self.layout.dataset(job.name) for job in self.jobs.datasets.values()]

    def partitions(self) -> list[Path]:
        return [self.layout.partition(job.name) for job in self.jobs.partitions.values()]

    def records(self, runs: list[str] | None = None) -> list[Path]:
        """Of the runs with these specs, or of all."""
        names = self.jobs.runs if runs is None else runs
        return [self.layout.record(self.jobs.runs[name].name) for name in dict.fromkeys(names)]

    def tuning_records(self) -> list[Path]:
        """Those that must exist before the other runs are known. Most studies have none."""
        plan = self.jobs.plan
        return self.records(
            [e.run for e in tuning_entries(plan)] if plan.study.tuning_seeds else []
        )

    @property
    def tuning_choice(self) -> Path:
        return self.layout.workspace / "tuned" / f"{self.header.plan_key}.json"

    def inputs_of_partition(self, wildcards: Any) -> list[Path]:
        job = self.partition_job(wildcards)
        return self._inputs(job, {job.dataset_job: self.layout.dataset})

    def inputs_of_run(self, wildcards: Any) -> list[Path]:
        job = self.run_job(wildcards)
        inputs = {job.dataset_job: self.layout.dataset, job.partition_job: self.layout.partition}
        if job.shorter_job:
            inputs[job.shorter_job] = self.layout.record
        return self._inputs(job, inputs)

    def _inputs(self, job: Job, inputs: Mapping[str, Callable[[str], Path]]) -> list[Path]:
        """`inputs` maps the jobs that this one needs to the functions that give their outputs.

        A settled job does without an input that has to be made, or Snakemake would run it again.
        """
        is_settled = job.name in self.settled
        return [
            path(name) for name, path in inputs.items() if name in self.settled or not is_settled
        ]
