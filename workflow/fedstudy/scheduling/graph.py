"""What the rules ask about a study: its paths, and each job's inputs and resources."""

import json
from collections.abc import Callable, Collection, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

from fedstudy.core.specs import Spec
from fedstudy.planning.jobs import DatasetJob, EstimateJob, Job, Jobs, PartitionJob, RunJob
from fedstudy.planning.layout import Layout
from fedstudy.planning.needs import Needs
from fedstudy.planning.plan import Plan
from fedstudy.planning.tuning import needed_entries, tuning_entries
from fedstudy.scheduling.launcher import launcher_command
from fedstudy.study.schema import LABELS

NOT_YET_KNOWN = Needs(least_mb=0, memory_mb=4000, card_mb=0, minutes=60, round_seconds=0, disk_mb=0)


class Header(Spec):
    """The little that the Snakefile needs just to be read, as it is again in every cluster job."""

    layout: Layout
    outputs: dict[str, list[str]]  # each stage's files in the study's folder
    outdated: list[str]  # the stages that have files, but not those of the present plan
    rule_files: list[Path]  # the user's own
    tuned_first: list[int]  # the places, among the strategies, of those that have tuning seeds
    may_use_gpus: bool
    plan_key: str
    command_id: str  # differs with every command


class JobGraph:
    """The `study` of the Snakefile. Users' rules may use `runs()` and `folder`.

    In the main process it has the plan. In a cluster job it reads only that job's own spec.
    """

    def __init__(
        self,
        header: Header,
        jobs: Jobs | None = None,
        find_settled: Callable[[], Collection[str]] = set,
    ) -> None:
        self._find_settled = find_settled
        self.header = header
        self.layout = header.layout
        self.folder = header.layout.folder
        self.launcher = launcher_command(header.layout)  # runs fedstudy/running/jobs.py
        self._known: dict[tuple[str, str], Job] = {}  # by rule and name
        self._needs: dict[str, Needs] = {}
        if jobs:
            self.jobs = jobs
            self._known = {(job.rule, job.name): job for job in jobs.all()}

    @cached_property
    def settled(self) -> Collection[str]:
        """The names of the jobs that are finished and not forced to run again.

        Snakemake says which are forced only after it has read the Snakefile, so this must wait.
        """
        return self._find_settled()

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
        """An input that has just been written, so that Snakemake runs the stage again.

        A file's time cannot show that it was made for an earlier study, but manifest.json does.
        """
        return [self.layout.outdated_marker] if stage in self.header.outdated else []

    def job(self, cls: type[Any], name: str) -> Any:
        if (cls.rule, name) not in self._known:
            spec = self.layout.spec(cls.rule, name).read_bytes()
            self._known[cls.rule, name] = cls.model_validate(json.loads(spec))
        return self._known[cls.rule, name]

    def dataset_job(self, wildcards: Any) -> DatasetJob:
        return self.job(DatasetJob, wildcards.dataset)

    def partition_job(self, wildcards: Any) -> PartitionJob:
        return self.job(PartitionJob, wildcards.partition)

    def run_job(self, wildcards: Any) -> RunJob:
        return self.job(RunJob, wildcards.run)

    def priority(self, wildcards: Any) -> float:
        """Runs start in the study's order, so that its first cells are soon whole.

        It stays below that of other jobs, 0, since what those make lets more runs start.
        """
        return -1 - self.run_job(wildcards).place

    def estimate_job(self, wildcards: Any) -> EstimateJob:
        return self.job(EstimateJob, wildcards.estimate)

    def needs(self, wildcards: Any) -> Needs:
        """Snakemake asks again once the estimate exists, and each time that it picks jobs."""
        if wildcards.run not in self._needs:
            needs = self.run_job(wildcards).needs(on_gpu=self.header.may_use_gpus)
            if not needs:
                return NOT_YET_KNOWN
            self._needs[wildcards.run] = needs
        return self._needs[wildcards.run]

    def datasets(self) -> list[Path]:
        return [self.layout.dataset(job.name) for job in self.jobs.datasets.values()]

    def partitions(self) -> list[Path]:
        return [self.layout.partition(job.name) for job in self.jobs.partitions.values()]

    def records(self, runs: list[str]) -> list[Path]:
        """Of the runs with these specs."""
        return [self.layout.record(self.jobs.runs[name].name) for name in dict.fromkeys(runs)]

    def certain_records(self) -> list[Path]:
        """Of the runs that the study needs whatever tuning chooses."""
        plan = self.jobs.plan
        if not plan.study.tuning_seeds:
            return self.records([entry.run for entry in plan.entries])
        return self.records([e.run for e in plan.entries if e.is_for_tuning or not e.tuned])

    def tuning_records(self, wildcards: Any) -> list[Path]:
        """Those that must exist before a strategy's other runs are known."""
        plan = self.jobs.plan
        strategy = list(plan.study.strategies)[int(wildcards.strategy)]
        return self.records([e.run for e in tuning_entries(plan) if e.strategy == strategy])

    def tuning_choice(self, strategy: str) -> Path:
        return self.layout.workspace / "tuned" / self.header.plan_key / f"{strategy}.json"

    def dataset_of(self, job: PartitionJob | EstimateJob) -> list[Path]:
        return self._inputs(job, {job.dataset_job: self.layout.dataset})

    def inputs_of_run(self, wildcards: Any) -> list[Path]:
        job = self.run_job(wildcards)
        inputs = {
            job.dataset_job: self.layout.dataset,
            job.partition_job: self.layout.partition,
            job.estimate_job: self.layout.estimate,
        }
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
