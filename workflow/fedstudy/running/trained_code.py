"""The user's Python files as a run used them, from which its model can be built again."""

from pathlib import Path
from typing import Self

from fedstudy.core.plugins import Plugins
from fedstudy.core.specs import Spec


class TrainedCode(Spec):
    """Paths in a run's spec are relative to `study_folder`."""

    study_folder: Path
    sources: dict[str, str] = {}  # frozen, by path

    @classmethod
    def of(cls, plugins: Plugins) -> Self:
        importer = plugins.importer
        return cls(study_folder=importer.study_folder, sources=importer.frozen_sources())

    def plugins(self) -> Plugins:
        return Plugins(self.study_folder, self.sources, watch=False)
