"""Adam at the server."""

import math
from collections.abc import Iterable
from typing import cast

from flwr.app import Message
from flwr.serverapp.strategy import FedAdam

from fedstudy.strategies.common import ANY_NODES, Aggregate


class UncorrectedFedAdam(FedAdam):
    """Flower uses the round's number only for its bias correction, which is 1 at infinity."""

    def aggregate_train(self, server_round: int, replies: Iterable[Message]) -> Aggregate:
        return super().aggregate_train(cast(int, math.inf), replies)


def fedadam(eta: float, tau: float, beta_1: float, beta_2: float, bias_correction: bool) -> FedAdam:
    """FedAdam (Reddi et al., 2021), with the server's rate eta. For the mean update d in round t:

        m <- beta_1 m + (1 - beta_1) d
        v <- beta_2 v + (1 - beta_2) d^2
        w <- w + eta_t m / (sqrt(v) + tau)

    In the paper, eta_t = eta. With `bias_correction`, as in Flower,
    eta_t = eta sqrt(1 - beta_2^(t+1)) / (1 - beta_1^(t+1)).
    """
    rule = FedAdam if bias_correction else UncorrectedFedAdam
    return rule(**ANY_NODES, eta=eta, tau=tau, beta_1=beta_1, beta_2=beta_2)
