"""Differential privacy at the server: clip each update to norm C, average, add Gaussian noise."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np
from flwr.app import ArrayRecord, Message
from flwr.serverapp.strategy import (
    DifferentialPrivacyServerSideAdaptiveClipping,
    DifferentialPrivacyServerSideFixedClipping,
    FedAvg,
)

from fedstudy.federation.messages import (
    PARAMETERS,
    flatten,
    from_record,
    parameters_of,
    to_record,
    unflatten,
)
from fedstudy.federation.server import Setting
from fedstudy.strategies.common import ANY_NODES, Aggregate, weigh_equally

TINY = 1e-15  # whose square float32 still holds


class FixedClipping(DifferentialPrivacyServerSideFixedClipping):
    """w <- w + mean_i clip(w_i - w, C) + N(0, (z C / n)^2) (McMahan et al., 2018).

    Weights are equal, or a large client could move the mean by more than the C / n that the
    noise hides. For the same reason an update that is not finite counts as zero.
    """

    def __init__(self, setting: Setting, noise_multiplier: float, clipping_norm: float) -> None:
        super().__init__(FedAvg(**ANY_NODES), noise_multiplier, clipping_norm, setting.sampled)
        self.unclipped = 0

    def aggregate_train(self, server_round: int, replies: Iterable[Message]) -> Aggregate:
        replies = list(replies)
        weigh_equally(replies)
        norms = _clippable(replies, self.current_arrays, drop_nonfinite=True)
        self.unclipped = sum(norm <= self.clipping_norm for norm in norms)
        return super().aggregate_train(server_round, replies)


class AdaptiveClipping(FixedClipping):
    """Then C <- C exp(-rate (b - quantile)), for the noisy share b of updates with norm <= C.

    The count and the update share the noise multiplier z as in Theorem 1 of Andrew et al. (2021):
    the update gets (z^-2 - (2 stddev)^-2)^(-1/2).
    """

    def __init__(
        self,
        setting: Setting,
        noise_multiplier: float,
        initial_clipping_norm: float,
        target_clipped_quantile: float,
        clip_norm_lr: float,
        clipped_count_stddev: float | None,
    ) -> None:
        if clipped_count_stddev is None:
            clipped_count_stddev = setting.sampled / 20 if noise_multiplier else 0.0
        if noise_multiplier:
            noise_multiplier = (noise_multiplier**-2 - (2 * clipped_count_stddev) ** -2) ** -0.5
        super().__init__(setting, noise_multiplier, initial_clipping_norm)
        self.quantile, self.rate = target_clipped_quantile, clip_norm_lr
        self.count_stddev = clipped_count_stddev

    def aggregate_train(self, server_round: int, replies: Iterable[Message]) -> Aggregate:
        aggregate = super().aggregate_train(server_round, replies)
        count = np.random.normal(self.unclipped, self.count_stddev)  # noqa: NPY002 - as Flower's noise
        share = count / self.num_sampled_clients
        self.clipping_norm *= float(np.exp(-self.rate * (share - self.quantile)))
        return aggregate


class FlowerAdaptiveClipping(DifferentialPrivacyServerSideAdaptiveClipping):
    """Flower's rule as shipped, which moves C the wrong way. It has no privacy guarantee."""

    def __init__(self, setting: Setting, **parameters: Any) -> None:
        super().__init__(FedAvg(**ANY_NODES), num_sampled_clients=setting.sampled, **parameters)

    def aggregate_train(self, server_round: int, replies: Iterable[Message]) -> Aggregate:
        replies = list(replies)
        _clippable(replies, self.current_arrays, drop_nonfinite=False)
        return super().aggregate_train(server_round, replies)


def _clippable(
    replies: list[Message], current: ArrayRecord, *, drop_nonfinite: bool
) -> list[float]:
    """The updates' norms. Flower divides by them, so a zero update moves by one rounding step."""
    start = from_record(current)
    origin, norms = flatten(start), []
    for reply in replies:
        norms.append(float(np.linalg.norm(flatten(parameters_of(reply)) - origin)))
        if norms[-1] < TINY or (drop_nonfinite and not math.isfinite(norms[-1])):
            nudged = origin.copy()
            nudged[0] += max(TINY, np.spacing(np.float32(abs(origin[0]))))
            reply.content[PARAMETERS] = to_record(unflatten(nudged, start))
    return norms
