"""Tell the user how far a study has come and what failed, from the jobs' status files."""

import logging
import signal
import sys
import time
from collections.abc import Collection
from datetime import timedelta
from itertools import count
from threading import Thread

from fedstudy.planning.jobs import Job, Jobs, RunJob
from fedstudy.planning.tuning import needed_entries
from fedstudy.running.status import Status
from fedstudy.scheduling.launcher import launcher_command

TICK_SECONDS = 5  # between lines about a download
TICKS_PER_LINE = 6  # between lines about the runs
MOST_FAILURES_SHOWN = 10
KILLED = "it was killed: out of time, memory or disk, or cancelled"
# Snakemake prints these for every job, however quiet it is told to be.
CHATTER = ("Select jobs to execute", "Execute ", "Touching output")
CARRY_ON = "Finished work is kept, and the same command carries on."


def _status(job: Job) -> Status | None:
    return Status.read(job.layout.status(job.rule, job.name))


class Progress:
    """Follows the jobs of one command. `settled` names those that have nothing to do."""

    def __init__(self, jobs: Jobs, settled: Collection[str]) -> None:
        self.jobs = jobs
        self.settled = settled
        self.began = time.monotonic()
        self._shown: set[str] = set()
        self._notices: set[str] = set()
        self._is_interrupted = False
        self._launcher = launcher_command(jobs.plan.layout)

    def start(self) -> None:
        logging.getLogger("snakemake.logging").addFilter(self._is_worth_showing)
        # Until now Ctrl-C simply ended the process. From here on Snakemake must stop its jobs.
        signal.signal(signal.SIGINT, self._interrupt)
        self._show([self.runs_line()])
        Thread(target=self._follow, daemon=True).start()

    def _is_worth_showing(self, record: logging.LogRecord) -> bool:
        """`failures` says why a job of ours failed, where Snakemake would only show its command."""
        text = str(record.msg)
        is_failed_job = "CalledProcessError" in text and self._launcher in text
        return not (self._is_interrupted or is_failed_job or text.startswith(CHATTER))

    def _interrupt(self, *_: object) -> None:
        self._is_interrupted = True
        raise KeyboardInterrupt

    def _follow(self) -> None:
        for tick in count(1):
            time.sleep(TICK_SECONDS)
            self._show(self._download_lines())
            self.show_notices()
            if tick % TICKS_PER_LINE == 0:
                self._show([self.runs_line()])

    def show_notices(self) -> None:
        """Each is shown once, however many runs give it."""
        folder = self.jobs.plan.layout.status(RunJob.rule, "any").parent
        statuses = filter(None, map(Status.read, folder.glob("*.json")))
        new = {status.notice for status in statuses} - self._notices
        self._notices |= new
        self._show(sorted(new))

    def _show(self, lines: list[str]) -> None:
        for line in filter(None, lines):
            print(line, file=sys.stderr, flush=True)

    def _download_lines(self) -> list[str]:
        statuses = filter(None, map(_status, self.jobs.datasets.values()))
        lines = {f"{s.title}: {s.message}" for s in statuses if s.state == "running" and s.message}
        new = sorted(lines - self._shown)
        self._shown = lines
        return new

    def runs_line(self) -> str:
        """The estimate assumes that the rounds to come take as long as those so far."""
        runs = {entry.run: self.jobs.runs[entry.run] for entry in needed_entries(self.jobs.plan)}
        rounds_played = 0
        rounds_left = 0
        unfinished = 0
        for job in runs.values():
            if job.name in self.settled:
                continue
            status = _status(job) or Status(job.title, log="")
            reached = max(status.round, status.first_round)
            rounds_played += reached - status.first_round
            if status.state != "done":
                rounds_left += job.spec.rounds - reached
                unfinished += 1
        if not unfinished:
            return ""
        done = len(runs) - unfinished
        line = f"Progress: {done} of {len(runs)} runs done, {rounds_left:,} rounds to go"
        if rounds_played:
            seconds = (time.monotonic() - self.began) * rounds_left / rounds_played
            line += f", about {timedelta(seconds=round(seconds))} left"
        return line

    def failures(self) -> str:
        if self._is_interrupted:
            return f"\nInterrupted. {CARRY_ON}"
        layout = self.jobs.plan.layout
        statuses = filter(
            None, map(Status.read, sorted((layout.workspace / "status").glob("*/*.json")))
        )
        found = [
            f"Failed: {status.title}\n"
            f"  cause: {status.message if status.state == 'failed' else KILLED}\n"
            f"  log: {status.log}"
            for status in statuses
            if status.state != "done"
        ]
        lines = [
            f"\nTables and figures in {layout.folder} are not up to date. {CARRY_ON}",
            *found[:MOST_FAILURES_SHOWN],
        ]
        if len(found) > MOST_FAILURES_SHOWN:
            lines.append(f"... and {len(found) - MOST_FAILURES_SHOWN} more")
        return "\n".join(lines)
