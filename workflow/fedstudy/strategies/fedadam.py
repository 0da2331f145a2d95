"""Adam at the server."""

from flwr.serverapp.strategy import FedAdam

from fedstudy.strategies.common import ANY_NODES


def fedadam(eta: float, tau: float, beta_1: float, beta_2: float) -> FedAdam:
    """FedAdam (Reddi et al., 2021), with the server's rate eta. For the mean update d in round t:

        m <- beta_1 m + (1 - beta_1) d
        v <- beta_2 v + (1 - beta_2) d^2
        w <- w + eta_t m / (sqrt(v) + tau)

    Flower corrects for bias, which the paper does not:
    eta_t = eta sqrt(1 - beta_2^(t+1)) / (1 - beta_1^(t+1)).
    """
    return FedAdam(**ANY_NODES, eta=eta, tau=tau, beta_1=beta_1, beta_2=beta_2)
