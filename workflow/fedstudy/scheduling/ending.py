"""What follows a workflow that failed or was interrupted."""

import subprocess
import sys

from fedstudy.planning.plan import Plan
from fedstudy.render.final_message import final_message
from fedstudy.running.jobs import SO_FAR
from fedstudy.scheduling.launcher import launcher_script
from fedstudy.scheduling.progress import Progress

CARRY_ON = "Finished work is kept, and the same command carries on."
DEBUGGING = "`fedstudy debug` steps through one run."


def after_failure(plan: Plan, progress: Progress, *, wants_tables: bool) -> str:
    """Draw what has finished if the command `wants_tables`. Returns the closing message."""
    if progress.is_interrupted:
        return f"\nInterrupted. {CARRY_ON} `fedstudy report` draws what has finished."
    failures = progress.failures()
    folder = plan.layout.folder
    outcome = f"\nTables and figures in {folder} are not up to date."
    if wants_tables:
        problem = _draw_so_far(plan)
        outcome = f"{outcome} {problem}" if problem else final_message(folder)
    return "\n".join([outcome, f"{CARRY_ON} {DEBUGGING}", *failures])


def _draw_so_far(plan: Plan) -> str:
    """As a job, since the checkout may have been edited meanwhile. Returns what went wrong."""
    print("Drawing what has finished...", file=sys.stderr, flush=True)
    script = launcher_script(plan.layout, sys.executable)
    log = plan.layout.log(SO_FAR)
    log.parent.mkdir(parents=True, exist_ok=True)
    with log.open("wb") as output:
        job = subprocess.run(["sh", "-c", script, "job", SO_FAR], stdout=output, stderr=output)
    if job.returncode == 0:
        return ""
    last_line = log.read_text(encoding="utf-8", errors="replace").strip().rpartition("\n")[2]
    return f"They were not drawn: {last_line.removeprefix('error: ').rstrip('.')}."
