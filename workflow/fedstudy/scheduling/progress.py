"""Tell the user how far a study has come, and what failed. Both are read from the jobs' logs."""

import logging
import re
import sys
import time
from datetime import timedelta
from pathlib import Path
from threading import Thread

from fedstudy.planning.plan import Plan

INTERVAL_SECONDS = 30
MOST_FAILURES_SHOWN = 10


def _says_something(record: logging.LogRecord) -> bool:
    """Snakemake prints these two for every job, however quiet it is told to be."""
    return not str(record.msg).startswith(("Select jobs to execute", "Execute "))


def _recent_text(log: Path, since: float) -> str | None:
    try:
        return log.read_text(errors="replace") if log.stat().st_mtime >= since else None
    except OSError:
        return None


class Progress:
    def __init__(self, plan: Plan) -> None:
        self.plan, self.began = plan, time.time()
        self.pending = [run for run in plan.grid.runs if not plan.cache.record(run).exists()]

    def start(self) -> None:
        def report() -> None:
            while True:
                time.sleep(INTERVAL_SECONDS)
                if line := self.line():
                    print(line, file=sys.stderr, flush=True)

        if line := self.line():
            print(line, file=sys.stderr, flush=True)
        logging.getLogger("snakemake.logging").addFilter(_says_something)
        Thread(target=report, daemon=True).start()

    def line(self) -> str | None:
        """The estimate takes the rounds to come to be as long as those so far."""
        runs, played, left, unfinished = self.plan.grid.runs, 0, 0, 0
        for run in self.pending:
            text = _recent_text(self.plan.cache.log("federate", run), self.began - 1) or ""
            reached = [int(number) for number in re.findall(r"round (\d+)/", text)] or [0]
            played += reached[-1] - reached[0]
            if not self.plan.cache.record(run).exists():
                left, unfinished = left + runs[run].rounds - reached[-1], unfinished + 1
        if not unfinished:
            return None
        line = f"Progress: {len(runs) - unfinished} of {len(runs)} runs done, {left:,} rounds to go"
        if played:
            seconds = round((time.time() - self.began) * left / played)
            line += f", about {timedelta(seconds=seconds)} left"
        return line

    def failures(self) -> str:
        plan, cache, grid = self.plan, self.plan.cache, self.plan.grid
        jobs: dict[Path, tuple[str, Path | None]] = {}
        for entry in reversed(grid.entries):
            partition = grid.runs[entry.run].partition
            split = (
                f"{entry.experiment} / {entry.dataset} / {entry.distribution} / seed {entry.seed}"
            )
            jobs[cache.log("prepare_dataset", partition.dataset)] = (
                f"dataset {entry.dataset}",
                cache.dataset(partition.dataset),
            )
            jobs[cache.log("partition", partition.key)] = (
                f"partition {split}",
                cache.partition(partition.key),
            )
            jobs[cache.log("federate", entry.run)] = (
                f"run {entry.describe()}",
                cache.record(entry.run),
            )
        for log in cache.log("*", plan.study.name).parents[1].glob(f"*/{plan.study.name}.log"):
            jobs[log] = f"rule {log.parent.name}", None
        found = []
        for log, (job, output) in reversed(jobs.items()):
            text = _recent_text(log, self.began - 1)
            causes = re.findall(r"^error: (.*)", text or "", re.MULTILINE)
            if causes or (text is not None and output and not output.exists()):
                cause = (
                    causes[-1]
                    if causes
                    else "it was killed: out of time, memory or disk, or cancelled"
                )
                found.append(f"Failed: {job}\n  cause: {cause}\n  log: {log}")
        more = len(found) - MOST_FAILURES_SHOWN
        return "\n".join(
            [
                f"\nTables and figures in {plan.folder} are not up to date. Finished work is kept, "
                "and the same command carries on.",
                *found[:MOST_FAILURES_SHOWN],
                *([f"... and {more} more"] if more > 0 else []),
            ]
        )
