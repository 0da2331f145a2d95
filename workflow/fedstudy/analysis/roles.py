"""Recognise the paper's grid in a study, whatever its labels."""

from collections.abc import Mapping
from dataclasses import dataclass

from fedstudy.study.fields import Kind
from fedstudy.study.schema import Study

# A stand-in, such as a folder of the same images, is recognised by how its label starts.
DATASETS = {
    "mnist": ("MNIST",),
    "fashion-mnist": ("FMNIST", "FASHION"),
    "cifar10": ("CIFAR-10", "CIFAR10"),
}
STRATEGIES = (
    "fedavg",
    "fedavgm",
    "fedadam",
    "fedadagrad",
    "fedmedian",
    "fedprox",
    "dp-adaptive-flower",
)


@dataclass(frozen=True)
class Roles:
    labels: dict[str, str]  # by kind: the first row of each
    main: str
    scale: str | None  # the same on MNIST with more clients


def find_roles(study: Study) -> Roles | None:
    main, *others = study.experiments

    def first(axis: str, kind: str) -> str | None:
        rows: Mapping[str, Kind] = getattr(study, axis)
        for label in study.axis(main, axis):
            named = label.upper().startswith(DATASETS.get(kind, ())) and "100" not in label
            if rows[label].kind == kind or (named and rows[label].kind in ("folder", "npz")):
                return label
        return None

    wanted = {
        "datasets": DATASETS,
        "distributions": ("iid", "dirichlet"),
        "attacks": ("none",),
        "strategies": STRATEGIES,
    }
    labels = {
        kind: label
        for axis, kinds in wanted.items()
        for kind in kinds
        if (label := first(axis, kind))
    }
    if len(labels) < sum(map(len, wanted.values())):
        return None
    needed = wanted | {"datasets": ("mnist",)}
    scales = [
        other
        for other in others
        if study.experiments[other].clients > study.experiments[main].clients
        and all(
            labels[kind] in study.axis(other, axis)
            for axis, kinds in needed.items()
            for kind in kinds
        )
    ]
    return Roles(labels, main, scales[0] if scales else None)
