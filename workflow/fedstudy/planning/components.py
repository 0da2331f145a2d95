"""Turn the code that a study names into components, whose digests cover all that they use."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from fedstudy.core.errors import UserError
from fedstudy.core.importing import thaw
from fedstudy.core.plugins import Plugins
from fedstudy.core.reads import Reads, portable_digest
from fedstudy.core.source import PackageSource, parse
from fedstudy.core.specs import Component, digest
from fedstudy.planning.isolation import in_child


@dataclass(frozen=True)
class Findings:
    """What loading a plug-in showed."""

    built: Any  # a digest of a model or a partition, a dataset's Source, or else None
    reads: Reads
    sources: dict[str, str]  # the user's Python files that it imported, frozen, by path
    modules: dict[str, str]  # their paths by module name
    wrote_files: bool

    @classmethod
    def of(cls, plugins: Plugins, built: Any) -> Self:
        importer = plugins.importer
        return cls(
            built,
            plugins.reads(),
            importer.frozen_sources(),
            dict(importer.paths),
            plugins.wrote_files,
        )


class Components:
    """Resolves references to code, and remembers what it finds about plug-ins."""

    def __init__(self, study_folder: Path, package: PackageSource) -> None:
        self.study_folder = study_folder
        self.package = package
        self._probed: dict[str, Findings] = {}
        self.findings: dict[tuple[str, str], Findings] = {}  # by a component's module and code

    def resolve(
        self, reference: str, arguments: dict[str, Any], probe: str = "code", *context: Any
    ) -> Component:
        """`reference` is module:name or file.py:name.

        For a plug-in, `probe` names a function in probes.py, and `context` has its last arguments.
        """
        module, _, name = reference.rpartition(":")
        component = Component(module=module, name=name, code="", arguments=arguments)
        if not component.is_plugin:
            code = self.package.digest(module)
        else:
            findings = self._findings_for(component, probe, context)
            built = findings.built if isinstance(findings.built, str) else None
            code = digest([portable_digest(findings.reads), built])
            self.findings[module, code] = findings
        return Component(module=module, name=name, code=code, arguments=arguments)

    def _findings_for(self, component: Component, probe: str, context: tuple[Any, ...]) -> Findings:
        path = self.study_folder / Path(component.module).expanduser()
        # Importing depends on no number among the arguments, so tuning one needs no new probe.
        arguments = component.arguments
        if probe == "code":
            arguments = {k: v for k, v in arguments.items() if not isinstance(v, int | float)}
        question = json.dumps([str(path), component.name, arguments, probe, repr(context)])
        if question not in self._probed:
            if not path.is_file():
                raise UserError(f"there is no file {path}; paths are relative to the study file")
            self._probed[question] = self.probe(component, probe, context)
        return self._probed[question]

    def probe(self, component: Component, probe: str, context: tuple[Any, ...]) -> Findings:
        function = f"fedstudy.planning.probes:{probe}"
        findings = in_child(function, self.study_folder, component, *context)
        if findings.wrote_files:  # such as a download, which it will read from now on
            findings = in_child(function, self.study_folder, component, *context)
        return findings

    def of_plugins(self, components: list[Component]) -> list[Findings]:
        return [self.findings[one.module, one.code] for one in components if one.is_plugin]

    def words(self, components: list[Component]) -> set[str]:
        """The attribute names and strings in these components' code."""
        words: set[str] = set()
        for component in components:
            if not component.is_plugin:
                words |= self.package.words(component.module)
        for findings in self.of_plugins(components):
            for path, source in findings.sources.items():
                words |= parse(thaw(source), Path(path).name).words
        return words

    def require_compatible(self, components: list[Component]) -> None:
        """One process holds one module of each name, whichever plug-in imports it first."""
        sources: dict[str, str] = {}
        for findings in self.of_plugins(components):
            for name, path in findings.modules.items():
                if sources.setdefault(name, findings.sources[path]) != findings.sources[path]:
                    raise UserError(
                        f"two plug-ins of one run import different files called {Path(path).name}; "
                        "rename one"
                    )
