"""Find the study that a command is about."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fedstudy.core.errors import UserError
from fedstudy.core.files import is_locked
from fedstudy.core.locations import bundled_studies, study_file
from fedstudy.planning.layout import Cache, Layout
from fedstudy.planning.plan import Plan
from fedstudy.planning.planner import make_plan
from fedstudy.study.reading import StudyFile

USUAL_RESULTS_DIR = Path("results")


@dataclass(frozen=True)
class Found:
    """A study's plan. `file` is set if the plan was made just now, and not by a command to run."""

    plan: Plan
    file: Path | None = None

    @property
    def began(self) -> float | None:
        """When the command that is running the study began, if there is one."""
        layout = self.plan.layout
        return (
            layout.plan_file.stat().st_mtime if not self.file and is_locked(layout.lock) else None
        )


def find_study(typed: str | None, overrides: Mapping[str, Any]) -> Found:
    """A running study is taken as it was started, since its file may have been edited since."""
    if (typed is None and overrides.keys() - {"results_dir"}) or (overrides and _is_folder(typed)):
        raise UserError("--config changes a study file. Name that file, or leave --config out")
    if typed is None:
        return Found(_stored_plan(_last_started(results_dir_of(None, overrides))))
    if _is_folder(typed):
        return Found(_stored_plan(Path(typed)))
    path = study_file(typed)
    study = StudyFile(path, overrides).study
    layout = Layout.of_folder(Path(study.results_dir).expanduser() / study.name)
    if is_locked(layout.lock):
        return Found(_stored_plan(layout.folder))
    return Found(make_plan(path, overrides).plan, path)


def results_dir_of(typed: str | None, overrides: Mapping[str, Any]) -> Path:
    """`typed` is a results_dir itself, or a study that uses it."""
    if typed is None:
        return Path(str(overrides.get("results_dir", USUAL_RESULTS_DIR))).expanduser()
    if _is_folder(typed):
        return Path(typed)
    return Path(StudyFile(study_file(typed), overrides).study.results_dir).expanduser()


def _is_folder(typed: str | None) -> bool:
    return typed is not None and typed not in bundled_studies() and Path(typed).is_dir()


def _last_started(results_dir: Path) -> Path:
    workspaces = Cache(results_dir / "cache").workspaces.glob("*")
    layouts = [Layout.of_folder(results_dir / workspace.name) for workspace in workspaces]
    started = [layout for layout in layouts if layout.plan_file.exists()]
    if not started:
        raise UserError(f"no study has been started in {results_dir}. Name a study file")
    return max(started, key=lambda layout: layout.plan_file.stat().st_mtime).folder


def _stored_plan(folder: Path) -> Plan:
    here = Layout.of_folder(folder)
    try:
        plan = Plan.open(here.plan_file)
    except (OSError, ValueError) as error:
        raise UserError(
            f"the cache beside {folder} has no plan for it that this fedstudy can read. Name the "
            f"study's file, or draw the folder as it is with 'fedstudy run {folder}'"
        ) from error
    # The plan's own path is relative to the folder in which the study was started.
    layout = plan.layout.model_copy(update={"results_dir": here.results_dir})
    return plan.model_copy(update={"layout": layout})
