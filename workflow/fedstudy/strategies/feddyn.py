"""A penalty for each client that moves, until its minimum is the federation's."""

from collections.abc import Iterable

from flwr.app import ArrayRecord, ConfigRecord, Message
from flwr.serverapp import Grid

from fedstudy.federation.messages import from_record, parameters_of, to_record
from fedstudy.strategies.client_mean import ClientMean
from fedstudy.strategies.common import Aggregate, Rule
from fedstudy.training.client import Client, Weights

ALPHA = "feddyn-alpha"


class DynClient(Client):
    """Keeps d_i, the sum of its updates so far, in `state`. The paper's h_i is -alpha d_i.

    It minimises loss + alpha <d_i, w_i> + (alpha / 2) ||w_i - w||^2.
    """

    def gradient(self, gradients: Weights, weights: Weights) -> None:
        for name, gradient in gradients.items():
            pull = weights[name] - self.start[name] + self.state.get(name, 0)
            gradient.add_(pull, alpha=self.config[ALPHA])

    def update(self, weights: Weights) -> Weights:
        for name, start in self.start.items():
            self.state[name] = weights[name] - start + self.state.get(name, 0)
        return weights


class FedDyn(Rule):
    """FedDyn (Acar et al., 2021), with d_i from `DynClient`:

    w <- (the mean of w_i over the round's clients) + (the mean of d_i over all clients)
    """

    def __init__(self, num_clients: int, alpha: float) -> None:
        super().__init__()
        self.alpha = alpha
        self.drifts = ClientMean(num_clients)

    def configure_train(
        self, server_round: int, arrays: ArrayRecord, config: ConfigRecord, grid: Grid
    ) -> Iterable[Message]:
        config[ALPHA] = self.alpha
        return super().configure_train(server_round, arrays, config, grid)

    def combine(self, server_round: int, replies: list[Message]) -> Aggregate:
        for reply in replies:
            sent = parameters_of(reply)
            self.drifts.add(reply, {name: sent[name] - w for name, w in self.start_arrays.items()})
        record, metrics = super().combine(server_round, replies)
        drift = self.drifts.mean()
        return to_record({n: w + drift[n] for n, w in from_record(record).items()}), metrics
