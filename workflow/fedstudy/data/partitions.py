"""Share a training set among clients. Each distribution returns the client of every example."""

import numpy as np

from fedstudy.core.errors import UserError
from fedstudy.core.loading import load_part
from fedstudy.core.randomness import stream
from fedstudy.core.specs import PartitionSpec
from fedstudy.data.store import Dataset, Partition

DRAWS = 1000
Generator = np.random.Generator


def make_partition(spec: PartitionSpec, dataset: Dataset) -> Partition:
    distribute = load_part(spec.distribution)
    rng = stream(spec.seed, "partition")
    client = distribute(dataset, spec.clients, rng, **spec.distribution.arguments)
    held_out = np.zeros(len(client), bool)
    for number in range(spec.clients):
        own = stream(spec.seed, "holdout", client=number).permutation(
            np.flatnonzero(client == number)
        )
        held_out[own[: min(round(spec.holdout * len(own)), len(own) - 1)]] = True
    counts = np.zeros((spec.clients, len(dataset.classes)), np.int64)
    np.add.at(counts, (client, dataset.train_labels), 1)
    return Partition(client, held_out, counts, np.array(dataset.classes))


def iid(dataset: Dataset, clients: int, rng: Generator) -> np.ndarray:
    return rng.permutation(len(dataset.train_labels)) % clients


def dirichlet(
    dataset: Dataset,
    clients: int,
    rng: Generator,
    alpha: float,
    min_size: int,
    self_balancing: bool,
) -> np.ndarray:
    """Cut each class at shares drawn from Dir(alpha); redraw while a client has too few."""
    labels = dataset.train_labels
    members = [np.flatnonzero(labels == label) for label in np.unique(labels)]
    for _ in range(DRAWS):
        sizes = np.zeros((len(members), clients), np.int64)
        for row, examples in zip(sizes, members, strict=True):
            has_room = sizes.sum(axis=0) < (len(labels) / clients if self_balancing else np.inf)
            row[has_room] = _cut(len(examples), rng.dirichlet(np.full(has_room.sum(), alpha)))
        if sizes.sum(axis=0).min() >= min_size:
            client = np.empty(len(labels), np.int64)
            for row, examples in zip(sizes, members, strict=True):
                client[examples] = _deal(row, rng)
            return client
    raise UserError(
        f"in {DRAWS} Dirichlet draws with alpha {alpha:g}, one of the {clients} clients always had "
        f"fewer than {min_size} examples. Raise alpha, or lower clients or min_size."
    )


def shards(dataset: Dataset, clients: int, rng: Generator, shards_per_client: int) -> np.ndarray:
    """Sort by label, cut into equal shards and deal them out (McMahan et al., 2017)."""
    labels = dataset.train_labels
    by_label = np.lexsort((rng.random(len(labels)), labels))
    owner = rng.permutation(clients * shards_per_client) % clients
    client = np.empty(len(labels), np.int64)
    client[by_label] = owner[np.arange(len(labels)) * len(owner) // len(labels)]
    return client


def quantity(
    dataset: Dataset, clients: int, rng: Generator, alpha: float, min_size: int
) -> np.ndarray:
    """Classes mixed evenly; each client gets `min_size` and a Dir(alpha) share of the rest."""
    spare = len(dataset.train_labels) - clients * min_size
    return _deal(min_size + _cut(spare, rng.dirichlet(np.full(clients, alpha))), rng)


def given(dataset: Dataset, clients: int, rng: Generator) -> np.ndarray:
    return np.array(dataset.owners)


def _cut(total: int, shares: np.ndarray) -> np.ndarray:
    ends = (np.cumsum(shares[:-1]) * total).astype(np.int64)
    return np.diff(ends, prepend=0, append=total)


def _deal(sizes: np.ndarray, rng: Generator) -> np.ndarray:
    return rng.permutation(np.repeat(np.arange(len(sizes)), sizes))
