"""Averaging, with clients held near the global model."""

from flwr.serverapp.strategy import FedProx

from fedstudy.strategies.common import ANY_NODES


def fedprox(proximal_mu: float) -> FedProx:
    """FedProx (Li et al., 2020): FedAvg, whose clients minimise a loss with a further term:

        loss + (proximal_mu / 2) ||w_i - w||^2

    The server only sends mu. Any client that is sent it adds the term, as in training/proximal.py.
    """
    return FedProx(**ANY_NODES, proximal_mu=proximal_mu)
