"""A study's folder, in which fedstudy replaces and deletes only what it wrote itself.

manifest.json lists each stage's files with their checksums, and the plan that they were made for.
"""

import fcntl
import hashlib
import json
import os
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from fedstudy.core.errors import UserError
from fedstudy.core.files import write
from fedstudy.running.outputs import declared_outputs, first_release_could_write
from fedstudy.study.schema import Study

FORMAT = 1
MANIFEST = "manifest.json"
EDITED = "edited"  # the folder for copies of our files that someone has changed
COLLECT = "collect"
Stages = dict[str, dict[str, Any]]  # for each: "plan", and "files" with the checksums they may have


def collected_files(study: Study) -> list[str]:
    """What the stage that copies results out of the cache writes."""
    names = ["rounds.csv", "runs.csv", "per_client.csv", "partitions.csv"]
    used = {label for name in study.experiments for label in study.axis(name, "strategies")}
    if any(study.strategies[label].tune for label in used):
        names.append("tuning.csv")
    if study.published:
        names.append("published.csv")
    return [*names, "study.yaml", "provenance.json"]


class StudyFolder:
    """Reads and keeps the manifest of one folder."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def files_of(self, stage: str) -> list[str]:
        return list(self._stages().get(stage, {}).get("files", {}))

    def is_current(self, stage: str, plan: str) -> bool:
        """Whether the stage's files are there, untouched, and made for this plan."""
        listed = self._stages().get(stage)
        if not listed or listed["plan"] != plan:
            return False
        return all(self._checksum(name) in sums for name, sums in listed["files"].items())

    def is_drawn(self, plan: str) -> bool:
        """Whether the folder has the whole results of this plan, with their summary and page."""
        return all(self.is_current(stage, plan) for stage in (COLLECT, "summary", "page"))

    def require_free(self, names: Iterable[str]) -> None:
        """Refuse to take the place of a file that fedstudy did not write."""
        ours = {name for listed in self._stages().values() for name in listed["files"]}
        if taken := [n for n in names if n not in ours and os.path.lexists(self.path / n)]:
            raise UserError(
                f"{self.path} holds files that fedstudy did not make, and would replace: "
                f"{', '.join(taken[:5])}. Move them, or give the study another name"
            )

    def keep_edits(self) -> None:
        """Copy aside those of our files that have changed since we wrote them."""
        for listed in self._stages().values():
            for name, sums in listed["files"].items():
                checksum = self._checksum(name)
                copy = (self.path / EDITED / name).with_stem(f"{Path(name).stem}.{checksum}")
                if checksum and checksum not in sums and not copy.exists():
                    write(copy, (self.path / name).read_bytes())
                    print(f"{name} was changed; that version is kept as {copy}", file=sys.stderr)

    def begin(self, plan: str) -> None:
        """Note that a command has set out to make this plan's results.

        The manifest also keeps the folder there: Snakemake deletes an empty one when jobs fail,
        and `fedstudy clean` spares only the runs of studies that have a folder.
        """
        with self._changing() as stages:
            if COLLECT in stages:
                stages[COLLECT]["superseded"] = stages[COLLECT]["plan"] != plan

    @property
    def is_superseded(self) -> bool:
        """Whether the results are from before a command that has not got as far as its own."""
        return bool(self._stages().get(COLLECT, {}).get("superseded"))

    def adopt(self) -> None:
        """Give a folder of release 0.1.0 a manifest, before any of its files is replaced."""
        if self._stages():
            with self._changing():
                pass

    def publish(self, stage: str, files: Mapping[str, bytes], plan: str | None) -> None:
        """Make `files` the stage's files, and delete those of its earlier ones that are not."""
        self.require_free(files)
        new = {name: [_checksum(content)] for name, content in files.items()}
        # The files are listed before they are written, so that a kill leaves none that is unlisted.
        with self._changing() as stages:
            old = stages.get(stage, {}).get("files", {})
            either = {name: old.get(name, []) + new.get(name, []) for name in old | new}
            stages[stage] = {"plan": None, "files": either}
        for name, content in files.items():
            write(self.path / name, content)
        with self._changing() as stages:
            stages[stage] = {"plan": plan, "files": new}
            still_ours = {name for listed in stages.values() for name in listed["files"]}
            for name in old.keys() - still_ours:
                (self.path / name).unlink(missing_ok=True)

    @contextmanager
    def _changing(self) -> Iterator[Stages]:
        """Stages run side by side, so the folder is locked while its manifest changes."""
        self.path.mkdir(parents=True, exist_ok=True)
        descriptor = os.open(self.path, os.O_RDONLY)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX)
            stages = self._stages()
            yield stages
            manifest = {"format": FORMAT, "stages": stages}
            write(self.path / MANIFEST, json.dumps(manifest, indent=1, sort_keys=True).encode())
        finally:
            os.close(descriptor)

    def _stages(self) -> Stages:
        path = self.path / MANIFEST
        if not path.exists():
            return self._inferred_stages()
        try:
            manifest = json.loads(path.read_bytes())
            names = [Path(name) for one in manifest["stages"].values() for name in one["files"]]
            if manifest["format"] > FORMAT:
                raise UserError(f"{self.path} was made by a later fedstudy; upgrade to use it")
            if any(name.is_absolute() or ".." in name.parts for name in names):
                raise ValueError("it lists a file outside the folder")
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise UserError(
                f"{path} is damaged, or fedstudy did not make it. Move it, or use another name"
            ) from error
        return manifest["stages"]

    def _inferred_stages(self) -> Stages:
        """Without a manifest, our files are those with the names that its study.yaml calls for."""
        try:
            if "format" not in json.loads((self.path / "provenance.json").read_bytes()):
                return {}
            study = Study.model_validate(YAML(typ="safe").load(self.path / "study.yaml"))
        except (OSError, ValueError, TypeError, YAMLError):
            return {}
        declared = {COLLECT: collected_files(study), **declared_outputs(study)}
        stage_of = {name: stage for stage, names in declared.items() for name in names}
        stages: Stages = {}
        for path in [*self.path.glob("*"), *self.path.glob("*/*")]:
            name = path.relative_to(self.path).as_posix()
            if name in stage_of or first_release_could_write(study, name):
                stage = stage_of.get(name, path.parent.name if "/" in name else COLLECT)
                listed = stages.setdefault(stage, {"plan": None, "files": {}})
                listed["files"][name] = [self._checksum(name)]
        return stages

    def _checksum(self, name: str) -> str | None:
        path = self.path / name
        return _checksum(path.read_bytes()) if path.is_file() else None


def _checksum(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:12]
