"""Expand a study into its runs."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import product
from typing import Any

from pydantic import JsonValue

from fedstudy.core.errors import UserError
from fedstudy.core.specs import Part, PartitionSpec, RunSpec, Spec
from fedstudy.planning.code import Code
from fedstudy.study import training
from fedstudy.study.attacks import Attack
from fedstudy.study.dataset_kinds import Source
from fedstudy.study.datasets import MODELS
from fedstudy.study.fields import Place, StudyMistakeError
from fedstudy.study.schema import AXES, LABELS, Study, share_of
from fedstudy.study.strategies import StrategyKind


class Entry(Spec):
    """A run under its labels. Several entries may share one run."""

    experiment: str
    dataset: str
    distribution: str
    attack: str
    strategy: str
    seed: int
    tuned: dict[str, JsonValue]
    run: str

    def describe(self) -> str:
        attack = [] if self.attack == "none" else [self.attack]
        tuned = [f"{key}={value}" for key, value in self.tuned.items()]
        labels = [self.experiment, self.dataset, self.distribution, *attack, self.strategy, *tuned]
        return " / ".join([*labels, f"seed {self.seed}"])


class Grid(Spec):
    sources: dict[str, Source]
    partitions: dict[str, PartitionSpec]
    runs: dict[str, RunSpec]
    entries: list[Entry]


@contextmanager
def at(*place: str) -> Iterator[None]:
    """Blame whatever goes wrong on a place in the study."""
    try:
        yield
    except (UserError, StudyMistakeError) as error:
        raise StudyMistakeError((*place, *getattr(error, "place", ())), str(error)) from error


def expand(study: Study, sources: dict[str, Source], code: Code, versions: dict[str, str]) -> Grid:
    """`sources` are the study's datasets by label."""
    runs, entries = {}, []
    for experiment in study.experiments:
        *axes, seeds = (study.axis(experiment, axis) for axis in AXES)
        for values in product([experiment], *axes):
            labels = dict(zip(LABELS, values, strict=True))
            cell = Cell(study, sources[labels["dataset"]], code, labels)
            for (tuned, row), seed in product(
                study.strategies[labels["strategy"]].candidates(), seeds
            ):
                spec = cell.run(row, seed, versions)
                runs[spec.name] = spec
                entries.append(Entry(**labels, seed=seed, tuned=tuned, run=spec.name))
    partitions = {spec.partition.key: spec.partition for spec in runs.values()}
    # Rows of the same data share one download, from the address that any of them gives.
    by_key = {one.key: one for one in sorted(sources.values(), key=lambda one: bool(one.url))}
    return Grid(sources=by_key, partitions=partitions, runs=runs, entries=entries)


class Cell:
    """One combination of labels."""

    def __init__(self, study: Study, source: Source, code: Code, labels: dict[str, str]) -> None:
        self.study, self.source, self.code, self.labels = study, source, code, labels
        self.experiment = study.experiments[labels["experiment"]]
        self.dataset = study.datasets[labels["dataset"]]
        self.sampled = study.sampled(labels["experiment"])

    def run(self, row: StrategyKind, seed: int, versions: dict[str, str]) -> RunSpec:
        place = ("strategies", self.labels["strategy"])
        layers: list[tuple[Place, training.Training]] = [
            (("training",), self.study.training),
            (("datasets", self.labels["dataset"], "training"), self.dataset.training),
            (("experiments", self.labels["experiment"], "training"), self.experiment.training),
            ((*place, "training"), row.training),
        ]
        settings, holdout = training.resolve(layers)
        self._refuse(place, row.objection(self.sampled, settings))
        if self.study.strategies[self.labels["strategy"]].tune and not holdout:
            self._refuse((*place, "tune"), "tuning picks on the holdout data. Set holdout above 0")
        with at("datasets", self.labels["dataset"]):
            inputs, model = self.dataset.inputs(self.source.shape), self._model()
        with at(*place):
            strategy = self.code.part(getattr(row, "builder", row.kind), row.arguments)
            client = row.client or row.own_client
            client_part = self.code.part(client) if client else None
        return RunSpec(
            partition=self._partition(holdout, seed, versions["numpy"]),
            inputs=inputs,
            model=model,
            training=settings,
            strategy=strategy,
            client=client_part,
            attack=self._attack(),
            sampled=self.sampled,
            rounds=self.experiment.rounds,
            code=self.code.digest("fedstudy.running.run"),
            versions=versions,
        )

    def _model(self) -> Part:
        model = self.dataset.model_for(self.source.shape)
        with at("model"):
            built_in = f"fedstudy.training.models:{model.replace('-', '_')}"
            return self.code.part(built_in if model in MODELS else model)

    def _partition(self, holdout: float, seed: int, numpy: str) -> PartitionSpec:
        label, clients = self.labels["distribution"], self.experiment.clients
        distribution = self.study.distributions[label]
        self._refuse(("distributions", label), distribution.objection(self.source, clients))
        part = self.code.part(distribution.builder, distribution.model_dump(exclude={"kind"}))
        return PartitionSpec(
            dataset=self.source.key,
            distribution=part,
            clients=clients,
            holdout=holdout,
            seed=seed,
            numpy=numpy,
        )

    def _attack(self) -> Part | None:
        attack, clients = self.study.attacks[self.labels["attack"]], self.experiment.clients
        if not isinstance(attack, Attack):
            return None
        arguments: dict[str, Any] = attack.model_dump(exclude={"kind", "fraction"})
        arguments["attackers"] = share_of(clients, attack.fraction)
        if not arguments["attackers"]:
            message = f"{attack.fraction:g} of {clients} clients is none. Raise fraction or clients"
            self._refuse(("attacks", self.labels["attack"], "fraction"), message)
        return self.code.part(attack.builder, arguments)

    def _refuse(self, place: Place, objection: str | None) -> None:
        if objection:
            where = f"experiment '{self.labels['experiment']}' on '{self.labels['dataset']}'"
            raise StudyMistakeError(place, f"in {where}, {objection}")
