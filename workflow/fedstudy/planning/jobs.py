"""The jobs that carry out a plan. Each is a small spec with all that one job needs to know."""

import re
from collections import defaultdict
from pathlib import Path
from typing import ClassVar

from fedstudy.core.reads import Reads
from fedstudy.core.specs import Component, PartitionSpec, RunSpec, Spec, digest
from fedstudy.planning.expansion import Entry
from fedstudy.planning.layout import Layout
from fedstudy.planning.needs import Estimate, Needs, needs_of
from fedstudy.planning.plan import Plan
from fedstudy.study.dataset_kinds import Source

KEY_SHOWN = 8  # characters of its key in a job's name
LONGEST_NAME = 150  # bytes of labels in a job's name, which is part of file names


class Job(Spec):
    """One run of one of Snakemake's rules."""

    rule: ClassVar[str]
    name: str  # its labels and the start of its key, as a file name. This is the rule's wildcard
    title: str  # its labels, for people
    layout: Layout
    reads: Reads = {}  # what planning saw its plug-ins read

    @property
    def status_file(self) -> Path:
        return self.layout.status(self.rule, self.name)

    def links(self) -> dict[Path, Path]:
        """The outputs that its rule declares, each with the cached file that it stands for."""
        raise NotImplementedError


class DatasetJob(Job):
    """Decode one dataset."""

    rule = "prepare_dataset"
    source: Source
    reader: Component | None

    def links(self) -> dict[Path, Path]:
        return {self.layout.dataset(self.name): self.layout.cache.dataset(self.source.key)}


class PartitionJob(Job):
    """Share one training set among clients."""

    rule = "partition"
    spec: PartitionSpec
    dataset_job: str

    def links(self) -> dict[Path, Path]:
        return {self.layout.partition(self.name): self.layout.cache.partition(self.spec.key)}


class EstimateJob(Job):
    """Measure the memory and time that one model takes on one dataset."""

    rule = "estimate"
    key: str
    spec: RunSpec  # one of the runs that it serves
    dataset_job: str

    def links(self) -> dict[Path, Path]:
        return {self.layout.estimate(self.name): self.layout.cache.estimate(self.key)}


class RunJob(Job):
    """Train and test one run."""

    rule = "federate"
    spec: RunSpec
    dataset_job: str
    partition_job: str
    estimate_job: str
    shorter_job: str | None  # the same run with fewer rounds, which this one carries on
    place: int  # among the study's runs
    device: str
    commit: str | None
    examples: int  # in the training set
    copies: float  # of the model that its strategy holds for each client
    redo: str | None = None  # set when the run is forced; it names the command that forced it

    def links(self) -> dict[Path, Path]:
        layout, run = self.layout, self.spec.name
        return {
            layout.record(self.name): layout.cache.record(run),
            layout.model(self.name): layout.cache.checkpoint(run),
        }

    def needs(self, *, on_gpu: bool) -> Needs | None:
        """None until the estimate has been made."""
        estimate = Estimate.read(self.layout.estimate(self.estimate_job))
        return self.needs_given(estimate, on_gpu=on_gpu) if estimate else None

    def needs_given(self, estimate: Estimate, *, on_gpu: bool) -> Needs:
        return needs_of(self.spec, self.examples, self.copies, estimate, on_gpu=on_gpu)


class Jobs:
    """All of a plan's jobs. One that several entries share is named after the first."""

    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self.datasets: dict[str, DatasetJob] = {}  # by key
        self.partitions: dict[str, PartitionJob] = {}  # by key
        self.estimates: dict[str, EstimateJob] = {}  # by key
        self.runs: dict[str, RunJob] = {}  # by the name of the spec
        self._lengths: dict[str, dict[int, str]] = defaultdict(dict)  # job names, by key and rounds
        first_entries = {entry.run: entry for entry in reversed(plan.entries)}
        for run, spec in plan.runs.items():
            name = _name(first_entries[run].words(), f"{spec.key[:KEY_SHOWN]}-{spec.rounds}")
            self._lengths[spec.key][spec.rounds] = name
        for run, spec in plan.runs.items():
            self.runs[run] = self._run(first_entries[run], spec)

    def all(self) -> list[Job]:
        kinds = (self.datasets, self.partitions, self.estimates, self.runs)
        return [job for jobs in kinds for job in jobs.values()]

    def _dataset(self, label: str) -> DatasetJob:
        key = self.plan.sources[label].key
        if key not in self.datasets:
            # Rows of the same data share one download, from the address that any of them gives.
            same = [source for source in self.plan.sources.values() if source.key == key]
            reader = self.plan.readers.get(label)
            self.datasets[key] = DatasetJob(
                name=_name([label], key[:KEY_SHOWN]),
                title=f"dataset {label}",
                layout=self.plan.layout,
                source=next((source for source in same if source.url), same[0]),
                reader=reader,
            )
        return self.datasets[key]

    def _partition(self, entry: Entry, spec: PartitionSpec) -> PartitionJob:
        if spec.key not in self.partitions:
            words = [entry.experiment, entry.dataset, entry.distribution, f"seed {entry.seed}"]
            self.partitions[spec.key] = PartitionJob(
                name=_name(words, spec.key[:KEY_SHOWN]),
                title=f"partition {' / '.join(words)}",
                layout=self.plan.layout,
                reads=self.plan.reads_of([spec.distribution]),
                spec=spec,
                dataset_job=self._dataset(entry.dataset).name,
            )
        return self.partitions[spec.key]

    def _estimate(self, entry: Entry, spec: RunSpec) -> EstimateJob:
        """Runs share one unless they differ in something that changes a step's cost."""
        step = [spec.training.get(name) for name in ("batch_size", "optimizer", "precision")]
        data = [spec.partition.dataset, spec.partition.clients]
        key = digest([data, spec.model.key, step, spec.engine, spec.code])
        if key not in self.estimates:
            self.estimates[key] = EstimateJob(
                name=_name([entry.experiment, entry.dataset], key[:KEY_SHOWN]),
                title=f"estimate {entry.experiment} / {entry.dataset}",
                layout=self.plan.layout,
                key=key,
                spec=spec,
                dataset_job=self._dataset(entry.dataset).name,
            )
        return self.estimates[key]

    def _run(self, entry: Entry, spec: RunSpec) -> RunJob:
        lengths = self._lengths[spec.key]
        shorter = [rounds for rounds in lengths if rounds < spec.rounds]
        return RunJob(
            name=lengths[spec.rounds],
            title=f"run {' / '.join(entry.words())}",
            layout=self.plan.layout,
            reads=self.plan.reads_of(spec.components),
            spec=spec,
            dataset_job=self._dataset(entry.dataset).name,
            partition_job=self._partition(entry, spec.partition).name,
            estimate_job=self._estimate(entry, spec).name,
            shorter_job=lengths[max(shorter)] if shorter else None,
            place=len(self.runs),
            device=self.plan.settings["device"],
            commit=self.plan.commit,
            examples=self.plan.sources[entry.dataset].examples,
            copies=self.plan.study.strategies[entry.strategy].copies,
        )


def _name(words: list[str], key: str) -> str:
    """Such as main.MNIST.non-IID.FedAvg.seed-0.<key>, with nothing that a shell or path minds."""
    plain = [re.sub(r"[^\w.]+", "-", word).strip("-.") or "x" for word in words]
    room = LONGEST_NAME // len(plain)
    if len("".join(plain).encode()) > LONGEST_NAME:
        plain = [word.encode()[:room].decode(errors="ignore") for word in plain]
    return ".".join([*plain, key])
