"""Adaptive optimisers at the server, on the mean update d (Reddi et al., 2021)."""

from typing import Any

from flwr.serverapp.strategy import FedAdagrad, FedAdam, FedYogi

from fedstudy.federation.server import Setting
from fedstudy.strategies.common import ANY_NODES


def fedadam(setting: Setting, **parameters: Any) -> FedAdam:
    """m <- b1 m + (1 - b1) d;  v <- b2 v + (1 - b2) d^2;  w <- w + eta_t m / (sqrt(v) + tau).

    Flower corrects for bias, which the paper does not:
    eta_t = eta sqrt(1 - b2^(t+1)) / (1 - b1^(t+1)).
    """
    return FedAdam(**ANY_NODES, **parameters)


def fedadagrad(setting: Setting, **parameters: Any) -> FedAdagrad:
    """v <- v + d^2;  w <- w + eta d / (sqrt(v) + tau)."""
    return FedAdagrad(**ANY_NODES, **parameters)


def fedyogi(setting: Setting, **parameters: Any) -> FedYogi:
    """As FedAdam without bias correction, and v <- v - (1 - b2) d^2 sign(v - d^2)."""
    return FedYogi(**ANY_NODES, **parameters)
