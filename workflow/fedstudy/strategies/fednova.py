"""Updates normalised by how far each client's SGD could go."""

import numpy as np
from flwr.app import Message

from fedstudy.federation.messages import WEIGHT, metrics_of, parameters_of, set_parameters
from fedstudy.strategies.common import Aggregate, Rule
from fedstudy.training.client import Client, Weights

EFFECTIVE_STEPS = "effective-steps"


class NovaClient(Client):
    """Reports a_i: the summed weight of its gradients after K steps with momentum rho."""

    def update(self, weights: Weights) -> Weights:
        rho = self.training.momentum
        still_in_momentum = rho * (1 - rho**self.steps) / (1 - rho)
        self.metrics[EFFECTIVE_STEPS] = (self.steps - still_in_momentum) / (1 - rho)
        return weights


class FedNova(Rule):
    """FedNova (Wang et al., 2020). With p_i = n_i / n, and a_i from `NovaClient`:

    w <- w + (sum_i p_i a_i) sum_i p_i (w_i - w) / a_i
    """

    def combine(self, server_round: int, replies: list[Message]) -> Aggregate:
        steps = np.array([metrics_of(reply)[EFFECTIVE_STEPS] for reply in replies])
        sizes = np.array([metrics_of(reply)[WEIGHT] for reply in replies])
        factors = np.average(steps, weights=sizes) / steps
        for reply, factor in zip(replies, factors.tolist(), strict=True):
            sent = parameters_of(reply)
            scaled = {name: w + factor * (sent[name] - w) for name, w in self.start_arrays.items()}
            set_parameters(reply, scaled)
        return super().combine(server_round, replies)
