"""The server's mean of something that every client keeps, such as a control variate."""

from flwr.app import Message

from fedstudy.federation.messages import WEIGHT, Arrays, metrics_of


class ClientMean:
    """The weighted mean over all clients of arrays that start at zero, kept up from their changes.

    A client's weight is known once it has replied. Until then it counts as the others' average.
    """

    def __init__(self, num_clients: int) -> None:
        self.num_clients = num_clients
        self.weights: dict[int, float] = {}  # by node
        self.total: Arrays = {}

    def add(self, reply: Message, change: Arrays) -> None:
        """Note that the arrays of the client who sent `reply` have changed by this much."""
        weight = float(metrics_of(reply)[WEIGHT])  # type: ignore[arg-type]
        self.weights[reply.metadata.src_node_id] = weight
        for name, array in change.items():
            self.total[name] = self.total.get(name, 0) + weight * array

    def mean(self) -> Arrays:
        """Empty until some client has replied."""
        if not self.weights:
            return {}
        all_weights = self.num_clients * sum(self.weights.values()) / len(self.weights)
        return {name: total / all_weights for name, total in self.total.items()}
