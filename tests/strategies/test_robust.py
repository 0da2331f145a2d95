"""Robust rules and the steps before them, against their definitions on a whole matrix."""

from itertools import combinations

import numpy as np
import pytest
from helpers import only
from hypothesis import given, settings
from hypothesis import strategies as st
from strategies.test_rules import ROBUST, RULES, TWO, Bench, N, clipped

from fedstudy.core.errors import UserError
from fedstudy.federation.messages import as_reply
from fedstudy.strategies import geometric_median
from fedstudy.strategies.mean_around_median import mean_near_median
from fedstudy.strategies.minimum_diameter import tightest_subset
from fedstudy.strategies.preaggregation import Preaggregated
from fedstudy.strategies.updates import Updates

UPDATES = np.random.default_rng(3).normal(size=(N, 10))
NNM = {"kind": "nnm", **TWO}
ARC = {"kind": "arc", **TWO}
CLIP = {"kind": "clipping", "norm": 3}
PAIRS = {"kind": "bucketing", "size": 2}


def bench_for(kind, *steps):
    bench = Bench(kind, **RULES[kind][0])
    if steps:
        bench.strategy = Preaggregated(bench.strategy, list(steps))
    return bench


def moved(bench, updates):
    start = bench.weights
    return bench.step(updates) - start


def nnm(u):
    return np.array([np.mean(sorted(u, key=lambda v: np.linalg.norm(v - x))[:-2], 0) for x in u])


def arc(u):
    return clipped(u, sorted(np.linalg.norm(u, axis=1))[-4])  # 2·2·9/11 rounds down to 3


def pairs(u):
    order = np.argsort(np.random.RandomState(1).permutation(N))  # as Bench seeds its first round
    return np.array([u[order[first : first + 2]].mean(axis=0) for first in range(0, N, 2)])


@pytest.mark.parametrize(
    ("steps", "definition"),
    [
        ([NNM], nnm),
        ([ARC], arc),
        ([CLIP], lambda u: clipped(u, 3)),
        ([PAIRS], pairs),
        ([ARC, NNM], lambda u: nnm(arc(u))),
        ([NNM, CLIP | {"norm": 1}], lambda u: clipped(nnm(u), 1)),
        ([CLIP, PAIRS], lambda u: pairs(clipped(u, 3))),
    ],
)
@pytest.mark.parametrize("kind", ["fedavg", "fedmedian", "median", "geometric-median", "fltrust"])
def test_a_rule_gets_what_the_steps_make(kind, steps, definition):
    rule = (lambda u, *_: u.mean(axis=0)) if kind == "fedavg" else RULES[kind][1]
    expected = rule(definition(UPDATES), {}, 1)
    np.testing.assert_allclose(moved(bench_for(kind, *steps), UPDATES), expected, atol=1e-4)


@pytest.mark.parametrize("step", [NNM, ARC, CLIP])
@pytest.mark.parametrize("poison", [np.nan, np.inf, 3e38, -1e30])
def test_a_step_alone_keeps_the_mean_or_median_finite_and_near(step, poison):
    updates = np.clip(UPDATES, -1, 1)
    updates[[2, 7]] = poison
    assert np.abs(moved(bench_for("median" if step is NNM else "fedavg", step), updates)).max() < 1


@pytest.mark.parametrize(
    "row", [*([kind] for kind in ROBUST if kind != "multikrum"), ["fedavg", CLIP]], ids=str
)
def test_claimed_examples_change_nothing(row):
    honest, lied_to = bench_for(*row), bench_for(*row)
    lied_to.sizes = np.where(np.arange(N) < 2, 10**15, lied_to.sizes)
    np.testing.assert_array_equal(moved(lied_to, UPDATES), moved(honest, UPDATES))


def test_a_client_that_multikrum_selects_counts_for_two_at_most():
    bench, updates = bench_for("multikrum"), np.zeros((N, 10))
    bench.sizes = np.array([10**15] + [50] * (N - 1))
    updates[0], updates[-2:] = 1, 9  # the last two are left out, so eight honest ones remain
    np.testing.assert_allclose(moved(bench, updates), 2 / (2 + 8), atol=1e-6)


@pytest.mark.parametrize("row", [*([kind] for kind in ROBUST), ["fedavg", NNM]], ids=str)
@pytest.mark.parametrize("lie", [np.nan, -np.inf, 1e30, -5])
def test_buffers_stay_among_the_honest(row, lie):
    sent = np.array([[lie, lie], [lie, 2], [1, 1], [2, 2], [3, 3]])
    merged = bench_for(*row).strategy.merge_buffer(sent, [1e15, 1e15, 1, 1, 1])
    assert ((merged >= 1) & (merged <= 3)).all()


@pytest.mark.parametrize(
    ("beta", "clients", "cut"), [(0.29, 100, 29), (0.35, 180, 63), (0.2899, 100, 28), (0, 3, 0)]
)
def test_the_trimmed_mean_cuts_beta_as_it_was_typed(beta, clients, cut):
    rule = Bench("trimmed-mean", beta=beta).strategy
    values = np.arange(clients, dtype="f") ** 2
    updates = Updates([as_reply({"w": value[None]}) for value in values], {"w": np.zeros(1, "f")})
    assert rule.update_from(updates) == pytest.approx([values[cut : clients - cut].mean()], 1e-5)


