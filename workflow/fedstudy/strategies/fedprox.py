"""Averaging, with clients held near the global model."""

from flwr.serverapp.strategy import FedProx

from fedstudy.federation.server import Setting
from fedstudy.strategies.common import ANY_NODES


def fedprox(setting: Setting, proximal_mu: float) -> FedProx:
    """FedAvg that sends mu to `ProximalClient` (Li et al., 2020)."""
    return FedProx(**ANY_NODES, proximal_mu=proximal_mu)
