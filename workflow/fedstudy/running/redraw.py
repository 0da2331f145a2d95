"""Draw a study's folder again from its own files, without data, cache or training."""

import shutil
from pathlib import Path

from fedstudy.analysis.results import Results
from fedstudy.core.files import write
from fedstudy.core.locations import REFERENCE
from fedstudy.render.final_message import final_message
from fedstudy.running.folder import StudyFolder, collected_files
from fedstudy.running.stages import STAGES, Files


def redraw(path: Path) -> str:
    """Returns the closing message. The reference results are drawn in a copy."""
    if path.resolve() == REFERENCE:
        path = REFERENCE.with_name("reference-redrawn")
        for name in collected_files(Results(REFERENCE).study):
            if (REFERENCE / name).exists():
                write(path / name, (REFERENCE / name).read_bytes())
    draw_stages(StudyFolder(path))
    return final_message(path)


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
