"""Our ε against a closed form, Opacus's accountants and exact worst cases."""

import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from opacus.accountants import PRVAccountant, RDPAccountant
from scipy import optimize, stats

from fedstudy.core.accounting import Exposure, epsilon, noise_for
from fedstudy.core.errors import UserError

DELTA = 1e-5
SAMPLERS = ["fixed", "poisson"]


@pytest.mark.parametrize(("noise", "rounds"), [(0.5, 25), (0.5, 50), (2, 20), (30, 100)])
def test_without_sampling_it_is_the_closed_form_for_composed_gaussians(noise, rounds):
    mu = math.sqrt(rounds) / noise

    def delta(eps):  # Balle and Wang (2018), Theorem 8
        second = math.exp(eps + stats.norm.logcdf(-mu / 2 - eps / mu))
        return stats.norm.cdf(mu / 2 - eps / mu) - second

    expected = optimize.brentq(lambda eps: delta(eps) - DELTA, 0, 500)
    assert epsilon(noise, Exposure("fixed", 1, rounds), DELTA) == pytest.approx(expected, rel=1e-6)


def opacus(accountant, noise, rate, rounds, delta=DELTA, **options):
    accountant.history = [(noise, rate, rounds)]
    return accountant.get_epsilon(delta, **options)


@pytest.mark.parametrize(
    ("noise", "rate", "rounds"), [(1, 0.1, 100), (1, 0.01, 1000), (0.7, 0.02, 50), (5, 0.3, 200)]
)
def test_under_poisson_sampling_it_is_opacuss(noise, rate, rounds):
    """Opacus's tight accountant gives an upper bound that is about `eps_error` above the truth."""
    ours = epsilon(noise, Exposure("poisson", rate, rounds), DELTA)
    theirs = opacus(PRVAccountant(), noise, rate, rounds, eps_error=0.01)
    assert ours == pytest.approx(theirs - 0.01, abs=0.004)
    assert ours < opacus(RDPAccountant(), noise, rate, rounds)


def test_a_tiny_delta_still_gets_credit_for_poisson_sampling():
    ours = epsilon(1, Exposure("poisson", 0.01, 1000), 1e-18)
    assert ours == pytest.approx(opacus(RDPAccountant(), 1, 0.01, 1000, 1e-18), rel=0.05)


def test_a_fixed_size_sampler_gets_a_bound_that_covers_its_worst_case():
    """Every other client sends -1. Ours sends +1 or nothing, in the place of one of them."""
    noise, rate = 1.0, 0.05
    x, step = np.linspace(-15, 15, 30_001, retstep=True)

    def density(shift):
        return (1 - rate) * stats.norm.pdf(x, 0, noise) + rate * stats.norm.pdf(x, shift, noise)

    def delta(sampling):
        bound = epsilon(noise, Exposure(sampling, rate, 1), DELTA)
        return step * np.maximum(density(2) - math.exp(bound) * density(1), 0).sum()

    assert delta("fixed") <= DELTA
    assert delta("poisson") > 100 * DELTA  # so Poisson's bound would be false here


def test_a_fixed_size_sampler_gets_credit_but_no_more_than_half_the_noise_would():
    fixed = epsilon(1, Exposure("fixed", 0.01, 1000), DELTA)
    assert opacus(RDPAccountant(), 0.5, 0.01, 1000) < fixed < 634 / 20


@settings(max_examples=10)
@given(
    sampling=st.sampled_from(SAMPLERS),
    noise=st.floats(0.02, 200),
    rate=st.floats(0.001, 0.6),
    rounds=st.integers(1, 5000),
)
def test_more_rounds_more_sampling_or_less_noise_never_lower_it(sampling, noise, rate, rounds):
    ours = epsilon(noise, Exposure(sampling, rate, rounds), DELTA)
    assert ours <= epsilon(noise, Exposure(sampling, rate, 2 * rounds), DELTA)
    assert ours <= epsilon(noise, Exposure(sampling, 1.5 * rate, rounds), DELTA)
    assert ours <= epsilon(noise / 1.5, Exposure(sampling, rate, rounds), DELTA) < math.inf


@pytest.mark.parametrize("sampling", SAMPLERS)
@pytest.mark.parametrize(("target", "rate", "rounds"), [(8, 0.1, 500), (0.5, 1, 20)])
def test_the_noise_that_is_found_is_the_least_that_will_do(sampling, target, rate, rounds):
    exposure = Exposure(sampling, rate, rounds)
    noise = noise_for(target, exposure, DELTA)
    assert epsilon(noise, exposure, DELTA) <= target < epsilon(noise * 0.998, exposure, DELTA)
    assert noise == float(f"{noise:.4g}")


@pytest.mark.parametrize("target", [1e-9, 1e9])
def test_an_epsilon_beyond_any_use_is_refused(target):
    with pytest.raises(UserError, match="Choose another"):
        noise_for(target, Exposure("fixed", 1, 100), DELTA)


@pytest.mark.parametrize("sampling", SAMPLERS)
def test_no_noise_is_no_privacy(sampling):
    assert epsilon(0, Exposure(sampling, 0.1, 1), DELTA) == math.inf
