"""Averaging with momentum at the server."""

from flwr.serverapp.strategy import FedAvgM

from fedstudy.strategies.common import ANY_NODES


def fedavgm(server_momentum: float, server_learning_rate: float) -> FedAvgM:
    """FedAvgM (Hsu et al., 2019). For the weighted mean update d:

    m <- server_momentum * m + d
    w <- w + server_learning_rate * m
    """
    return FedAvgM(
        **ANY_NODES, server_momentum=server_momentum, server_learning_rate=server_learning_rate
    )
