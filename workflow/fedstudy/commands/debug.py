"""`fedstudy debug`: one run in this process, on the user's own files, with nothing stored."""

import sys
from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch

from fedstudy.core.errors import UserError, suggest
from fedstudy.core.plugins import Plugins
from fedstudy.core.source import PackageSource, library_versions
from fedstudy.core.specs import Component
from fedstudy.data.partitions import make_partition
from fedstudy.data.sources import decode
from fedstudy.data.store import Dataset
from fedstudy.federation.simulation import Simulation
from fedstudy.planning.components import Components, Findings
from fedstudy.planning.datasets import load_plugin_dataset, source_of
from fedstudy.planning.expansion import Cell
from fedstudy.planning.layout import Cache
from fedstudy.planning.planner import identify_datasets
from fedstudy.planning.real_clients import with_real_clients
from fedstudy.planning.trials import check_arguments
from fedstudy.running.run import log_line
from fedstudy.study.reading import StudyFile
from fedstudy.study.schema import AXIS_OF, LABELS, Study
from fedstudy.study.strategy_row import Candidate
from fedstudy.training.engines.choice import repeatable_arithmetic


class LocalComponents(Components):
    """Imports plug-ins here, and only once. Planning would probe each in a process of its own."""

    def __init__(self, study_folder: Path, plugins: Plugins) -> None:
        super().__init__(study_folder, PackageSource())
        self.plugins = plugins
        self.datasets: dict[str, Dataset] = {}  # those from plug-ins, by key

    def probe(self, component: Component, probe: str, context: tuple[Any, ...]) -> Findings:
        self.plugins.load(component)
        source = None
        if probe == "dataset":
            options = context[0]
            dataset = load_plugin_dataset(component, options, self.plugins)
            source = source_of(dataset, options)
            self.datasets[source.key] = dataset
        return Findings.of(self.plugins, source)


def debug(path: Path, overrides: Mapping[str, Any], asked: Mapping[str, Any]) -> None:
    """`asked` may give each of the labels, `seed`, `rounds` and `point`. The first is the default.

    An error in the user's code is left to end the process, so that a debugger stops where it is.
    """
    file = StudyFile(path, overrides)
    study_folder = path.absolute().parent.resolve()
    # A study that names no distribution gets one only when its data has been read.
    is_open = "distributions" not in file.study.model_fields_set
    labels = _labels(file.study, {**asked, "distribution": None} if is_open else asked)
    with Plugins(study_folder, watch=False) as plugins:
        components = LocalComponents(study_folder, plugins)
        with file.with_line_numbers(), TemporaryDirectory(prefix="fedstudy-") as scratch:
            cache = Cache(Path(scratch))
            study = _with_one_cell(file.study, labels)
            sources, _ = identify_datasets(study, components, cache)
            study = with_real_clients(study, sources)
            labels = _labels(study, asked)
            source = sources[labels["dataset"]]
            cell = Cell(study, labels, source, components, cache, library_versions())
            candidate = _candidate(study, labels["strategy"], asked["point"])
            seeds = study.axis(labels["experiment"], "seeds")
            (spec,) = cell.runs(candidate, [seeds[0] if asked["seed"] is None else asked["seed"]])
        tuned = [f"{key}={value}" for key, value in candidate.point.items()]
        print(f"Debugging {' / '.join([*labels.values(), *tuned])} / seed {spec.seed}", flush=True)
        check_arguments(spec, labels["attack"], candidate.point, plugins)

        stored = Cache(Path(study.results_dir).expanduser() / "cache").dataset(source.key)
        if source.key in components.datasets:
            dataset = components.datasets[source.key]
        else:
            dataset = Dataset.open(stored) if Dataset.is_whole(stored) else decode(source)
        distribution = plugins.load(spec.partition.distribution)
        partition = make_partition(spec.partition, dataset, distribution)
        # Other engines trace the model, and a breakpoint in it would then show no real tensors.
        spec = spec.changed(engine="plain")
        device = _device(study.device)
        with repeatable_arithmetic(device, spec.engine):
            simulation = Simulation(spec, dataset, partition, device, plugins)
            try:
                _play(simulation, asked["rounds"] or spec.rounds)
            except UserError as error:  # these get no traceback, so they must name their place
                error.args = (plugins.explain(error),)
                raise


def _play(simulation: Simulation, rounds: int) -> None:
    row = None
    for number in range(rounds + 1):
        row = simulation.play_round(number, row)
        if number == rounds:
            row = simulation.with_test(row)
        reported = "".join(f"  {n} {value:.4g}" for n, value in row.get("reported", {}).items())
        print(log_line(row, rounds) + reported, flush=True)
    simulation.final_measures()  # which calls `personalize`
    print("Finished. Nothing was stored.", file=sys.stderr)


def _labels(study: Study, asked: Mapping[str, Any]) -> dict[str, str]:
    """Those of the first cell that has all the labels that were asked for."""
    given = {name: asked[name] for name in LABELS if asked[name] is not None}
    for name, label in given.items():
        known = getattr(study, AXIS_OF.get(name, "experiments"))
        if label not in known:
            raise UserError(f"the study has no {name} '{label}'. {suggest(label, known)}")
    for experiment in study.experiments:
        choices = {name: study.axis(experiment, axis) for name, axis in AXIS_OF.items()}
        choices = {"experiment": [experiment], **choices}
        if all(label in choices[name] for name, label in given.items()):
            return {name: given.get(name, labels[0]) for name, labels in choices.items()}
    raise UserError(f"no experiment has all of {', '.join(given.values())}")


def _with_one_cell(study: Study, labels: dict[str, str]) -> Study:
    """So that no other dataset is read."""
    name = labels["experiment"]
    experiment = study.experiments[name].model_copy(update={"datasets": [labels["dataset"]]})
    return study.model_copy(update={"experiments": {name: experiment}})


def _candidate(study: Study, strategy: str, point: int) -> Candidate:
    candidates = list(study.strategies[strategy].candidates())
    if point > len(candidates):
        raise UserError(f"--point is {point}, but '{strategy}' has only {len(candidates)}")
    return candidates[point - 1]


def _device(wanted: str) -> torch.device:
    """`auto` is the CPU here, where an error shows at the line that causes it."""
    if wanted == "cuda" and not torch.cuda.is_available():
        raise UserError("device is cuda, but torch finds no GPU. Add '--config device=cpu'")
    return torch.device("cuda" if wanted == "cuda" else "cpu")
