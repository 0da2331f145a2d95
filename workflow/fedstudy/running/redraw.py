"""Draw a study's folder again from its own files, without data, cache or training."""

import shutil
from pathlib import Path

from fedstudy.analysis.results import Results
from fedstudy.core.locations import REFERENCE
from fedstudy.render.final_message import final_message
from fedstudy.running.folder import StudyFolder
from fedstudy.running.stages import STAGES


def redraw(path: Path) -> str:
    """Returns the closing message. The reference results are drawn in a copy."""
    if path.resolve() == REFERENCE:
        copy = REFERENCE.with_name("reference-redrawn")
        path = shutil.copytree(REFERENCE, copy, dirs_exist_ok=True)
    results = Results(path)
    folder = StudyFolder(path)
    folder.adopt()
    folder.keep_edits()
    has_latex = shutil.which("latexmk") is not None
    for name, stage in STAGES.items():
        if name != "paper" or has_latex:
            folder.publish(name, stage(results), plan=None)
    return final_message(path, has_latex=has_latex)
