"""Draw a study's folder again from its own files, without data, cache or training."""

import gzip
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
    for name, content in raw_files(Results(published)).items():
        write(copy / name, content)
    return copy


def raw_files(results: Results) -> Files:
    """Those that all others are drawn from, unpacked where an export has gzipped them."""
    files = {}
    for name in collected_files(results.study):
        if (path := results.folder / name).exists():
            files[name] = path.read_bytes()
        elif (packed := results.folder / f"{name}.gz").exists():
            files[name] = gzip.decompress(packed.read_bytes())
    return files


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
