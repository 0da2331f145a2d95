"""Plain averaging."""

from flwr.serverapp.strategy import FedAvg

from fedstudy.strategies.common import ANY_NODES


def fedavg() -> FedAvg:
    """FedAvg (McMahan et al., 2017): the clients' models, weighted by their numbers of examples.

    w <- sum_i (n_i / n) w_i
    """
    return FedAvg(**ANY_NODES)
