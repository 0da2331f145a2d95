"""What the studies' folders in a results_dir need of its cache.

A folder needs the runs that its results come from. It also needs those that its study last set out
to do, whether they have finished or not, so that an interrupted study can carry on.
"""

import json
import os
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

from fedstudy.analysis.results import read_csv
from fedstudy.core.errors import UserError
from fedstudy.core.specs import PartitionSpec, digest
from fedstudy.planning.layout import Cache, Layout
from fedstudy.running.checkpoints import record_so_far

Spec = dict[str, Any]  # a RunSpec as stored, perhaps by another release


class Needed:
    """`by_folder` has the cache's files and folders that each study's folder needs."""

    def __init__(self, results_dir: Path, cache: Cache) -> None:
        self.results_dir = results_dir
        self.cache = cache
        self.by_folder = {folder: set(self._needs(folder)) for folder in sorted(self._folders())}
        self.paths = set().union(*self.by_folder.values())
        if self.by_folder:  # they spare planning from reading every file again
            self.paths.update(cache.memos.glob("*"))

    def _folders(self) -> set[Path]:
        """Also those that the user has renamed, copied or moved into a folder of their own."""
        started = (self.results_dir / path.name for path in self.cache.workspaces.glob("*"))
        folders = {folder for folder in started if folder.is_dir()}
        seen = {self.cache.root.resolve()}
        for name, inner, files in os.walk(self.results_dir, onerror=_refuse, followlinks=True):
            if Path(name).resolve() in seen:
                inner.clear()
            elif "runs.csv" in files and {"provenance.json", "study.yaml"} & set(files):
                folders.add(Path(name))
            seen.add(Path(name).resolve())
        return folders

    def _needs(self, folder: Path) -> Iterator[Path]:
        for name in ("runs.csv", "tuning.csv"):
            if (folder / name).exists():
                table = read_csv(folder / name)
                if "key" not in table and name == "runs.csv":
                    raise UserError(
                        f"{folder / name} has lost its column 'key', so its runs are unknown"
                    )
                for key in set(table.get("key", [])):
                    yield from self._of_run(key, self._stored_specs.get(key))
        if folder.parent == self.results_dir:
            yield from self._of_last_command(folder.name)

    def _of_last_command(self, name: str) -> Iterator[Path]:
        layout = Layout.of_folder(self.results_dir / name)
        yield layout.workspace
        yield from (logs / name for logs in self.cache.root.glob("logs/*"))
        if not layout.plan_file.exists():
            return
        try:
            plan = json.loads(layout.plan_file.read_bytes())
        except ValueError as error:
            raise UserError(f"{layout.plan_file} is damaged. Run that study again first") from error
        yield layout.model_copy(update={"snapshot": plan["layout"]["snapshot"]}).code
        for link in layout.estimate("any").parent.glob("*.json"):
            yield self.cache.estimate(link.resolve().stem)
        for run, spec in plan["runs"].items():
            yield from self._of_run(run.partition("/")[0], spec)

    def _of_run(self, key: str, spec: Spec | None) -> Iterator[Path]:
        yield self.cache.run_folder(key)
        if not spec:
            return
        yield self.cache.dataset(spec["partition"]["dataset"]).parent
        if "code" in spec["partition"]:  # release 0.1.0's partitions have keys of another kind
            yield self.cache.partition(PartitionSpec(**spec["partition"]).key)
        if spec.get("revision"):  # planning reaches such a run through the records of earlier ones
            yield from map(self.cache.run_folder, self._revisions[_without_revision(spec)])

    @cached_property
    def _stored_specs(self) -> dict[str, Spec]:
        """By the run's key."""
        records = map(record_so_far, self.cache.root.glob("runs/*/*.npz"))
        return {record["key"]: record["spec"] for record in records if record}

    @cached_property
    def _revisions(self) -> dict[str, list[str]]:
        keys = defaultdict(list)
        for key, spec in self._stored_specs.items():
            keys[_without_revision(spec)].append(key)
        return keys


def _without_revision(spec: Spec) -> str:
    """A digest that runs share if they may differ only in what they read while training."""
    partition = spec["partition"]
    return digest([partition["dataset"], partition["seed"], spec["strategy"]["code"], spec["code"]])


def _refuse(error: OSError) -> None:
    raise UserError(f"cannot look for studies' folders in {error.filename}: {error.strerror}")
