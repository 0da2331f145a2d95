"""Draw a study's tables, figures and report from the runs that have finished so far."""

from pathlib import Path
from tempfile import TemporaryDirectory

from fedstudy.analysis.collect import collect_study, missing_entries
from fedstudy.core.errors import UserError
from fedstudy.core.files import lock
from fedstudy.planning.expansion import Entry
from fedstudy.planning.jobs import Jobs
from fedstudy.planning.plan import Plan
from fedstudy.planning.tuning import needed_entries
from fedstudy.running.folder import COLLECT, StudyFolder
from fedstudy.running.redraw import draw_stages
from fedstudy.running.status import Status


def draw_so_far(plan: Plan, *, is_running: bool) -> None:
    """Fill the study's folder with the cells that have all their runs, and list the others.

    A study that `is_running` may reach its own last rules at any moment, which delete their
    outputs. So the drawing is done elsewhere, and given up if the study has overtaken it.
    """
    missing = missing_entries(plan)
    if {entry.cell for entry in needed_entries(plan)} <= {entry.cell for entry in missing}:
        raise UserError("no cell has all its runs yet, so there is nothing to draw")
    jobs = Jobs(plan)
    collected = collect_study(plan, [(entry, _why_missing(jobs, entry)) for entry in missing])
    with TemporaryDirectory(prefix="fedstudy-") as name:
        scratch = StudyFolder(Path(name))
        scratch.publish(COLLECT, collected, plan=None)
        stages = {COLLECT: collected, "paper": {}} | draw_stages(scratch)
    folder = StudyFolder(plan.layout.folder)
    with lock(plan.layout.publishing_lock, wait=True):
        if is_running and folder.is_current(COLLECT, plan.key):
            return
        folder.adopt()
        folder.keep_edits()
        folder.require_free(name for files in stages.values() for name in files)
        for stage, files in stages.items():
            folder.publish(stage, files, plan=None)  # so that the next command draws them again


def _why_missing(jobs: Jobs, entry: Entry) -> str:
    """Without the cause, which may hold a path that the study's folder must not give away."""
    job = jobs.runs[entry.run]
    status = Status.read(job.status_file)
    return "failed" if status and status.state == "failed" else "unfinished"
