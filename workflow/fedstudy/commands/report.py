"""`fedstudy report`: tables, figures and the report from what has finished so far."""

from fedstudy.commands.finding import Found
from fedstudy.core.files import lock
from fedstudy.render.final_message import final_message
from fedstudy.running.folder import COLLECT, StudyFolder
from fedstudy.running.so_far import draw_so_far
from fedstudy.scheduling.ownership import require_own_folder, take_folder


def report(found: Found) -> str:
    """Returns the closing message."""
    plan = found.plan
    folder = StudyFolder(plan.layout.folder)
    is_running = found.began is not None
    if not folder.is_drawn(plan.key):
        if found.file:
            require_own_folder(plan, found.file, outputs=[])
        with lock(plan.cache.lock, wait=True, shared=True):
            draw_so_far(plan, is_running=is_running)
        if found.file:
            take_folder(plan, found.file)
        if is_running and folder.is_current(COLLECT, plan.key):
            return f"All runs have finished, and the study is itself drawing {folder.path}."
    return final_message(folder.path)
