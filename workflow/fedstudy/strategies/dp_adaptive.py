"""Differential privacy at the server, with a clip norm that follows the updates."""

from collections.abc import Iterable

import numpy as np
from flwr.app import Message

from fedstudy.strategies.common import Aggregate
from fedstudy.strategies.dp_fixed import FixedClipping


class AdaptiveClipping(FixedClipping):
    """Adaptive clipping (Andrew et al., 2021). It aggregates as `FixedClipping` does, and then:

        b = 1/2 + (sum_i (b_i - 1/2) + N(0, clipped_count_stddev^2)) / n
        C <- C exp(-clip_norm_lr (b - target_clipped_quantile))

    A sampled client's vote b_i is 1 if its update's norm is at most C, and else 0. One that drops
    out votes `target_clipped_quantile`, and so moves C neither way.

    One client moves the sum of votes by at most 1/2. The count and the update then share the noise
    multiplier z as in the paper's Theorem 1, so the update gets
    (z^-2 - (2 clipped_count_stddev)^-2)^(-1/2).
    """

    def __init__(
        self,
        num_sampled_clients: int,
        expected_clients: float,
        noise_multiplier: float,
        initial_clipping_norm: float,
        target_clipped_quantile: float,
        clip_norm_lr: float,
        clipped_count_stddev: float | None,
    ) -> None:
        if clipped_count_stddev is None:
            clipped_count_stddev = num_sampled_clients / 20 if noise_multiplier else 0.0
        if noise_multiplier:
            noise_multiplier = (noise_multiplier**-2 - (2 * clipped_count_stddev) ** -2) ** -0.5
        super().__init__(expected_clients, noise_multiplier, initial_clipping_norm)
        self.quantile = target_clipped_quantile
        self.rate = clip_norm_lr
        self.count_stddev = clipped_count_stddev

    def aggregate_train(self, server_round: int, replies: Iterable[Message]) -> Aggregate:
        replies = list(replies)
        aggregate = super().aggregate_train(server_round, replies)
        # The formula for b counts 1/2 for each of the n places that sampling has left empty.
        empty_places = self.expected_clients - len(replies)  # negative if more were sampled
        votes = self.unclipped + self.quantile * self.missing + empty_places / 2
        # From the global generator, like the noise that Flower adds to the update.
        count = np.random.normal(votes, self.count_stddev)  # noqa: NPY002
        share = count / self.expected_clients
        self.clipping_norm *= float(np.exp(-self.rate * (share - self.quantile)))
        return aggregate
