"""The plan: a study with everything about it settled, from which all its jobs follow."""

import json
from functools import cached_property
from pathlib import Path
from typing import Any

from fedstudy.core.reads import Reads
from fedstudy.core.specs import Component, RunSpec, Spec, digest
from fedstudy.planning.expansion import Entry
from fedstudy.planning.layout import Cache, Layout
from fedstudy.study.dataset_kinds import Source
from fedstudy.study.schema import PLACES, Study


class Plan(Spec):
    """Jobs work from this, and never from the study file, which may be edited while they queue."""

    settings: dict[str, Any]  # the study, with its defaults filled in
    layout: Layout
    sources: dict[str, Source]  # by the dataset's label
    readers: dict[str, Component]  # likewise, for the datasets that come from plug-ins
    entries: list[Entry]
    runs: dict[str, RunSpec]  # by name
    reads: dict[str, Reads]  # what each plug-in was seen to read, by `plugin_id`
    plugin_sources: dict[str, str]  # the user's Python files, frozen, by path
    published: list[dict[str, Any]]
    commit: str | None

    @cached_property
    def study(self) -> Study:
        return Study.model_validate(self.settings)

    @property
    def cache(self) -> Cache:
        return self.layout.cache

    @cached_property
    def key(self) -> str:
        """A digest of everything that the files in the study's folder follow from."""
        settings = {key: value for key, value in self.settings.items() if key not in PLACES}
        runs = [entry.run for entry in self.entries]
        # As text, since the order of the labels is the order of the tables' rows.
        return digest([json.dumps(settings), runs, self.published, self.layout.snapshot])

    def reads_of(self, components: list[Component]) -> Reads:
        known = (self.reads[plugin_id(one.module, one.code)] for one in components if one.is_plugin)
        return {name: fingerprint for reads in known for name, fingerprint in reads.items()}

    @classmethod
    def open(cls, path: Path) -> "Plan":
        return cls.model_validate(json.loads(path.read_bytes()))


def plugin_id(module: str, code: str) -> str:
    return f"{module}:{code}"
