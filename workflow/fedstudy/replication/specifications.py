"""Judge the paper's accuracy claims under every combination of candidate settings, and choose one.

docs/specifications.md gives the rule.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from typing import Any

import pandas as pd

from fedstudy.replication.claims import ACCURACY
from fedstudy.replication.evidence import PaperRuns, RunIndex
from fedstudy.replication.roles import (
    FEDADAGRAD,
    FEDADAM,
    FEDAVG,
    FEDAVGM,
    FEDPROX,
    MNIST,
    STRATEGIES,
    Roles,
    candidate_experiments,
    grid_labels,
    rows_for,
)  # fmt: skip
from fedstudy.replication.verdicts import SHOWN
from fedstudy.study.schema import Study

NO_PROXIMAL_TERM = "FedProx 0"  # which is FedAvg, so FedAvg's runs stand for it

# What each source of client settings does. None is a value that no candidate has.
CLIENT_SOURCES: dict[str, dict[str, Any]] = {
    "the authors' code": {"model": "mnist-cnn", "lr": 0.001, "batch_size": 64, "augment": True},
    "fl-dp-sa": {"model": None, "lr": 0.001, "batch_size": 32, "epochs": 1, "augment": False},
    "template": {"model": None, "lr": 0.01, "batch_size": 32, "epochs": 1, "augment": False},
    "step by step": {"model": "lenet", "lr": None, "batch_size": 32, "epochs": 1, "augment": False},
}
# The values that Flower, or its baseline of the strategy, uses unless told otherwise.
SERVER_DEFAULTS: dict[str, dict[str, list[float]]] = {
    FEDAVGM: {"server_momentum": [0.9]},
    FEDADAM: {"eta": [0.1], "tau": [1e-9, 1e-3]},
    FEDADAGRAD: {"eta": [0.1], "tau": [1e-9, 1e-3]},
    FEDPROX: {"proximal_mu": [0, 1]},
}
COLUMNS = [
    "specification", "claim", "pattern", "cells_shown", "cells", "verdict", "effect", "ci_low",
    "ci_high", "claims_shown", "departures", "chosen",
]  # fmt: skip


@dataclass(frozen=True)
class Specification:
    """One experiment's client settings, with one row for each of the paper's strategies."""

    roles: Roles
    choices: dict[str, str]  # the row for each strategy that has alternatives, by role
    departures: int

    @property
    def name(self) -> str:
        return f"{self.roles.main}: {', '.join(self.choices.values())}"


def specifications(study: Study) -> list[Specification]:
    """In the order of the study's experiments and rows."""
    alternatives = {label: _alternatives(study, label) for label in candidate_experiments(study)}
    varied = [
        role for role in STRATEGIES if any(len(own[role]) > 1 for own in alternatives.values())
    ]
    return [
        specification
        for experiment, rows in alternatives.items()
        for specification in _combinations(study, experiment, rows, varied)
    ]


def _alternatives(study: Study, experiment: str) -> dict[str, list[str]]:
    rows = {role: rows_for(study, experiment, "strategies", role) for role in STRATEGIES}
    if all(study.strategies[label].arguments["proximal_mu"] for label in rows[FEDPROX]):
        rows[FEDPROX].insert(0, rows[FEDAVG][0])
    return rows


def _combinations(
    study: Study, experiment: str, rows: dict[str, list[str]], varied: list[str]
) -> Iterator[Specification]:
    grid = grid_labels(study, experiment)
    assert grid is not None
    of_clients = _client_departures(study, experiment, grid[MNIST])
    for chosen in product(*rows.values()):
        labels = dict(zip(rows, chosen, strict=True))
        choices = {role: labels[role] for role in varied}
        if study.strategies[labels[FEDPROX]].kind == FEDAVG:
            choices[FEDPROX] = NO_PROXIMAL_TERM
        of_server = sum(_server_departures(study, label) for label in chosen)
        yield Specification(Roles(grid | labels, experiment), choices, of_clients + of_server)


def _client_departures(study: Study, experiment: str, grey_dataset: str) -> int:
    """The settings that differ from the nearest source."""
    dataset = study.datasets[grey_dataset]
    used: dict[str, Any] = {"epochs": 1}  # unless the study says otherwise
    for layer in (study, dataset, study.experiments[experiment]):
        used |= layer.training.model_dump(exclude_none=True)
    used |= {"model": dataset.model and dataset.model.kind, "augment": bool(dataset.augment)}
    return min(
        sum(value is None or used.get(key) != value for key, value in source.items())
        for source in CLIENT_SOURCES.values()
    )


def _server_departures(study: Study, label: str) -> int:
    row = study.strategies[label]
    defaults = SERVER_DEFAULTS.get(row.kind, {})
    return sum(row.arguments[key] not in values for key, values in defaults.items())


def judge_specifications(runs: pd.DataFrame, study: Study) -> pd.DataFrame:
    """specifications.csv. `runs` is what `per_run` gives."""
    index = RunIndex(runs)
    rows = [
        {"specification": one.name, "claim": claim.name, "departures": one.departures}
        | claim.judge(PaperRuns(index, one.roles))
        for one in specifications(study)
        for claim in ACCURACY
    ]
    frame = pd.DataFrame(rows).round(2)
    is_shown = frame["pattern"] == SHOWN
    frame["claims_shown"] = is_shown.groupby(frame["specification"]).transform("sum")
    frame["chosen"] = frame["specification"] == best_first(frame)["specification"].iloc[0]
    return frame[COLUMNS]


def best_first(judged: pd.DataFrame) -> pd.DataFrame:
    """A row per specification: most claims shown, then fewest departures, then study order."""
    one_each = judged.drop_duplicates("specification")
    return one_each.sort_values(["claims_shown", "departures"], ascending=[False, True])
