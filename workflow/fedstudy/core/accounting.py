"""The ε that a noise multiplier buys, and the noise multiplier that an ε needs.

In each round, a sampled client adds a vector of norm at most 1 to a sum, which gets Gaussian noise
with the standard deviation z. Every bound compares a client's whole data with that client adding
nothing, while the number of clients and the sum's denominator stay as they are. To give
"credit" for sampling is to lower ε because a client sits out some rounds (privacy amplification).

dp-accounting and SciPy are slow to import, and most studies need neither, so functions import them.
"""

import math
from dataclasses import dataclass
from functools import cache
from typing import Literal

import numpy as np

from fedstudy.core.errors import UserError

LEAST_NOISE = 0.01
MOST_NOISE = 1e5
NOISE_DIGITS = 4  # so that a run's key does not depend on a processor's rounding
LEAST_NOISE_FOR_CREDIT = 0.1  # below this, ε is in the dozens at best, and the accountants overflow
LEAST_DELTA_FOR_TIGHT_BOUND = 1e-10  # a smaller one drowns in the rounding of Fourier transforms
RENYI_ORDERS = [*range(2, 17), 20, 24, 32, 48, 64, 512]  # orders of 128 and 256 are slow


@dataclass(frozen=True)
class Exposure:
    """How a client comes to take part in a run, and for how long.

    `rate` is its chance of being sampled in a round, or 1 where sampling may get no credit.
    """

    sampling: Literal["fixed", "poisson"]
    rate: float
    rounds: int


@cache
def epsilon(noise_multiplier: float, exposure: Exposure, delta: float) -> float:
    """The lowest of the bounds that hold for this sampler."""
    if noise_multiplier == 0:
        return math.inf
    bound = _without_credit(noise_multiplier, exposure, delta)
    if exposure.rate < 1 and noise_multiplier >= LEAST_NOISE_FOR_CREDIT:
        with_credit = _poisson if exposure.sampling == "poisson" else _fixed_size
        bound = min(bound, with_credit(noise_multiplier, exposure, delta))
    return float(bound)


@cache
def noise_for(target: float, exposure: Exposure, delta: float) -> float:
    """The least noise multiplier of `NOISE_DIGITS` digits whose ε is at most `target`."""
    from scipy.optimize import brentq

    def excess(log_noise: float) -> float:
        return math.log1p(epsilon(math.exp(log_noise), exposure, delta)) - math.log1p(target)

    low, high = math.log(LEAST_NOISE), math.log(MOST_NOISE)
    if excess(low) < 0 or excess(high) > 0:
        raise UserError(
            f"an ε of {target:g} needs a noise multiplier outside {LEAST_NOISE:g} to "
            f"{MOST_NOISE:,.0f}. Choose another; 0.1 to 10 is usual"
        )
    found = math.exp(brentq(excess, low, high, xtol=10**-NOISE_DIGITS / 10))
    decimals = NOISE_DIGITS - 1 - math.floor(math.log10(found))
    noise = round(found, decimals)
    while epsilon(noise, exposure, delta) > target:
        noise = round(noise + 10**-decimals, decimals)
    return noise


def _without_credit(noise: float, exposure: Exposure, delta: float) -> float:
    """As if sampled in every round. T Gaussian releases are exactly one with z / sqrt(T)."""
    from dp_accounting import get_epsilon_gaussian

    with np.errstate(divide="ignore"):  # under much noise, its search takes the logarithm of 0
        return get_epsilon_gaussian(noise / math.sqrt(exposure.rounds), delta)


def _poisson(noise: float, exposure: Exposure, delta: float) -> float:
    """From the distribution of the privacy loss. It is tight, but for a grid that rounds ε up."""
    from dp_accounting import GaussianDpEvent, NeighboringRelation, PoissonSampledDpEvent
    from dp_accounting.pld import PLDAccountant
    from dp_accounting.rdp import RdpAccountant

    one_round = PoissonSampledDpEvent(exposure.rate, GaussianDpEvent(noise))
    if delta < LEAST_DELTA_FOR_TIGHT_BOUND:
        return RdpAccountant(RENYI_ORDERS).compose(one_round, exposure.rounds).get_epsilon(delta)
    # The library's grid is the same for any noise: too coarse for much, and gigabytes for little.
    typical_loss = min(exposure.rate * math.sqrt(math.expm1(noise**-2)), 1 / noise)
    largest_loss = noise**-2 / 2 + 10 / noise
    grid_step = max(typical_loss / 20, largest_loss / 20_000)
    accountant = PLDAccountant(NeighboringRelation.ADD_OR_REMOVE_ONE, grid_step)
    return accountant.compose(one_round, exposure.rounds).get_epsilon(delta)


def _fixed_size(noise: float, exposure: Exposure, delta: float) -> float:
    """The Rényi bound for sampling without replacement (Wang, Balle and Kasiviswanathan, 2019).

    A client that is sampled takes another's place. That can move the sum by 2, so z counts half.
    """
    from dp_accounting import GaussianDpEvent, NeighboringRelation, SampledWithoutReplacementDpEvent
    from dp_accounting.rdp import RdpAccountant

    accountant = RdpAccountant(RENYI_ORDERS, NeighboringRelation.REPLACE_ONE)
    sampled, clients = exposure.rate.as_integer_ratio()  # the bound depends only on their ratio
    one_round = SampledWithoutReplacementDpEvent(clients, sampled, GaussianDpEvent(noise / 2))
    return accountant.compose(one_round, exposure.rounds).get_epsilon(delta)
