"""The steps that can come before a rule."""

import math
from typing import Annotated

from pydantic import Field, SerializeAsAny

from fedstudy.study.fields import Count, Kind, Positive, Whole, by_kind

PREAGGREGATED = "fedstudy.strategies.preaggregation:Preaggregated"
Malicious = Annotated[Whole, Field(ge=0, description="f, the attackers to allow for")]


class Step(Kind):
    """It changes the round's updates before the rule sees them."""

    def updates_left(self, updates: int) -> int:
        return updates

    def objection(self, updates: int) -> str | None:
        """Why the step is not defined for this many updates."""
        return None


class NeedsHonestMajority(Step):
    """A step that needs an honest majority."""

    num_malicious_nodes: Malicious = 1

    def objection(self, updates: int) -> str | None:
        if updates <= 2 * self.num_malicious_nodes:
            return (
                f"{self.kind} needs 2f + 1 = {2 * self.num_malicious_nodes + 1} clients a round, "
                f"not {updates}. Lower its num_malicious_nodes (f), or raise clients"
            )
        return None


class NearestNeighbours(NeedsHonestMajority):
    """Each update becomes the mean of the n - f that are nearest it."""


class AdaptiveClipping(NeedsHonestMajority):
    """The largest updates are clipped to the norm of the largest of the rest."""


class Bucketing(Step):
    """The updates are shuffled, and each few are replaced by their mean."""

    size: Count = Field(default=2, le=10_000, description="The updates in a bucket")

    def updates_left(self, updates: int) -> int:
        return math.ceil(updates / self.size)


class FixedClipping(Step):
    """Each update is scaled down to a fixed norm."""

    norm: Positive = Field(default=1.0, description="The norm to clip each update to")


STEPS: dict[str, type[Step]] = {
    "nnm": NearestNeighbours,
    "bucketing": Bucketing,
    "clipping": FixedClipping,
    "arc": AdaptiveClipping,
}
StepRow = Annotated[SerializeAsAny[Step], by_kind(STEPS, plugin=None)]
