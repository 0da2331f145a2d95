"""Recognise the paper's grid in a study, whatever its labels."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass

from fedstudy.study.fields import Kind
from fedstudy.study.schema import Study

# A stand-in, such as a folder of the same images, is recognised by how its label starts.
DATASETS = {"mnist": "MNIST", "fashion-mnist": "FMNIST|FASHION", "cifar10": "CIFAR-?10(?!0)"}
STRATEGIES = (
    "fedavg",
    "fedavgm",
    "fedadam",
    "fedadagrad",
    "fedmedian",
    "fedprox",
    "dp-adaptive-flower",
)
GRID = {
    "datasets": tuple(DATASETS),
    "distributions": ("iid", "dirichlet"),
    "attacks": ("none",),
    "strategies": STRATEGIES,
}
ALPHA = 0.5


@dataclass(frozen=True)
class Roles:
    labels: dict[str, str]  # by kind
    main: str
    scale: str | None  # the same on MNIST with more clients


def find_roles(study: Study) -> Roles | None:
    """The main experiment is the first that has the paper's whole grid."""
    for main, own in study.experiments.items():
        labels = {
            kind: _best_row(study, main, axis, kind)
            for axis, kinds in GRID.items()
            for kind in kinds
        }
        if all(labels.values()):
            scales = (
                label
                for label, other in study.experiments.items()
                if other.clients > own.clients
                and all(
                    labels[kind] in study.axis(label, axis)
                    for axis, kinds in (GRID | {"datasets": ("mnist",)}).items()
                    for kind in kinds
                )
            )
            return Roles(labels, main, next(scales, None))
    return None


def _best_row(study: Study, experiment: str, axis: str, kind: str) -> str:
    """Of several rows of one kind, the first that is most like the paper's."""
    rows: Mapping[str, Kind] = getattr(study, axis)

    def fits(label: str) -> bool:
        stands_in = rows[label].kind in ("folder", "npz") and kind in DATASETS
        return (
            bool(re.match(DATASETS[kind], label.upper())) if stands_in else rows[label].kind == kind
        )

    def departures(label: str) -> float:
        row = rows[label].model_dump(exclude_none=True)
        changes = sum(bool(row.get(key)) for key in ("training", "tune", "client"))
        return changes + abs(math.log(row.get("alpha", ALPHA) / ALPHA))

    return min(filter(fits, study.axis(experiment, axis)), key=departures, default="")
