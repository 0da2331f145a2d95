"""Make sure that a study's folder is that study's to write in."""

import os
import sys
from pathlib import Path

from fedstudy.core.errors import UserError
from fedstudy.core.files import write
from fedstudy.planning.plan import Plan
from fedstudy.running.folder import MANIFEST, StudyFolder


def require_own_folder(plan: Plan, study_file: Path, outputs: list[str]) -> None:
    """Refuse if the outputs would replace the user's files, or another study's results."""
    layout = plan.layout
    StudyFolder(layout.folder).require_free(outputs)
    inputs = [
        study_file,
        *([layout.users_file(plan.study.published)] if plan.study.published else []),
    ]
    written = {(layout.folder / name).resolve() for name in outputs}
    for path in inputs:
        if path.resolve() in written:
            raise UserError(f"the study would write over {path}, which it reads. Move that file")
    owner = _owner(plan)
    if owner and owner.exists() and not owner.samefile(study_file):
        raise UserError(
            f"{layout.folder} holds the results of {owner}, which has the same name as this study. "
            "Give one of them another 'name', or delete that folder"
        )


def take_folder(plan: Plan, study_file: Path) -> None:
    """Note which study file the folder now belongs to."""
    owner = _owner(plan)
    if owner and not owner.exists() and owner.name != study_file.name:
        print(
            f"{plan.layout.folder} held the results of {owner.name}, which is gone.",
            file=sys.stderr,
        )
    relative = os.path.relpath(study_file.resolve(), plan.layout.results_dir.resolve())
    write(_owner_file(plan), os.fsencode(relative))


def _owner(plan: Plan) -> Path | None:
    """The path is kept in the cache, since the study's own folder may be published."""
    if not (_owner_file(plan).exists() and (plan.layout.folder / MANIFEST).exists()):
        return None
    relative = os.fsdecode(_owner_file(plan).read_bytes())
    return Path(os.path.normpath(plan.layout.results_dir.resolve() / relative))


def _owner_file(plan: Plan) -> Path:
    return plan.layout.workspace / "owner"
