"""Recognise the paper's grid in a study, whatever its labels. Imports no pandas."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from fedstudy.replication.original import ALPHA, SEEDS
from fedstudy.study.fields import Kind
from fedstudy.study.schema import Study

# A role is named by the `kind` of the row that plays it.
MNIST = "mnist"
FASHION = "fashion-mnist"
CIFAR = "cifar10"
DATASETS = (MNIST, FASHION, CIFAR)

IID = "iid"
NON_IID = "dirichlet"
DISTRIBUTIONS = (IID, NON_IID)

FEDAVG = "fedavg"
FEDAVGM = "fedavgm"
FEDADAM = "fedadam"
FEDADAGRAD = "fedadagrad"
FEDMEDIAN = "fedmedian"
FEDPROX = "fedprox"
DP = "dp-adaptive-flower"
NAMES = {
    FEDAVG: "FedAvg",
    FEDAVGM: "FedAvgM",
    FEDADAM: "FedAdam",
    FEDADAGRAD: "FedAdagrad",
    FEDMEDIAN: "FedMedian",
    FEDPROX: "FedProx",
    DP: "DP",
}
STRATEGIES = tuple(NAMES)

NO_ATTACK = "none"
GRID = {
    "datasets": DATASETS,
    "distributions": DISTRIBUTIONS,
    "attacks": (NO_ATTACK,),
    "strategies": STRATEGIES,
}
# Rows that are not in the paper's tables, but that test two of its remarks.
WITH_SGD = "fedavg with SGD"
WITHOUT_NOISE = "DP without noise"
# Adaptive clipping as it was published, which the article sets beside Flower's.
CORRECTED = "corrected DP"
CORRECTED_WITHOUT_NOISE = "corrected DP without noise"

# A folder or npz file stands in for a dataset if its label starts so.
STAND_INS = {MNIST: "MNIST", FASHION: "FMNIST|FASHION", CIFAR: "CIFAR-?10(?!0)"}
MOST_COMBINATIONS = 1000  # of rows, in one experiment of a specification study

CLAIMS_TABLE = "study.claims"
SPECIFICATIONS_TABLE = "study.specifications"
SPECIFICATIONS_FIGURE = "specifications"


@dataclass(frozen=True)
class Roles:
    """The labels that stand for the paper's experiments and rows."""

    labels: dict[str, str]  # by role
    main: str
    scale: str | None = None  # the same on MNIST, with more clients
    # The experiment and label of those rows outside the paper's tables that the study has.
    controls: dict[str, tuple[str, str]] = field(default_factory=dict)


def find_roles(study: Study) -> Roles | None:
    """The main experiment is the first with the paper's whole grid.

    A specification study has many candidates for each role, and so no one answer.
    """
    if candidate_experiments(study):
        return None
    for main in _without_lists(study):
        if labels := grid_labels(study, main):
            same_size = [main, *(own for own in study.experiments if _same_size(study, own, main))]
            controls = find_controls(study, main, same_size)
            return Roles(labels, main, _scale(study, main, labels), controls)
    return None


def recut_tables(study: Study, roles: Roles) -> dict[str, str]:
    """By experiment, the name of its Table I or II, if those show only some of its seeds."""
    names = {roles.main: "study.table-1", roles.scale: "study.table-2"}
    return {
        label: name
        for label, name in names.items()
        if label and len(study.axis(label, "seeds")) > SEEDS
    }


def candidate_experiments(study: Study) -> list[str]:
    """Of a specification study: several of one size with the whole grid, and alternative rows."""
    whole = [label for label in _without_lists(study) if grid_labels(study, label)]
    candidates = [label for label in whole if _same_size(study, label, whole[0])]
    combinations = [
        math.prod(len(rows_for(study, label, "strategies", role)) for role in STRATEGIES)
        for label in candidates
    ]
    is_crossed = len(candidates) > 1 and 1 < max(combinations) <= MOST_COMBINATIONS
    return candidates if is_crossed else []


def _without_lists(study: Study) -> list[str]:
    """An experiment that lists values lacks the tables and figures that the article cites."""
    return [label for label, experiment in study.experiments.items() if not experiment.listed]


def grid_labels(study: Study, experiment: str) -> dict[str, str] | None:
    """The label for each role, or None if the experiment lacks one."""
    labels = {}
    for axis, roles in GRID.items():
        for role in roles:
            rows = rows_for(study, experiment, axis, role)
            if not rows:
                return None
            labels[role] = rows[0]
    return labels


def rows_for(study: Study, experiment: str, axis: str, role: str) -> list[str]:
    """The labels that could play a role, with the most like the paper's first."""
    rows: Mapping[str, Kind] = getattr(study, axis)

    def fits(label: str) -> bool:
        if role in STAND_INS and rows[label].kind in ("folder", "npz"):
            return bool(re.match(STAND_INS[role], label.upper()))
        return rows[label].kind == role

    def distance(label: str) -> float:
        row = rows[label].model_dump(exclude_none=True)
        changes = sum(bool(row.get(key)) for key in ("training", "tune", "client"))
        return changes + abs(math.log(row.get("alpha", ALPHA) / ALPHA))

    labels = sorted(filter(fits, study.axis(experiment, axis)), key=distance)
    if axis != "strategies":
        return labels
    # A control is no alternative, unless the experiment has nothing else.
    return [label for label in labels if not _control(study, experiment, label)] or labels


def find_controls(study: Study, main: str, experiments: list[str]) -> dict[str, tuple[str, str]]:
    """The first row for each control, among `experiments`. The main rows must differ from it."""
    controls: dict[str, tuple[str, str]] = {}
    for experiment in experiments:
        trains_alike = study.experiments[experiment].training == study.experiments[main].training
        for label in study.axis(experiment, "strategies"):
            control = _control(study, experiment, label)
            if control and (control == WITH_SGD or trains_alike):
                controls.setdefault(control, (experiment, label))
    for role in (FEDAVG, DP):
        if own := _control(study, main, rows_for(study, main, "strategies", role)[0]):
            controls.pop(own, None)
    return controls


def _control(study: Study, experiment: str, label: str) -> str | None:
    row = study.strategies[label]
    layers = (row, study.experiments[experiment], study)
    optimizer = next(filter(None, (layer.training.optimizer for layer in layers)), None)
    if row.kind == FEDAVG and optimizer == "sgd":
        return WITH_SGD
    is_quiet = getattr(row, "noise_multiplier", None) == 0
    if row.kind == DP and is_quiet:
        return WITHOUT_NOISE
    if row.kind == "dp-adaptive":
        return CORRECTED_WITHOUT_NOISE if is_quiet else CORRECTED
    return None


def _same_size(study: Study, first: str, second: str) -> bool:
    one = study.experiments[first]
    other = study.experiments[second]
    return (one.clients, one.rounds) == (other.clients, other.rounds)


def _scale(study: Study, main: str, labels: dict[str, str]) -> str | None:
    needed = GRID | {"datasets": (MNIST,)}
    for label, experiment in study.experiments.items():
        has_rows = all(
            labels[role] in study.axis(label, axis)
            for axis, roles in needed.items()
            for role in roles
        )
        if has_rows and experiment.clients > study.experiments[main].clients:
            return label
    return None
