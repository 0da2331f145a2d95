"""A study's values for what the paper leaves open, and where it departs from what is stated."""

from collections.abc import Iterable, Iterator
from typing import Any

from fedstudy.core.settings import TrainingSettings
from fedstudy.render.formats.words import counted, listed
from fedstudy.replication import original
from fedstudy.replication.roles import (
    CIFAR,
    DATASETS,
    DP,
    FASHION,
    FEDADAGRAD,
    FEDADAM,
    FEDAVGM,
    FEDPROX,
    MNIST,
    NON_IID,
    STRATEGIES,
    Roles,
)
from fedstudy.study.datasets import DatasetKind
from fedstudy.study.schema import Study

# The arguments of the strategies, by their names in the article.
ARGUMENTS = {
    "FedAvgM: momentum": (FEDAVGM, "server_momentum"),
    "FedAdam: server rate η": (FEDADAM, "eta"),
    "FedAdam: τ, added to the divisor": (FEDADAM, "tau"),
    "FedAdagrad: server rate η": (FEDADAGRAD, "eta"),
    "FedAdagrad: τ, added to the divisor": (FEDADAGRAD, "tau"),
    "FedProx: μ": (FEDPROX, "proximal_mu"),
    "DP: noise multiplier": (DP, "noise_multiplier"),
    "DP: first clip norm": (DP, "initial_clipping_norm"),
}
# The keys of a row that make it more than the paper's strategy.
ADDITIONS = {
    "tune",
    "client",
    "personal",
    "finetune",
    "compression",
    "preaggregation",
    "server_optimizer",
}


def open_settings(study: Study, roles: Roles) -> dict[str, str]:
    """Each value as text. Where datasets or rows differ in one, it lists all that they have."""
    grey = [study.datasets[roles.labels[role]] for role in (MNIST, FASHION)]
    colour = study.datasets[roles.labels[CIFAR]]
    trainings, holdouts = zip(*_trainings(study, roles), strict=True)
    values = {
        "Model for grey images": [_model(row) for row in grey],
        "Model for colour images": [_model(colour)],
        "Grey images: mean / deviation": [_normalisation(row) for row in grey],
        "Colour images: mean / deviation": [_normalisation(colour)],
        "Augmentation": [_augmentation(row) for row in (*grey, colour)],
        "Client learning rate": [one.lr for one in trainings],
        "Batch size": [one.batch_size for one in trainings],
        "Local epochs": [one.epochs or counted(one.steps, "step") for one in trainings],
        "Share held out by a client": list(holdouts),
    }
    for name, (role, key) in ARGUMENTS.items():
        row = study.strategies[roles.labels[role]]
        # FedAvg may stand for FedProx, whose μ is then zero.
        values[name] = ["tuned" if key in row.tune else getattr(row, key, 0)]
    return {name: _distinct(own) for name, own in values.items()}


def departures(study: Study, roles: Roles) -> Iterator[str]:
    """Such as "the number of rounds is 5 in place of 25"."""
    main = study.experiments[roles.main]
    alpha = getattr(study.distributions[roles.labels[NON_IID]], "alpha", None)
    optimizers = _distinct(one.optimizer for one, _ in _trainings(study, roles))
    pairs: dict[str, tuple[Any, Any]] = {
        "the number of clients": (main.clients, original.CLIENTS),
        "the number of clients a round": (study.sampled(roles.main), main.clients),
        "the number of rounds": (main.rounds, original.ROUNDS),
        "α": (alpha, original.ALPHA),
        "the clients' optimiser": (optimizers, original.OPTIMIZER),
    }
    if roles.scale:
        scale = study.experiments[roles.scale]
        pairs["the number of clients at scale"] = (scale.clients, original.SCALE_CLIENTS)
        pairs["the number of rounds at scale"] = (scale.rounds, original.SCALE_ROUNDS)
    for name, (ours, theirs) in pairs.items():
        if ours != theirs:
            yield f"{name} is {ours} in place of {theirs}"
    for role in STRATEGIES:
        label = roles.labels[role]
        given = study.strategies[label].model_dump(include=ADDITIONS)
        if keys := [f"“{key}”" for key, value in given.items() if value]:
            yield f"{label} sets {listed(keys)}"


def _trainings(study: Study, roles: Roles) -> Iterator[tuple[TrainingSettings, float]]:
    for dataset in DATASETS:
        for strategy in STRATEGIES:
            label = roles.labels[strategy]
            row = study.strategies[label]
            yield study.training_of(roles.main, roles.labels[dataset], label, row)


def _model(row: DatasetKind) -> str:
    return row.model.kind if row.model else "the default"


def _normalisation(row: DatasetKind) -> str:
    return f"{_distinct(row.mean)} / {_distinct(row.std)}"


def _augmentation(row: DatasetKind) -> str:
    return " and ".join(one.kind for one in row.augment) or "none"


def short(value: float) -> str:
    return f"{value:g}".replace("e-0", "e-")


def _distinct(values: Iterable[Any]) -> str:
    texts = [short(value) if isinstance(value, float) else str(value) for value in values]
    return " or ".join(dict.fromkeys(texts))
