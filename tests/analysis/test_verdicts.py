"""Seeded simulations of whole studies, which count how often a verdict is false."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from fedstudy.analysis.comparisons import Outcomes, compare
from fedstudy.analysis.contrast import TIE_MARGIN, Contrast
from fedstudy.analysis.statistics import accuracy_interval

STUDIES = 600
DIFFERENT = {"better", "worse"}


@pytest.fixture
def quick(monkeypatch):
    """It has no part in a verdict, and would take most of the time."""
    monkeypatch.setattr(Contrast, "seeds_needed", lambda *_, **__: 0)


def share_with(verdicts, seeds, rivals=1, gap=0.0, noise=0.003, collapse=(0, 0)):
    """Of studies with any of the `verdicts`. `collapse` is the baseline's chance and a rival's."""
    rng = np.random.default_rng(0)
    is_rival = np.arange(rivals + 1)[:, None] > 0
    found = 0
    for _ in range(STUDIES):
        accuracy = 0.9 + rng.normal(0, 0.01, seeds) + rng.normal(0, noise, (rivals + 1, seeds))
        collapsed = rng.random(accuracy.shape) < np.where(is_rival, collapse[1], collapse[0])
        accuracy = np.where(collapsed, 0.1, accuracy + gap * is_rival)
        baseline, *others = map(Outcomes, accuracy, collapsed)
        found += any(one.verdict in verdicts for one in compare(baseline, others))
    return found / STUDIES


def at_most(level):
    """What a simulation of this size gives, 99 times in 100, where the true share is `level`."""
    return stats.binom.ppf(0.99, STUDIES, level) / STUDIES


@pytest.mark.parametrize(
    ("seeds", "rivals", "chance"),
    [
        (3, 1, 0),
        (3, 7, 0),
        (2, 1, 0.5),
        (3, 1, 0.5),
        (3, 7, 0.2),
        (3, 7, 0.5),
        (4, 7, 0.5),
        (8, 1, 0.5),
    ],
)
def test_like_strategies_are_rarely_set_apart(quick, seeds, rivals, chance):
    limit = 0.05 if chance else at_most(0.05)  # without collapses the test uses its whole level
    assert share_with(DIFFERENT, seeds, rivals, collapse=(chance, chance)) <= limit


@pytest.mark.parametrize(
    ("seeds", "rivals", "noise", "chance"),
    [(3, 1, 0.003, 0), (3, 7, 0.003, 0), (3, 1, 0.006, 0.2), (10, 1, 0.02, 0)],
)
def test_strategies_a_margin_apart_are_rarely_tied_or_reversed(quick, seeds, rivals, noise, chance):
    false = share_with({"tied", "worse"}, seeds, rivals, TIE_MARGIN, noise, (chance, chance))
    assert false <= at_most(0.05)


@pytest.mark.parametrize(("seeds", "chance"), [(3, 0.7), (5, 0.5), (14, 0.2)])
def test_enough_seeds_notice_a_rival_that_alone_collapses(quick, seeds, chance):
    assert share_with({"tied", "better"}, seeds, collapse=(0, chance)) <= at_most(0.05)


def test_three_seeds_miss_a_collapse_as_often_as_the_docs_say(quick):
    missed = share_with({"tied", "better"}, 3, noise=0.001, collapse=(0, 0.5))
    assert missed == pytest.approx(0.5**3, abs=0.03)


def test_real_differences_and_real_ties_are_found(quick):
    assert share_with({"worse"}, 3, gap=-0.05) > 0.9
    assert share_with({"tied"}, 5, noise=0.002) > 0.9
    assert share_with({"worse"}, 3, collapse=(0, 1)) == 1


def test_the_seeds_needed_do_settle_a_comparison(monkeypatch):
    gap = 0.03
    noise = 0.02
    differences = gap + np.sqrt(2) * noise * np.array([-1, 0, 1])
    needed = Contrast.of_values(differences, has_broken_run=False).seeds_needed()
    assert needed == 10  # the noncentral t gives a power of 0.796 at nine seeds, and 0.845 at ten
    monkeypatch.setattr(Contrast, "seeds_needed", lambda *_, **__: 0)
    assert share_with({"better"}, 10, gap=gap, noise=noise) > 0.75


ACCURACY = st.sampled_from([0.0, 0.1, 1.0]) | st.floats(0, 1)


@given(st.lists(st.tuples(ACCURACY, ACCURACY), min_size=1, max_size=8), st.booleans())
def test_intervals_stay_in_range_hold_the_mean_and_agree_with_the_verdict(pairs, is_broken):
    first, second = np.array(pairs).T
    low, high = accuracy_interval(first)
    assert np.isnan(low) or 0 <= low <= first.mean() <= high <= 1
    broken = np.full(len(pairs), is_broken)
    [found] = compare(Outcomes(second, broken), [Outcomes(first, broken)])
    if not np.isnan(found.difference_ci_low):
        assert -1 <= found.difference_ci_low <= found.difference <= found.difference_ci_high <= 1
        assert found.verdict != "better" or found.difference_ci_low > 0
        assert found.verdict != "worse" or found.difference_ci_high < 0
    assert not (is_broken and found.verdict == "tied")