def test_fltrust_stays_put_when_it_trusts_no_client():
    bench = bench_for("fltrust")
    updates = np.vstack([np.zeros(10), -np.ones((N - 1, 10))])
    np.testing.assert_array_equal(moved(bench, updates), 0)


@pytest.mark.parametrize("most_rows", [1000, 0])
def test_the_geometric_median_is_a_majoritys_point_and_leaves_a_tiny_update(monkeypatch, most_rows):
    monkeypatch.setattr(geometric_median, "MOST_ROWS_FOR_PRODUCTS", most_rows)
    updates = UPDATES.copy()
    updates[:7] = UPDATES[0]
    updates[-1] = 0
    np.testing.assert_allclose(moved(bench_for("geometric-median"), updates), UPDATES[0], atol=1e-5)


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.integers(1, 9), st.integers(0, 4), st.integers(0, 999), st.booleans())
def test_the_tightest_subset_is_that_of_trying_them_all(clients, malicious, seed, has_ties):
    malicious = min(malicious, (clients - 1) // 2)
    points = np.random.default_rng(seed).normal(size=(clients, 2))
    points = points.round() if has_ties else points
    distances = np.linalg.norm(points[:, None] - points, axis=2)

    def diameter(subset):
        return distances[np.ix_(subset, subset)].max()

    expected = min(combinations(range(clients), clients - malicious), key=diameter)
    found = tightest_subset(distances, malicious)
    assert (len(found), diameter(found)) == (len(expected), diameter(expected))
    assert has_ties or tuple(found) == expected


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.integers(1, 12), st.integers(0, 5), st.integers(0, 999))
def test_the_values_nearest_the_median_are_those_that_sorting_finds(count, half_left_out, seed):
    values = np.random.default_rng(seed).standard_cauchy(count + 2 * half_left_out)
    nearest = sorted(values, key=lambda value: abs(value - np.median(values)))[:count]
    assert mean_near_median(np.sort(values)[None], count) == pytest.approx([np.mean(nearest)])


def test_client_momentum_lasts_between_rounds(problem):
    run = problem("fedavg", client={"kind": "client-momentum", "beta": 0.6})
    momenta = [0, 0, 0]

    def next_model(w, _):
        for n in range(3):
            update = run.descend(w, lambda v, n=n: run.gradient(v, n)) - w
            momenta[n] = 0.6 * momenta[n] + 0.4 * update
        return w + np.average(momenta, axis=0, weights=run.sizes)

    run.follow(next_model)


def test_fltrusts_server_trains_like_a_client_on_clean_examples(problem):
    run = problem(
        "fltrust", server_examples=40, attacks={"A": {"kind": "label-flip", "fraction": 1}}
    )
    own = run.simulation.server_data.trainer.examples
    seen = own.inputs.plain(own.targets.new_tensor(range(40))).reshape(40, 1, 9).numpy()
    chosen = np.abs(seen - run.x[:, :9]).sum(axis=2).argmin(axis=1)
    assert len(set(chosen) & set(np.concatenate(run.members))) == 40
    expected = run.descend(run.model(), lambda v: run.gradient(v, None, examples=chosen))
    run.simulation.play_round(1)
    found = run.model(run.simulation.server.strategy.server_model)
    np.testing.assert_allclose(found, expected, atol=2e-5)


@pytest.mark.parametrize(
    ("row", "clients", "message"),
    [
        (only("mda", num_malicious_nodes=17), 99, "takes too long"),
        (only("meamed", num_malicious_nodes=2), 4, r"2f \+ 1 = 5"),
        (only("median", preaggregation=NNM), 4, r"nnm needs 2f \+ 1 = 5"),
        (only("krum", preaggregation=["clipping", "bucketing"]), 8, "8 clients into 4, and krum"),
        (only("dp-fixed", preaggregation="nnm"), 5, "preaggregation: dp-fixed hides"),
        (only("scaffold", preaggregation="nnm"), 5, "each client's own reply"),
        (only("median", preaggregation="nmm"), 5, "Did you mean 'nnm'"),
        (only("median", preaggregation="nnm", tune={"preaggregation.size": [2]}), 5, "unknown key"),
    ],
)
def test_what_is_not_defined_is_refused(lab, row, clients, message):
    with pytest.raises(UserError, match=message):
        lab.plan(**row, experiments={"main": {"clients": clients}})


def test_a_private_plugin_cannot_have_preaggregation():
    with pytest.raises(UserError, match="voids"):
        bench_for("dp-adaptive-flower", NNM)


def test_a_step_of_a_chain_can_be_tuned(lab):
    row = only("median", preaggregation=["nnm", "clipping"], tune={"preaggregation.norm": [2, 3]})
    steps = [spec.preaggregation.arguments["steps"] for spec in lab.plan(**row).runs.values()]
    assert [[step.get("norm") for step in chain] for chain in steps] == [[None, 2], [None, 3]]
