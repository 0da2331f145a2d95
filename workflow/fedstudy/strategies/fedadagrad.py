"""Adagrad at the server."""

from flwr.serverapp.strategy import FedAdagrad

from fedstudy.strategies.common import ANY_NODES


def fedadagrad(eta: float, tau: float) -> FedAdagrad:
    """FedAdagrad (Reddi et al., 2021), with the server's rate eta. For the mean update d:

    v <- v + d^2
    w <- w + eta d / (sqrt(v) + tau)
    """
    return FedAdagrad(**ANY_NODES, eta=eta, tau=tau)
