"""From a study file to a plan and a snapshot of the code that will carry it out."""

import hashlib
import json
import subprocess
from collections.abc import Mapping
from importlib import metadata
from pathlib import Path
from typing import Any

from fedstudy.core.files import write
from fedstudy.core.locations import PACKAGE, REFERENCE, ROOT
from fedstudy.core.specs import digest
from fedstudy.data.sources import identify
from fedstudy.planning.code import Code, library_versions
from fedstudy.planning.expansion import at, expand
from fedstudy.planning.plan import Plan
from fedstudy.planning.published import read_published
from fedstudy.study.fields import StudyMistakeError
from fedstudy.study.reading import StudyFile


def make_plan(path: Path, overrides: Mapping[str, Any]) -> tuple[Plan, dict[str, bytes]]:
    """The plan, and the files of its snapshot."""
    file = StudyFile(path, overrides)
    study, code, versions = file.study, Code(path.absolute().parent), library_versions()
    data_dir, results_dir = (
        Path(name).expanduser() for name in (study.data_dir, study.results_dir)
    )
    with file.blamed():
        _check_results_dir(results_dir, study.name)
        used = {label for name in study.experiments for label in study.axis(name, "datasets")}
        sources = {}
        for label in filter(used.__contains__, study.datasets):
            with at("datasets", label):
                memos = results_dir / "cache" / "memos"
                sources[label] = identify(
                    study.datasets[label],
                    data_dir.absolute(),
                    code.study_folder,
                    code.digest,
                    memos,
                )
        grid = expand(study, sources, code, versions)
        with at("published"):
            published = (
                read_published(code.study_folder / study.published, study)
                if study.published
                else []
            )
    files = code.files | _drawing_files()
    plan = Plan(
        settings=study.model_dump(),
        grid=grid,
        published=published,
        results_dir=results_dir,
        snapshot=digest(
            {name: hashlib.sha256(content).hexdigest() for name, content in files.items()}
        ),
        versions=versions,
        commit=_commit(),
    )
    return plan, files


def write_snapshot(folder: Path, files: dict[str, bytes]) -> None:
    for name, content in files.items():
        if not (folder / name).exists() or (folder / name).read_bytes() != content:
            write(folder / name, content)


def _check_results_dir(results_dir: Path, name: str) -> None:
    if set("{}") & set(str(results_dir)):
        raise StudyMistakeError(
            ("results_dir",), "Snakemake cannot use a path with braces; choose another"
        )
    folder = results_dir / name
    if folder.resolve().is_relative_to(REFERENCE):
        raise StudyMistakeError(
            ("results_dir",), "the reference results are never written to; choose another"
        )
    # Drawing empties these two, which must never hit a folder that someone made by hand.
    is_ours = (folder / "provenance.json").exists()
    if not is_ours and any(
        (folder / inner).exists() for inner in ("tables", "figures", "study.yaml")
    ):
        message = (
            f"{folder} holds files that fedstudy did not make. Choose another name, or move them"
        )
        raise StudyMistakeError(("name",), message)


def _drawing_files() -> dict[str, bytes]:
    """Templates, and the reference results that a report compares with."""
    paths = [
        *(REFERENCE / name for name in ("provenance.json", "study.yaml", "summary.csv")),
    ]
    files = {
        f"fedstudy/bundled/{p.relative_to(ROOT).as_posix()}": p.read_bytes()
        for p in paths
        if p.is_file()
    }
    return files | {
        f"fedstudy/{p.relative_to(PACKAGE).as_posix()}": p.read_bytes()
        for p in PACKAGE.glob("*/templates/*")
    }


def _commit() -> str | None:
    if ROOT.is_relative_to(PACKAGE):  # installed; pip notes the commit of a git+ address
        origin = json.loads(metadata.distribution("fedstudy").read_text("direct_url.json") or "{}")
        return origin.get("vcs_info", {}).get("commit_id")
    if not (ROOT / ".git").exists():
        return None
    command = [
        "git",
        "-C",
        str(ROOT),
        "describe",
        "--always",
        "--dirty",
        "--abbrev=40",
        "--exclude=*",
    ]
    try:
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip()
    except (OSError, subprocess.CalledProcessError):
        return None
