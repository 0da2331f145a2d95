"""Averaging with momentum at the server."""

from typing import Any

from flwr.serverapp.strategy import FedAvgM

from fedstudy.federation.server import Setting
from fedstudy.strategies.common import ANY_NODES


def fedavgm(setting: Setting, **parameters: Any) -> FedAvgM:
    """m <- momentum * m + d;  w <- w + rate * m, for the mean update d (Hsu et al., 2019)."""
    return FedAvgM(**ANY_NODES, **parameters)
