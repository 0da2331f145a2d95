"""Plain averaging."""

from flwr.serverapp.strategy import FedAvg

from fedstudy.federation.server import Setting
from fedstudy.strategies.common import ANY_NODES


def fedavg(setting: Setting) -> FedAvg:
    """w <- sum_i (n_i / n) w_i (McMahan et al., 2017)."""
    return FedAvg(**ANY_NODES)
