"""Tell the user how far a study has come: with a bar on a terminal, and in plain lines in a log."""

import atexit
import logging
import re
import signal
import sys
import time
from dataclasses import replace
from itertools import count
from pathlib import Path
from threading import Event, Thread
from typing import Any

from fedstudy.core.files import write
from fedstudy.planning.jobs import Jobs, RunJob
from fedstudy.running.status import Status
from fedstudy.scheduling.bar import Bar, is_on_terminal
from fedstudy.scheduling.launcher import launcher_command
from fedstudy.scheduling.slurm import cause_in
from fedstudy.scheduling.watch import Outlook, Watch

BAR_SECONDS = 0.5  # between drawings of the bar
LOG_SECONDS = 5  # between lines about a download
LOOKS_PER_LINE = 6  # in a log, between lines about the runs
MOST_SHARE_OF_A_CORE = 0.02  # for looking, which takes longer the more runs a study has
MOST_FAILURES_SHOWN = 10
JOB_ERROR = "job_error"  # the event that Snakemake logs when a job fails, here or on a cluster
KILLED = "it was killed: out of time, memory or disk, or cancelled"
# Snakemake prints these however quiet it is told to be.
CHATTER = (
    "Assuming unrestricted",
    "Building DAG",
    "Using shell",
    "Conda environments: ignored",
    "Select jobs to execute",
    "Execute ",
    "Touching output",
    "Updating checkpoint",
    "DAG of jobs",
    "Exiting because a job execution failed",
    "Warning: the following output files of rule",  # which `fedstudy report` has written meanwhile
    "WorkflowError:\nAt least one job did not complete",  # our closing message names them
)
# Snakemake has no metadata for a job that came from the cache, and needs none: its key says all.
MISSING_METADATA = re.compile(r"\d+ jobs have missing provenance")


def hide_chatter() -> None:
    def is_worth_showing(record: logging.LogRecord) -> bool:
        text = str(record.msg)
        return not (text.startswith(CHATTER) or MISSING_METADATA.match(text))

    logging.getLogger("snakemake.logging").addFilter(is_worth_showing)


class Progress:
    """Follows the jobs of one command, from a thread of its own."""

    def __init__(self, jobs: Jobs, *, is_training: bool) -> None:
        self.watch = Watch(jobs, began=time.time())
        self._is_training = is_training
        self.is_interrupted = False
        self._said: set[str] = set()
        self._launcher = launcher_command(jobs.plan.layout)
        self._bar: Bar | None = None
        self._has_ended = Event()
        self._thread = Thread(target=self._follow, daemon=True)

    def start(self) -> None:
        logging.getLogger("snakemake.logging").addFilter(self._is_worth_showing)
        # Until now Ctrl-C simply ended the process. From here on Snakemake must stop its jobs.
        signal.signal(signal.SIGINT, self._interrupt)
        if is_on_terminal():
            self._bar = Bar()
        self._thread.start()
        atexit.register(self.stop)

    def stop(self) -> None:
        self._has_ended.set()
        self._thread.join()
        if self._bar:
            self._bar.close()
        self._say_once([status.notice for status in self.watch.statuses().values()])

    def _is_worth_showing(self, record: logging.LogRecord) -> bool:
        """`failures` says why a job of ours failed, where Snakemake would only show its command."""
        if getattr(record, "event", None) == JOB_ERROR:
            self._note_failure(record)
        text = str(record.msg)
        is_failed_job = "CalledProcessError" in text and self._launcher in text
        return not (self.is_interrupted or is_failed_job)

    def _note_failure(self, record: Any) -> None:
        """A job that was killed, or never started, could not say so in its status file."""
        if self.is_interrupted:
            return
        logs = list(map(str, record.log))
        cause = cause_in(record.rule_msg or "")  # only a cluster gives one
        with_logs = " ".join([cause or KILLED, *(f"See {log}" for log in logs if _has_text(log))])
        runs = {run.job.status_file: run.status for run in self.watch.runs()}
        statuses = runs | self.watch.statuses()
        own = {path: status for path, status in statuses.items() if status.log in logs}
        for path, status in own.items():
            if status.state in ("waiting", "running"):
                # If the job never reached our code, only the cluster's own log can say why.
                message = with_logs if status.state == "waiting" else cause or KILLED
                failed = replace(status, state="failed", message=message)
                write(path, failed.as_json().encode(), durable=False)
        if cause and not own:  # a rule of the user's
            self._say_once([f"rule {record.rule_name} failed: {with_logs}"])
        self._say_failures()

    def _say_failures(self) -> None:
        failed = (one for one in self.watch.statuses().values() if one.state == "failed")
        self._say_once([f"{one.title} failed: {one.message}" for one in failed])

    def _interrupt(self, *_: object) -> None:
        self.is_interrupted = True
        raise KeyboardInterrupt

    def _follow(self) -> None:
        for looks in count():
            before = time.thread_time()
            self._look(is_line_due=looks % LOOKS_PER_LINE == 0)
            least_pause = (time.thread_time() - before) / MOST_SHARE_OF_A_CORE if looks else 0
            if self._has_ended.wait(max(least_pause, BAR_SECONDS if self._bar else LOG_SECONDS)):
                return

    def _look(self, *, is_line_due: bool) -> None:
        statuses = self.watch.statuses()
        self._say_once([status.notice for status in statuses.values()])
        other_jobs = [
            status
            for path, status in statuses.items()
            if status.state == "running" and path.parent.name != RunJob.rule
        ]
        if self._bar:
            self._bar.show(self._outlook() if self._is_training else None, other_jobs)
            return
        self._say_once([f"{one.title}: {one.message}" for one in other_jobs if one.message])
        if is_line_due and self._is_training and (outlook := self._outlook()).to_do:
            print(f"Progress: {outlook.line()}", file=sys.stderr, flush=True)

    def _outlook(self) -> Outlook:
        return Outlook(self.watch.runs(), self.watch.began)

    def _say_once(self, lines: list[str]) -> None:
        for line in filter(None, lines):
            if line not in self._said:
                self._said.add(line)
                print(line, file=sys.stderr, flush=True)

    def failures(self) -> list[str]:
        """A paragraph for each job that failed, once the workflow has ended."""
        statuses = [status for _, status in sorted(self.watch.statuses().items())]
        found = [_failure(one) for one in statuses if one.state in ("running", "failed")]
        if len(found) > MOST_FAILURES_SHOWN:
            found[MOST_FAILURES_SHOWN:] = [f"... and {len(found) - MOST_FAILURES_SHOWN} more"]
        return found


def _has_text(log: str) -> bool:
    """Snakemake leaves an empty log for a job that never started."""
    return Path(log).is_file() and Path(log).stat().st_size > 0


def _failure(status: Status) -> str:
    cause = status.message if status.state == "failed" else KILLED
    log = f"\n  log: {status.log}" if _has_text(status.log) else ""
    return f"Failed: {status.title}\n  cause: {cause}{log}"
