"""FedNova: updates normalised by how far local SGD could go (Wang et al., 2020)."""

from collections.abc import Iterable

import numpy as np
from flwr.app import Message

from fedstudy.federation.messages import PARAMETERS, WEIGHT, metrics_of, parameters_of, to_record
from fedstudy.federation.server import Setting
from fedstudy.strategies.common import ANY_NODES, Aggregate, FromStart
from fedstudy.training.client import Client, Weights

REACH = "effective-steps"


class NovaClient(Client):
    """Reports a_i: the total weight of its gradients after K steps with momentum rho."""

    stackable = True

    def update(self, weights: Weights) -> Weights:
        rho, steps = self.training.momentum, self.steps
        self.metrics[REACH] = (steps - rho * (1 - rho**steps) / (1 - rho)) / (1 - rho)
        return weights


class FedNova(FromStart):
    """w <- w + (sum_i p_i a_i) sum_i p_i (w_i - w) / a_i, where p_i = n_i / n."""

    def __init__(self, setting: Setting) -> None:
        super().__init__(**ANY_NODES)

    def aggregate_train(self, server_round: int, replies: Iterable[Message]) -> Aggregate:
        replies = list(replies)
        reach, sizes = (np.array([metrics_of(r)[key] for r in replies]) for key in (REACH, WEIGHT))
        factors = np.average(reach, weights=sizes) / reach
        for reply, factor in zip(replies, factors.tolist(), strict=True):
            sent = parameters_of(reply)
            scaled = {n: a + factor * (sent[n] - a) for n, a in self.start_arrays.items()}
            reply.content[PARAMETERS] = to_record(scaled)
        return super().aggregate_train(server_round, replies)
