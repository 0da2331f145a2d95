"""Draw a study's folder again from its own files, without data, cache or training."""

import shutil
from pathlib import Path

from fedstudy.analysis.results import Results
from fedstudy.core.files import write
from fedstudy.core.locations import PUBLISHED
from fedstudy.render.final_message import final_message
from fedstudy.running.folder import StudyFolder, collected_files
from fedstudy.running.stages import STAGES, Files


def redraw(path: Path) -> str:
    """Returns the closing message. The project's published results are drawn in a copy."""
    if path.resolve() in PUBLISHED:
        path = _copy_beside(path.resolve())
    draw_stages(StudyFolder(path))
    return final_message(path)


def _copy_beside(published: Path) -> Path:
    copy = published.with_name(f"{published.name}-redrawn")
    for name in collected_files(Results(published).study):
        for file in published.glob(f"{name}*"):  # some are gzipped
            write(copy / file.name, file.read_bytes())
    return copy


def draw_stages(folder: StudyFolder) -> dict[str, Files]:
    """Draw all that follows from the folder's raw results. Returns what each stage wrote."""
    results = Results(folder.path)
    folder.adopt()
    folder.keep_edits()
    drawn = {}
    for name, stage in STAGES.items():
        if name != "paper" or shutil.which("latexmk"):
            drawn[name] = stage(results)
            folder.publish(name, drawn[name], plan=None)
    return drawn
