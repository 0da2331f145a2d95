"""The kinds of distribution: how a training set is shared among clients."""

from typing import Annotated, Any, ClassVar

from pydantic import Field

from fedstudy.core.forms import CLASSES, IMAGES, NEXT_TOKEN, TOKENS
from fedstudy.study.dataset_kinds import Source
from fedstudy.study.fields import Count, Kind, Number, OneOrMore, Open, Positive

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


class LabelSkew(Distribution):
    """A distribution that gives the clients different labels."""

    def objection(self, source: Source, clients: int) -> str | None:
        if source.task == NEXT_TOKEN:
            return "sequences have no label to skew. Use iid, quantity or given"
        return super().objection(source, clients)


class Dirichlet(LabelSkew):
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


class Shards(LabelSkew):
    """Sort by label, cut into equal shards, and deal those out."""

    builder = f"{PACKAGE}.shards:shards"
    least_examples_key = "shards_per_client"
    shards_per_client: Count = Field(default=2, description="How many shards each client gets")


class Labels(Distribution):
    """Each client holds a fixed number of classes, and each class is shared evenly among those."""

    builder = f"{PACKAGE}.labels:labels"
    least_examples_key = "labels_per_client"
    labels_per_client: Count = Field(default=2, description="How many classes each client holds")

    def objection(self, source: Source, clients: int) -> str | None:
        if source.task != CLASSES:
            return f"the task is {source.task}, which has no classes to share out"
        if self.labels_per_client > source.classes:
            return f"the data has only {source.classes} classes. Lower labels_per_client"
        if clients * self.labels_per_client < source.classes:
            return (
                f"{clients} clients with {self.labels_per_client} each would leave out some of the "
                f"{source.classes} classes. Raise clients or labels_per_client"
            )
        return super().objection(source, clients)


class Rotation(Iid):
    """Deal the images out evenly, and turn each client's, for training and for testing."""

    skew = f"{PACKAGE}.rotation:rotate"
    angles: Annotated[OneOrMore[Number], Field(min_length=1)] = Field(
        default=[0.0, 90.0, 180.0, 270.0],
        description="Degrees anticlockwise, which the clients take in turn",
    )

    def objection(self, source: Source, clients: int) -> str | None:
        if source.input_kind != IMAGES:
            return f"only images can be turned, and the dataset holds {source.input_kind}"
        return super().objection(source, clients)


class Noise(Iid):
    """Deal the examples out evenly, and add more Gaussian noise with each further client."""

    skew = f"{PACKAGE}.noise:add_noise"
    sigma: Positive = Field(
        default=0.1,
        description="The last client's standard deviation, for pixels of 0–1 or standardised rows",
    )

    def objection(self, source: Source, clients: int) -> str | None:
        if source.input_kind == TOKENS:
            return "noise cannot be added to tokens"
        return super().objection(source, clients)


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
                "the data names no clients. Name a table's 'client' column, or add client_train to "
                "arrays or clients.csv to a folder"
            )
        if source.owners != clients:
            return f"the data names {source.owners} clients. Remove the key 'clients'"
        return None


DISTRIBUTIONS: dict[str, type[Distribution]] = {
    "iid": Iid,
    "dirichlet": Dirichlet,
    "shards": Shards,
    "labels": Labels,
    "quantity": Quantity,
    "rotation": Rotation,
    "noise": Noise,
    "given": Given,
}
