"""How far each of a study's runs has come, as the cache and its jobs' status files show."""

import time
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import fmean

from fedstudy.core.files import is_locked
from fedstudy.planning.expansion import Entry
from fedstudy.planning.jobs import Jobs, RunJob
from fedstudy.planning.records import Record, finished_record, latest_score
from fedstudy.planning.tuning import needed_entries
from fedstudy.render.formats.words import counted
from fedstudy.running.checkpoints import record_so_far
from fedstudy.running.status import Status
from fedstudy.scheduling.wording import duration, score_text


@dataclass(frozen=True)
class RunState:
    """One run at one moment. `usual_seconds` is what a round should take, if that is known."""

    entry: Entry
    job: RunJob
    status: Status
    usual_seconds: float | None
    score: str

    @property
    def rounds_played(self) -> int:
        """By the job that has the run now, or had it last."""
        return self.status.round - self.status.first_round

    @property
    def rounds_left(self) -> int:
        return self.job.spec.rounds - self.status.round


class Watch:
    """Reads the state of a study's jobs, from any process that sees its results_dir.

    `began` is when the command that runs the study began, or None if no command does.
    """

    def __init__(self, jobs: Jobs, began: float | None) -> None:
        self.jobs = jobs
        self.plan = jobs.plan
        self.began = began
        self._ended: dict[Path, Status] = {}
        self._stored: dict[str, Status] = {}
        self._usual_seconds: dict[str, float] = {}
        self._needed: tuple[int, list[Entry]] = (-1, [])

    def statuses(self) -> dict[Path, Status]:
        """Of every job that has started, of whatever rule, by its status file."""
        found = {}
        for path in self.plan.layout.statuses.glob("*/*.json"):
            if status := self._ended.get(path) or Status.read(path):
                found[path] = status
                if status.state == "done":
                    self._ended[path] = status
        return found

    def runs(self) -> list[RunState]:
        """Each run that the study needs, under the labels of its first entry."""
        statuses = self.statuses()
        states: dict[str, RunState] = {}
        for entry in self._needed_entries():
            if entry.run not in states:
                job = self.jobs.runs[entry.run]
                status = self._status(job, statuses.get(job.status_file))
                metric = self.plan.study.datasets[entry.dataset].scored_by.score
                score = score_text(status.score, metric)
                states[entry.run] = RunState(entry, job, status, self._usual(job, status), score)
        return list(states.values())

    def _needed_entries(self) -> list[Entry]:
        """Tuning adds to them as its runs end. Finding them reads records, so it is done rarely."""
        if self._needed[0] != len(self._ended):
            self._needed = (len(self._ended), needed_entries(self.plan))
        return self._needed[1]

    def _status(self, job: RunJob, reported: Status | None) -> Status:
        if reported and self.began:
            return reported
        if job.name not in self._stored:
            self._stored[job.name] = _from_cache(job)
        stored = self._stored[job.name]
        if not reported or stored.state == "done" or reported.state in ("done", "waiting"):
            return stored
        if reported.state == "failed" or is_locked(job.layout.cache.run_lock(job.spec.name)):
            return reported  # a job can outlive its command
        return replace(stored, message="was stopped")

    def _usual(self, job: RunJob, status: Status) -> float | None:
        is_of_use = status.state != "done" or status.seconds
        if is_of_use and job.name not in self._usual_seconds:
            needs = job.needs(on_gpu=False)
            if needs:
                self._usual_seconds[job.name] = needs.round_seconds
        return self._usual_seconds.get(job.name)


def _from_cache(job: RunJob) -> Status:
    cache, run = job.layout.cache, job.spec.name
    finished = finished_record(cache, run)
    record = finished or _furthest_record(job)
    reached = len(record["rounds"]) - 1 if record else 0
    return Status(
        title=job.title,
        log=str(job.layout.log(job.rule, job.name)),
        state="done" if finished else "waiting",
        first_round=reached,
        round=reached,
        score=latest_score(record) if record else None,
    )


def _furthest_record(job: RunJob) -> Record | None:
    """Of the checkpoints that the run can carry on, which may be those of a shorter run."""
    paths = job.layout.cache.checkpoint(job.spec.name).parent.glob("*.npz")
    records = filter(None, map(record_so_far, paths))
    usable = [record for record in records if len(record["rounds"]) - 1 <= job.spec.rounds]
    return max(usable, key=lambda record: len(record["rounds"]), default=None)


class Outlook:
    """What is left to do, and how long it will take if the runs go on as they have so far."""

    def __init__(self, runs: list[RunState], began: float | None) -> None:
        self.runs = runs
        self.began = began
        self.to_do = [run for run in runs if run.status.state in ("waiting", "running")]
        known = [run.usual_seconds for run in runs if run.usual_seconds]
        self._typical_seconds = fmean(known) if known else 1.0
        self._work_done = sum(self._work(run, run.rounds_played) for run in runs)
        self._work_left = sum(self._work(run, run.rounds_left) for run in self.to_do)
        # A trial's speed is only a guide: the machine may be busy, or a run may get a GPU.
        measured = sum(run.status.seconds for run in runs if run.rounds_played)
        self._slowness = measured / self._work_done if self._work_done else 1.0

    def _work(self, run: RunState, rounds: int) -> float:
        return rounds * (run.usual_seconds or self._typical_seconds)

    @property
    def share_done(self) -> float:
        """Of the work that was left when the command began."""
        return self._work_done / (self._work_done + self._work_left) if self._work_left else 1.0

    def time_left(self, run: RunState) -> str:
        """For one run, once it has a core."""
        if run.status.state in ("done", "failed"):
            return ""
        if run.rounds_played:
            return duration(run.rounds_left * run.status.seconds / run.rounds_played)
        if run.usual_seconds:
            return duration(self._slowness * self._work(run, run.rounds_left))
        return ""

    def line(self) -> str:
        states = [run.status.state for run in self.runs]
        parts = [f"{states.count('done'):,} of {counted(len(states), 'run')} done"]
        if "failed" in states:
            parts.append(f"{states.count('failed'):,} failed")
        if self.to_do:
            rounds_left = sum(run.rounds_left for run in self.to_do)
            parts.append(f"{counted(rounds_left, 'round')} to go")
        if self.to_do and self.began and self._work_done:
            seconds = (time.time() - self.began) * self._work_left / self._work_done
            parts.append(f"about {duration(seconds)} left")
        return ", ".join(parts)
