"""The kinds of distribution: how a training set is shared among clients."""

from typing import Any, ClassVar

from pydantic import Field

from fedstudy.study.dataset_kinds import Source
from fedstudy.study.fields import Count, Kind, Open, Positive

PACKAGE = "fedstudy.data.distributions"


class Distribution(Kind):
    """A way to share a training set among clients."""

    least_examples_key: ClassVar[str | None] = None  # the key that gives a client's least size
    skew: ClassVar[str | None] = None  # module:name of what then changes each client's inputs

    @property
    def sharing_arguments(self) -> dict[str, Any]:
        """With feature skew, the row's keys are the skew's."""
        return {} if self.skew else self.keys_beyond(Kind)

    def objection(self, source: Source, clients: int) -> str | None:
        """Why the data cannot be shared in this way, and what to change."""
        key = self.least_examples_key
        each = getattr(self, key) if key else 1
        if clients * each <= source.examples:
            return None
        return (
            f"{source.examples} examples cannot give {clients} clients at least {each} each. "
            f"Lower clients to {source.examples // each}" + (f", or lower {key}" if key else "")
        )


class PluginDistribution(Distribution, Open):
    """A function of (dataset, clients, rng) that returns the client of each training example."""


class Iid(Distribution):
    """Shuffle the examples, and deal them out evenly."""

    builder = f"{PACKAGE}.iid:iid"


class Dirichlet(Distribution):
    """Cut each class at shares that are drawn from a Dirichlet distribution."""

    builder = f"{PACKAGE}.dirichlet:dirichlet"
    least_examples_key = "min_size"
    alpha: Positive = Field(default=0.5, description="The concentration. Lower is more skewed")
    min_size: Count = Field(
        default=10, description="Draw again, up to 1,000 times, while a client has fewer examples"
    )
    self_balancing: bool = Field(
        default=False, description="Whether a client that holds its even share gets no more"
    )


class Shards(Distribution):
    """Sort by label, cut into equal shards, and deal those out."""

    builder = f"{PACKAGE}.shards:shards"
    least_examples_key = "shards_per_client"
    shards_per_client: Count = Field(default=2, description="How many shards each client gets")


class Quantity(Distribution):
    """Clients of unequal size, with the classes evenly mixed."""

    builder = f"{PACKAGE}.quantity:quantity"
    least_examples_key = "min_size"
    alpha: Positive = Field(default=0.5, description="The concentration. Lower is more unequal")
    min_size: Count = Field(default=10, description="Examples that every client gets first")


class Given(Distribution):
    """The data's own clients."""

    builder = f"{PACKAGE}.given:given"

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
    "iid": Iid,
    "dirichlet": Dirichlet,
    "shards": Shards,
    "quantity": Quantity,
    "given": Given,
}
