"""The summary that ends a dry run: the runs to do, and the time, memory and disk that they need."""

import shutil
from collections import Counter
from collections.abc import Collection
from pathlib import Path

from fedstudy.core.errors import UserError
from fedstudy.core.files import nearest_existing, write
from fedstudy.planning.isolation import in_child
from fedstudy.planning.jobs import EstimateJob, Jobs, RunJob
from fedstudy.planning.needs import MEGABYTE, Estimate, memory_here_mb
from fedstudy.planning.tuning import needed_entries
from fedstudy.render.formats.widths import in_columns
from fedstudy.render.formats.words import counted
from fedstudy.scheduling.watch import Watch
from fedstudy.scheduling.wording import duration, megabytes
from fedstudy.study.schema import LABELS

START_SECONDS = 1.0  # of each run's job
MOST_LABELS_SHOWN = 12


class Forecast:
    """`settled` names the jobs that have nothing to do. Making one tries the others' models.

    The runs among those that are `forced` start again from their first round.
    """

    def __init__(self, jobs: Jobs, settled: Collection[str], forced: Collection[str] = ()) -> None:
        self.jobs = jobs
        self.settled = settled
        self.forced = forced
        self.problem = ""
        self.estimates: dict[str, Estimate] = {}  # by the name of their job
        unsettled = {job.estimate_job for job in jobs.runs.values() if job.name not in settled}
        wanted = [job for job in jobs.estimates.values() if job.name in unsettled]
        if untried := [job for job in wanted if not _known_estimate(job)]:
            self._try(untried)
        for job in wanted:
            if estimate := _known_estimate(job):
                self.estimates[job.name] = estimate

    def _try(self, untried: list[EstimateJob]) -> None:
        plan = self.jobs.plan
        trials = [
            (job.spec, self.jobs.datasets[job.spec.partition.dataset].source) for job in untried
        ]
        try:
            found = in_child("fedstudy.running.estimating:without_data", plan.layout, trials)
        except UserError as error:
            self.problem = str(error)
            return
        for job, estimate in zip(untried, found, strict=True):
            write(_forecast_file(job), estimate.model_dump_json().encode(), durable=False)

    def text(self, *, cores: int | None, on_gpu: bool) -> str:
        """`cores` is None on a cluster."""
        runs = Watch(self.jobs, began=None).runs()
        to_do = [run for run in runs if run.job.name not in self.settled]
        if not to_do:
            return f"Runs to do: none. The cache has all {len(runs):,}."
        rounds = {
            run.job.name: run.job.spec.rounds if run.job.name in self.forced else run.rounds_left
            for run in to_do
        }
        all_rounds = counted(sum(rounds.values()), "round")
        lines = [f"Runs to do: {len(to_do):,} of {len(runs):,} ({all_rounds})"]
        lines += in_columns(self._by_label(rounds.keys()))
        if self.problem:
            return "\n".join([*lines, f"No estimates, since a trial failed: {self.problem}"])
        jobs = [run.job for run in to_do]
        needs = {
            "Time:": self._time(jobs, rounds, cores, on_gpu=on_gpu),
            "Memory:": self._memory(jobs, is_local=cores is not None, on_gpu=on_gpu),
            "Disk:": self._disk(jobs),
        }
        lines += in_columns(list(needs.items()))
        if later := self._runs_after_tuning():
            further = counted(later, "further run")
            lines.append(f"Tuning will then choose up to {further}, not counted here.")
        return "\n".join(lines)

    def _by_label(self, names: Collection[str]) -> list[tuple[str, str]]:
        plan = self.jobs.plan
        entries = [one for one in needed_entries(plan) if self.jobs.runs[one.run].name in names]
        rows = []
        for axis in (*LABELS, "seed"):
            distinct = dict.fromkeys((getattr(entry, axis), entry.run) for entry in entries)
            counts = Counter(label for label, _ in distinct)
            shown = [f"{label} ({count:,})" for label, count in counts.items()]
            if len(shown) > MOST_LABELS_SHOWN:
                shown[MOST_LABELS_SHOWN:] = [f"and {len(shown) - MOST_LABELS_SHOWN} more"]
            if axis != "attack" or list(counts) != ["none"]:
                rows.append((f"  {axis}", ", ".join(shown)))
        return rows

    def _time(
        self, jobs: list[RunJob], rounds: dict[str, int], cores: int | None, *, on_gpu: bool
    ) -> str:
        seconds = []
        for job in jobs:
            needs = job.needs_given(self.estimates[job.estimate_job], on_gpu=False)
            seconds.append(START_SECONDS + rounds[job.name] * needs.round_seconds)
        text = f"about {duration(sum(seconds))} of training on one CPU core"
        if cores and cores > 1 and len(jobs) > 1:
            text += f", or {duration(max(sum(seconds) / cores, *seconds))} on {cores}"
        return text + ("; a GPU's speed is not estimated" if on_gpu else "")

    def _memory(self, jobs: list[RunJob], *, is_local: bool, on_gpu: bool) -> str:
        needs = {
            job.title: job.needs_given(self.estimates[job.estimate_job], on_gpu=on_gpu)
            for job in jobs
        }
        text = f"up to {megabytes(max(one.memory_mb for one in needs.values()))} a run"
        if not is_local:
            return text
        available = memory_here_mb()
        text += f", of {megabytes(available)} here"
        if too_large := [title for title, one in needs.items() if one.least_mb > available]:
            text += f". {len(too_large):,} cannot fit, such as {too_large[0]}"
        return text

    def _disk(self, jobs: list[RunJob]) -> str:
        total_mb = 0.0
        datasets_mb = {}
        for job in jobs:
            estimate = self.estimates[job.estimate_job]
            total_mb += job.needs_given(estimate, on_gpu=False).disk_mb
            if job.dataset_job not in self.settled:
                datasets_mb[job.dataset_job] = estimate.data_mb
        total_mb += sum(datasets_mb.values())
        existing = nearest_existing(self.jobs.plan.cache.root)
        free_mb = shutil.disk_usage(existing).free / MEGABYTE
        return f"about {megabytes(total_mb)} more in the cache, of {megabytes(free_mb)} free"

    def _runs_after_tuning(self) -> int:
        plan = self.jobs.plan
        decided = {entry.cell for entry in needed_entries(plan) if not entry.is_for_tuning}
        later = [e for e in plan.entries if e.cell not in decided and not e.is_for_tuning]
        return len({(entry.cell, entry.seed) for entry in later})


def _forecast_file(job: EstimateJob) -> Path:
    """Kept apart from a job's own estimate, which rests on the real data."""
    return job.layout.cache.estimate(f"{job.key}-forecast")


def _known_estimate(job: EstimateJob) -> Estimate | None:
    return Estimate.read(job.layout.cache.estimate(job.key)) or Estimate.read(_forecast_file(job))
