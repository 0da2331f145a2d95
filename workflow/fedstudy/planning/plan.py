"""The immutable plan that jobs work from, and where its files go."""

import json
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from fedstudy.core.specs import Spec
from fedstudy.planning.expansion import Grid
from fedstudy.study.schema import Study


@dataclass(frozen=True)
class Cache:
    """Arguments may be Snakemake wildcards."""

    root: Path

    def dataset(self, key: str) -> Path:
        return self.root / "datasets" / key / "index.json"

    def partition(self, key: str) -> Path:
        return self.root / "partitions" / f"{key}.npz"

    def record(self, run: str) -> Path:
        return self.root / "runs" / f"{run}.json"

    def log(self, rule: str, key: str) -> Path:
        return self.root / "logs" / rule / f"{key}.log"


class Plan(Spec):
    settings: dict[str, Any]  # the study, resolved
    grid: Grid
    published: list[dict[str, Any]]
    results_dir: Path
    snapshot: str
    versions: dict[str, str]
    commit: str | None

    @cached_property
    def study(self) -> Study:
        return Study.model_validate(self.settings)

    @property
    def cache(self) -> Cache:
        return Cache(self.results_dir / "cache")

    @property
    def folder(self) -> Path:
        return self.results_dir / str(self.settings["name"])

    @classmethod
    def open(cls, path: Path) -> "Plan":
        return cls.model_validate(json.loads(path.read_bytes()))
