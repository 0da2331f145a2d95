"""Expand a study into its runs."""

from collections.abc import Callable
from dataclasses import asdict, replace
from itertools import product
from typing import Any

from pydantic import JsonValue

from fedstudy.core.forms import REGRESSION
from fedstudy.core.settings import TrainingSettings
from fedstudy.core.source import library_versions
from fedstudy.core.specs import Component, PartitionSpec, RunSpec, Spec
from fedstudy.planning.components import Components
from fedstudy.planning.data_components import data_components
from fedstudy.planning.layout import Cache
from fedstudy.planning.privacy import with_chosen_noise
from fedstudy.study.attacks import Attack
from fedstudy.study.clients import ClientKind
from fedstudy.study.dataset_kinds import Source
from fedstudy.study.fields import Kind, Place, StudyMistakeError, at
from fedstudy.study.metrics import PluginMetric
from fedstudy.study.models import with_tuned_arguments
from fedstudy.study.schema import AXES, LABELS, Study, share_of
from fedstudy.study.strategy_row import Candidate, StrategyKind
from fedstudy.study.unfederated import Centralized

# A key covers these modules, and all that they import.
SIMULATION = "fedstudy.federation.simulation"
PARTITIONS = "fedstudy.data.partitions"
ORDINARY_CLIENT = "fedstudy.training.client:Client"


class Entry(Spec):
    """A run under its labels. Several entries may share one run."""

    experiment: str
    dataset: str
    distribution: str
    attack: str
    strategy: str
    seed: int
    tuned: dict[str, JsonValue]  # its point of the strategy's tuning grid
    is_for_tuning: bool  # whether its seed is one of `tuning_seeds`
    run: str  # the name of its spec

    @property
    def cell(self) -> tuple[str, ...]:
        return tuple(getattr(self, label) for label in LABELS)

    def words(self) -> list[str]:
        """The labels that tell this run from the study's others."""
        attack = [] if self.attack == "none" else [self.attack]
        tuned = [f"{key}={value}" for key, value in self.tuned.items()]
        labels = [self.experiment, self.dataset, self.distribution, *attack, self.strategy, *tuned]
        return [*labels, f"seed {self.seed}"]


def expand(
    study: Study,
    sources: dict[str, Source],
    components: Components,
    cache: Cache,
    revise: Callable[[RunSpec], RunSpec],
) -> tuple[list[Entry], dict[str, RunSpec]]:
    """The study's entries, and their specs by name. `sources` are its datasets by label."""
    entries = []
    runs = {}
    versions = library_versions()
    for experiment in study.experiments:
        *axes, seeds = (study.axis(experiment, axis) for axis in AXES)
        for values in product([experiment], *axes):
            labels = dict(zip(LABELS, values, strict=True))
            cell = Cell(study, labels, sources[labels["dataset"]], components, cache, versions)
            tuning_seeds = study.own_tuning_seeds(labels["strategy"])
            for candidate in study.strategies[labels["strategy"]].candidates():
                for spec in map(revise, cell.runs(candidate, [*tuning_seeds, *seeds])):
                    runs[spec.name] = spec
                    entry = Entry(
                        **labels,
                        seed=spec.seed,
                        tuned=candidate.point,
                        is_for_tuning=spec.seed in tuning_seeds,
                        run=spec.name,
                    )
                    entries.append(entry)
    return entries, runs


