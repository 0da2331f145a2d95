"""Flower's median, whose aggregation time the paper reports."""

from typing import Any

import numpy as np
from flwr.app import Message
from flwr.serverapp import strategy as flower

from fedstudy.strategies.common import Aggregate, Rule
from fedstudy.strategies.robust import diverged, median_buffer
from fedstudy.strategies.updates import finite_replies


class FedMedian(Rule, flower.FedMedian):
    """FedMedian (Yin et al., 2018): in each coordinate, w <- the median of the finite w_i."""

    def combine(self, server_round: int, replies: list[Message]) -> Aggregate:
        finite = finite_replies(replies)
        return super().combine(server_round, finite) if finite else diverged(replies)

    def merge_buffer(self, stacked: np.ndarray, weights: list[Any]) -> np.ndarray:
        return median_buffer(stacked)
