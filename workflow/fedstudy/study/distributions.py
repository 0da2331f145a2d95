"""The kinds of distribution: how a training set is shared among clients."""

from fedstudy.study.dataset_kinds import Source
from fedstudy.study.fields import Count, Kind, Positive


class Distribution(Kind):
    builder = "fedstudy.data.partitions:iid"

    def objection(self, source: Source, clients: int) -> str | None:
        """Why the data cannot be shared so, and what to change."""
        key = next((key for key in ("min_size", "shards_per_client") if hasattr(self, key)), None)
        each = getattr(self, key) if key else 1
        if clients * each <= source.examples:
            return None
        return (
            f"{source.examples} examples cannot give {clients} clients at least {each} each. "
            f"Lower clients to {source.examples // each}" + (f", or lower {key}" if key else "")
        )


class Dirichlet(Distribution):
    builder = "fedstudy.data.partitions:dirichlet"
    alpha: Positive = 0.5
    min_size: Count = 10
    self_balancing: bool = False


class Shards(Distribution):
    builder = "fedstudy.data.partitions:shards"
    shards_per_client: Count = 2


class Quantity(Distribution):
    builder = "fedstudy.data.partitions:quantity"
    alpha: Positive = 0.5
    min_size: Count = 10


class Given(Distribution):
    builder = "fedstudy.data.partitions:given"

    def objection(self, source: Source, clients: int) -> str | None:
        if source.owners is None:
            return (
                "the data names no clients. Add client_train to an npz file, or clients.csv to a "
                "folder"
            )
        if source.owners != clients:
            return f"the data names {source.owners} clients. Set 'clients: {source.owners}'"
        return None


DISTRIBUTIONS: dict[str, type[Distribution]] = {
    "iid": Distribution,
    "dirichlet": Dirichlet,
    "shards": Shards,
    "quantity": Quantity,
    "given": Given,
}
