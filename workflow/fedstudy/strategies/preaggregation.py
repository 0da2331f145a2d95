"""Steps that tame the updates before a rule sees them.

Each step gives a matrix whose rows say how much of each old update a new one has.
"""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from flwr.app import ArrayRecord, ConfigRecord, Message
from flwr.serverapp import Grid
from flwr.serverapp.strategy import FedAvg, Strategy
from scipy import sparse

from fedstudy.core.errors import UserError
from fedstudy.federation.messages import (
    as_reply,
    free_parameters,
    from_record,
    successful,
    to_record,
)
from fedstudy.federation.wrappers import find_attribute, is_private
from fedstudy.strategies.common import Aggregate
from fedstudy.strategies.robust import Robust, diverged, median_buffer
from fedstudy.strategies.updates import Matrix, Updates, clipping_factors
from fedstudy.strategies.wrapper import Wrapper


def nearest_neighbours(updates: Updates, num_malicious_nodes: int) -> Matrix:
    """NNM (Allouah et al., 2023): u_i <- the mean of the n - f updates nearest u_i, with itself."""
    count = len(updates) - updates.attackers_left(num_malicious_nodes)
    nearest = np.argsort(updates.squared_distances(), axis=1, kind="stable")[:, :count]
    mixing = np.zeros((len(updates), len(updates)))
    np.put_along_axis(mixing, nearest, 1 / count, axis=1)
    return mixing


def buckets(updates: Updates, size: int) -> Matrix:
    """Bucketing (Karimireddy et al., 2022): the means of random groups. The last may be smaller."""
    # From the global generator, which the server seeds for each round.
    bucket = np.random.permutation(len(updates)) // size  # noqa: NPY002
    shares = 1 / np.bincount(bucket)[bucket]
    return sparse.csr_array((shares, (bucket, np.arange(len(updates)))))


def clipping(updates: Updates, norm: float) -> Matrix:
    """u_i <- u_i min(1, norm / ||u_i||)"""
    return sparse.diags_array(clipping_factors(updates.norms(), norm), format="csr")


def adaptive_clipping(updates: Updates, num_malicious_nodes: int) -> Matrix:
    """ARC (Allouah et al., 2025): clip the floor(2f (n - f) / n) largest to the next one's norm."""
    clients = len(updates)
    malicious = updates.attackers_left(num_malicious_nodes)
    clipped = 2 * malicious * (clients - malicious) // clients
    norms = updates.norms()
    radius = np.sort(norms)[-clipped - 1]
    return sparse.diags_array(clipping_factors(norms, radius), format="csr")


STEPS: dict[str, Callable[..., Matrix]] = {
    "nnm": nearest_neighbours,
    "bucketing": buckets,
    "clipping": clipping,
    "arc": adaptive_clipping,
}


class Preaggregated(Wrapper):
    """Applies `steps` in order, and gives `strategy` the results, which all count equally.

    Each step is a `kind` of STEPS with its arguments. Replies that are not finite are set aside.
    """

    def __init__(self, strategy: Strategy, steps: list[dict[str, Any]]) -> None:
        if is_private(strategy):
            raise UserError(
                "preaggregation lets one client move several updates, which voids the strategy's "
                "privacy. Remove it"
            )
        super().__init__(strategy)
        self.steps = steps

    def configure_train(
        self, server_round: int, arrays: ArrayRecord, config: ConfigRecord, grid: Grid
    ) -> Iterable[Message]:
        self.start_arrays = from_record(arrays)
        return self.strategy.configure_train(server_round, arrays, config, grid)

    def aggregate_train(self, server_round: int, replies: Iterable[Message]) -> Aggregate:
        answers = successful(list(replies))
        if not answers:
            return None, None
        updates = Updates(answers, self.start_arrays)
        if not len(updates):
            return diverged(answers)
        for step in self.steps:
            arguments = dict(step)
            mixing_for = STEPS[arguments.pop("kind")]
            updates = updates.mixed(mixing_for(updates, **arguments))
        # Robust rules and the plain mean save the time and memory of building each mixed model.
        if isinstance(self.strategy, Robust):
            return self.strategy.step(updates)
        if type(self.strategy) is FedAvg:
            mean = updates.mean_of(range(len(updates)))
            return to_record(updates.model_after(mean)), None
        mixed = [as_reply(model) for model in updates.models()]
        record, metrics = self.strategy.aggregate_train(server_round, mixed)
        # A copy, since the strategy may return a reply's own record, which is emptied next.
        model = None if record is None else ArrayRecord(dict(record))
        for reply in mixed:
            free_parameters(reply)
        return model, metrics

    def merge_buffer(self, stacked: np.ndarray, weights: list[Any]) -> np.ndarray:
        own = find_attribute(self.strategy, "merge_buffer")
        return own(stacked, [1] * len(weights)) if own else median_buffer(stacked)
