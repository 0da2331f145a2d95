"""The user's Python files as they were when a study's runs trained, to rebuild its models from."""

from pathlib import Path
from typing import Self

from fedstudy.core.files import write
from fedstudy.core.specs import Spec
from fedstudy.planning.plan import Plan


class TrainedCode(Spec):
    """It lies in the cache, since it holds paths and the study's folder may be published."""

    study_folder: Path
    sources: dict[str, str] = {}  # frozen, by path

    @classmethod
    def of(cls, plan: Plan) -> Self:
        return cls(study_folder=plan.layout.study_folder, sources=plan.plugin_sources)

    def save(self, path: Path) -> None:
        write(path, self.model_dump_json().encode())