class Cell:
    """One combination of labels. It makes the specs of its runs, or says what is wrong with it."""

    def __init__(
        self,
        study: Study,
        labels: dict[str, str],
        source: Source,
        components: Components,
        cache: Cache,
        versions: dict[str, str],
    ) -> None:
        self.study = study
        self.labels = labels
        self.source = source
        self.components = components
        self.cache = cache
        self.versions = versions
        self.experiment = study.experiments[labels["experiment"]]
        self.dataset = study.datasets[labels["dataset"]]
        self.distribution = study.distributions[labels["distribution"]]
        self.sampled = study.sampled(labels["experiment"])

    def runs(self, candidate: Candidate, seeds: list[int]) -> list[RunSpec]:
        with at("strategies", self.labels["strategy"]):
            row = with_chosen_noise(
                candidate.row, self.study, self.labels["experiment"], self.labels["attack"]
            )
        settings, holdout = self._training(row)
        with at("datasets", self.labels["dataset"]):
            inputs = self.dataset.input_settings(self.source.shape, self.source.input_kind)
            of_data = data_components(self.dataset, self.distribution, self.source, self.components)
            model = self._model(candidate.model_arguments)
            augmentations = self._augmentations()
        with at("strategies", self.labels["strategy"]):
            strategy = self.components.resolve(row.reference, row.server_arguments)
            client = self._client(row)
            compression = self._compression(row)
            wrappers = {key: self.components.resolve(*code) for key, code in row.wrappers.items()}
        strategy_client = self.components.resolve(row.client_side, {}) if row.client_side else None
        attack, attackers = (None, None) if row.is_reference else self._attack()
        metrics = self._metrics()
        method = (strategy, client, strategy_client, compression, *wrappers.values())
        named = (model, *method, attack, *metrics, *of_data.values(), *augmentations)
        used = [one for one in named if one]
        with at("strategies", self.labels["strategy"]):
            self.components.require_compatible(used)
        words = self.components.words(used) | self.components.package.words(SIMULATION)
        return [
            RunSpec(
                partition=partition,
                inputs=_settings_in_use(inputs, words),
                training=_settings_in_use(settings, words),
                **of_data,
                augmentations=augmentations,
                model=model,
                facts_for_models=self.source.facts_for_models,
                strategy=strategy,
                preaggregation=wrappers.get("preaggregation"),
                server_optimizer=wrappers.get("server_optimizer"),
                client=client,
                strategy_client=strategy_client,
                compression=compression,
                **self._optional_fields(row),
                attack=attack,
                attackers=attackers,
                metrics=metrics,
                sampled=self.sampled,
                rounds=self.experiment.rounds,
                engine=self.study.engine,
                code=self.components.package.digest(SIMULATION),
                versions=self.versions,
            )
            for partition in self._partitions(holdout, seeds)
        ]

    def _training(self, row: StrategyKind) -> tuple[TrainingSettings, float]:
        """The settings and the holdout share, if the strategy can run with them."""
        label = self.labels["strategy"]
        settings, holdout = self.study.training_of(
            self.labels["experiment"], self.labels["dataset"], label, row
        )
        place = ("strategies", label)
        self._refuse(place, row.objection_to_round(self.sampled, settings))
        if self.study.strategies[label].tune and not holdout:
            self._refuse((*place, "tune"), "tuning picks on the holdout data. Set holdout above 0")
        if isinstance(row, Centralized):  # it takes as many steps as a round's clients together
            settings = replace(settings, steps=settings.steps * self.sampled)
        return settings, holdout

    def _optional_fields(self, row: StrategyKind) -> dict[str, Any]:
        """Fields of the spec. Each is empty at its default, and so stays out of the key."""
        dropout = 0 if row.is_reference else self.experiment.dropout  # it has no link to lose
        poisson_rate = self.study.poisson_rate(self.labels["experiment"])
        place = ("strategies", self.labels["strategy"])
        if row.needs_every_reply and dropout:
            problem = "skips every round in which a client drops out"
            self._refuse(place, f"{row.kind} {problem}. Use dp-adaptive, or remove dropout")
        if row.needs_every_reply and poisson_rate:
            problem = "needs the same number of clients in every round"
            self._refuse(place, f"{row.kind} {problem}. Use dp-adaptive, or remove sampling")
        return {
            "poisson_rate": None if isinstance(row, Centralized) else poisson_rate,
            "finetune": row.finetune.changes if row.finetune else {},
            "weighting": "equal" if row.weighs_equally else None,
            "reference": row.kind if row.is_reference else None,
            "dropout": dropout or None,
            "fewest_replies": row.fewest_replies(self.sampled) if dropout or poisson_rate else None,
            "eval_every": self.experiment.eval_every if self.experiment.eval_every > 1 else None,
        }

    def _model(self, tuned: dict[str, Any]) -> Component:
        model = self.dataset.model_for(self.source.shape, self.source.input_kind)
        if tuned and not model.is_plugin:
            model = with_tuned_arguments(model, tuned)
        with at("model"):
            arguments = model.keys_beyond(Kind) | tuned
            return self.components.resolve(model.reference, arguments, "model", self.source)

    def _augmentations(self) -> list[Component]:
        own = [one for one in self.dataset.augment if one.is_plugin]
        with at("augment"):
            return [self.components.resolve(one.reference, one.keys_beyond(Kind)) for one in own]

    def _client(self, row: StrategyKind) -> Component | None:
        personal = {"personal": row.personal} if row.personal else {}
        if not row.client_code:
            return self.components.resolve(ORDINARY_CLIENT, personal) if personal else None
        client = row.trained_by
        is_regression = self.source.task == REGRESSION
        if is_regression and isinstance(client, ClientKind) and client.needs_classes:
            message = f"{client.kind} needs classes, but '{self.labels['dataset']}' is a regression"
            raise StudyMistakeError((), message)
        reference, arguments = row.client_code
        with at("client"):
            return self.components.resolve(reference, arguments | personal)

    def _compression(self, row: StrategyKind) -> Component | None:
        if not (compression := row.compression):
            return None
        with at("compression"):
            return self.components.resolve(compression.reference, compression.keys_beyond(Kind))

    def _partitions(self, holdout: float, seeds: list[int]) -> list[PartitionSpec]:
        place = ("distributions", self.labels["distribution"])
        row = self.distribution
        clients = self.experiment.clients
        self._refuse(place, row.objection(self.source, clients))
        with at(*place):
            context = (self.source, clients, self.cache)
            distribution = self.components.resolve(
                row.reference, row.sharing_arguments, "distribution", *context
            )
        return [
            PartitionSpec(
                dataset=self.source.key,
                distribution=distribution,
                clients=clients,
                holdout=holdout,
                seed=seed,
                code=self.components.package.digest(PARTITIONS),
                numpy=self.versions["numpy"],
            )
            for seed in seeds
        ]

    def _attack(self) -> tuple[Component | None, int | None]:
        """The attack, and how many clients carry it out."""
        place = ("attacks", self.labels["attack"])
        row = self.study.attacks[self.labels["attack"]]
        if not isinstance(row, Attack):
            return None, None
        clients = self.experiment.clients
        attackers = share_of(clients, row.fraction)
        if not attackers:
            message = f"{row.fraction:g} of {clients} clients is none. Raise fraction or clients"
            self._refuse((*place, "fraction"), message)
        self._refuse(place, row.objection(self.source))
        with at(*place):
            return self.components.resolve(row.reference, row.attack_arguments), attackers

    def _metrics(self) -> list[Component]:
        metrics = []
        for label, row in self.study.metrics.items():
            with at("metrics", label):
                arguments = row.keys_beyond(PluginMetric)
                metrics.append(self.components.resolve(row.reference, arguments))
        return metrics

    def _refuse(self, place: Place, objection: str | None) -> None:
        if objection:
            where = f"experiment '{self.labels['experiment']}' on '{self.labels['dataset']}'"
            raise StudyMistakeError(place, f"in {where}, {objection}")


def _settings_in_use(settings: Any, words: set[str]) -> dict[str, Any]:
    """A dataclass's values, without those at their default that the run's code never names.

    So adding a setting redoes no run, while changing the default of one that is in use does.
    """
    defaults = asdict(type(settings)())
    values = asdict(settings).items()
    return {key: value for key, value in values if key in words or value != defaults[key]}
