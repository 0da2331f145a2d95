"""Yogi at the server."""

from flwr.serverapp.strategy import FedYogi

from fedstudy.strategies.common import ANY_NODES


def fedyogi(eta: float, tau: float, beta_1: float, beta_2: float) -> FedYogi:
    """FedYogi (Reddi et al., 2021), with the server's rate eta. For the mean update d:

    m <- beta_1 m + (1 - beta_1) d
    v <- v - (1 - beta_2) d^2 sign(v - d^2)
    w <- w + eta m / (sqrt(v) + tau)
    """
    return FedYogi(**ANY_NODES, eta=eta, tau=tau, beta_1=beta_1, beta_2=beta_2)
