"""From a study file to its plan."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fedstudy.core.files import nearest_existing
from fedstudy.core.forms import IMAGES
from fedstudy.core.locations import PUBLISHED
from fedstudy.core.reads import Fingerprints
from fedstudy.core.source import PackageSource
from fedstudy.core.specs import Component
from fedstudy.data.scales import check_scale
from fedstudy.data.sources import identify
from fedstudy.planning.components import Components
from fedstudy.planning.expansion import expand
from fedstudy.planning.layout import Cache, Layout
from fedstudy.planning.plan import Plan, plugin_id
from fedstudy.planning.published import read_published
from fedstudy.planning.real_clients import with_real_clients
from fedstudy.planning.records import revised
from fedstudy.planning.snapshot import Snapshot, current_commit
from fedstudy.study.dataset_kinds import Source
from fedstudy.study.datasets import PluginDataset
from fedstudy.study.fields import StudyMistakeError, at
from fedstudy.study.reading import StudyFile
from fedstudy.study.schema import Study


@dataclass(frozen=True)
class Planned:
    """A plan, with the file that it came from and the code that will carry it out."""

    file: StudyFile
    plan: Plan
    snapshot: Snapshot


def make_plan(path: Path, overrides: Mapping[str, Any]) -> Planned:
    file = StudyFile(path, overrides)
    study = file.study
    package = PackageSource()
    snapshot = Snapshot(package)
    layout = Layout(
        results_dir=Path(study.results_dir).expanduser(),
        name=study.name,
        study_folder=path.absolute().parent.resolve(),
        snapshot=snapshot.digest,
    )
    components = Components(layout.study_folder, package)
    fingerprints = Fingerprints(layout.study_folder, package)
    with file.with_line_numbers():
        _check_places(layout, study)
        sources, readers = identify_datasets(study, components, layout.cache)
        study = with_real_clients(study, sources)
        entries, runs = expand(
            study,
            sources,
            components,
            layout.cache,
            revise=lambda spec: revised(spec, layout.cache, fingerprints),
        )
        published = []
        if study.published:
            with at("published"):
                published = read_published(layout.users_file(study.published), study)
    found = components.findings
    plan = Plan(
        settings=study.model_dump(),
        layout=layout,
        sources=sources,
        readers=readers,
        entries=entries,
        runs=runs,
        reads={plugin_id(*plugin): findings.reads for plugin, findings in found.items()},
        plugin_sources={path: text for one in found.values() for path, text in one.sources.items()},
        published=published,
        commit=current_commit(),
    )
    return Planned(file, plan, snapshot)


def identify_datasets(
    study: Study, components: Components, cache: Cache
) -> tuple[dict[str, Source], dict[str, Component]]:
    """The datasets that some experiment uses, and the plug-ins behind any of them, by label."""
    used = {label for name in study.experiments for label in study.axis(name, "datasets")}
    data_dir = Path(study.data_dir).expanduser().absolute()
    sources = {}
    readers = {}
    for label, row in study.datasets.items():
        if label not in used:
            continue
        with at("datasets", label):
            if isinstance(row, PluginDataset):
                probe = ("dataset", row.reading_options(), cache)
                readers[label] = components.resolve(row.reference, row.arguments, *probe)
                sources[label] = components.of_plugins([readers[label]])[0].built
                if sources[label].input_kind == IMAGES:
                    check_scale(sources[label].values, row.mean, row.std)
            else:
                digest = components.package.digest
                folder = components.study_folder
                sources[label] = identify(row, data_dir, folder, digest, cache.memos)
    return sources, readers


def _check_places(layout: Layout, study: Study) -> None:
    place = ("results_dir",)
    if set("{}") & set(str(layout.results_dir)):
        raise StudyMistakeError(place, "Snakemake cannot use a path with braces; choose another")
    if any(map(layout.folder.resolve().is_relative_to, PUBLISHED)):
        raise StudyMistakeError(place, "the published results are never written to; choose another")
    for folder in (layout.folder, layout.cache.root):
        existing = nearest_existing(folder)
        if not (existing.is_dir() and os.access(existing, os.W_OK)):
            raise StudyMistakeError(place, f"cannot write in {existing}; choose another folder")
    for name in study.rules:
        if not layout.users_file(name).is_file():
            message = f"there is no file {name}; paths are relative to the study file"
            raise StudyMistakeError(("rules",), message)
