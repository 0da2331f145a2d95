"""Each strategy against its rule, stated again in NumPy on flat float64 vectors."""

import pickle
from itertools import combinations
from pkgutil import resolve_name

import numpy as np
import pytest
from flwr.app import ConfigRecord, Message, MetricRecord, RecordDict
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, stats
from scipy.spatial.distance import pdist

from fedstudy.core.arguments import call
from fedstudy.federation.grid import LocalGrid
from fedstudy.federation.messages import flatten, from_record, to_record, unflatten
from fedstudy.federation.wire import dropped_out
from fedstudy.federation.wrappers import unwrapped
from fedstudy.study.clients import CLIENTS
from fedstudy.study.robust_rules import ROBUST_RULES
from fedstudy.study.strategies import STRATEGIES

N = 11
LAYERS = {"b": np.zeros((2, 3), "f"), "a": np.zeros(4, "f")}
SIZES = np.arange(5, 5 + N) ** 2
SHARES = SIZES / SIZES.sum()
STEPS = np.arange(1.0, N + 1)
ROBUST = list(ROBUST_RULES)
SERVERS_UPDATE = np.linspace(0.1, 0.5, 10)


class Bench:
    def __init__(self, kind, layers=LAYERS, **parameters):
        self.grid = LocalGrid(app=None, clients=N)
        row = STRATEGIES[kind](kind=kind, **parameters)
        offered = {"num_clients": N, "num_sampled_clients": N, "expected_clients": N}
        self.strategy = call(resolve_name(row.builder), row.server_arguments, offered)
        self.sizes = np.ones(N) if row.weighs_equally else SIZES
        self.layers, self.round = layers, 0
        self.weights = np.linspace(-1, 1, len(flatten(layers))).astype("f").astype(float)

    def step(self, updates, failing=()):
        self.round += 1
        self.grid.begin_round(range(N))
        np.random.seed(self.round)  # noqa: NPY002
        start = to_record(unflatten(self.weights, self.layers))
        for one in unwrapped(self.strategy):
            if hasattr(one, "server_examples"):
                one.server_model = unflatten(self.weights + SERVERS_UPDATE, self.layers)
        sent = self.strategy.configure_train(self.round, start, ConfigRecord(), self.grid)
        replies = []
        for n, message in enumerate(sorted(sent, key=lambda m: m.metadata.dst_node_id)):
            if n in failing:
                replies.append(dropped_out(message, "no signal"))
                continue
            content = {
                "arrays": to_record(unflatten(self.weights + updates[n], self.layers)),
                "metrics": MetricRecord(
                    {"num-examples": int(self.sizes[n]), "effective-steps": float(STEPS[n])}
                ),
            }
            if "control" in message.content:
                content["control"] = to_record(unflatten(updates[n], self.layers))
            replies.append(Message(RecordDict(content), reply_to=message))
        with np.errstate(all="ignore"):
            self.arrays = from_record(self.strategy.aggregate_train(self.round, replies)[0])
        self.weights = flatten(self.arrays)
        return self.weights


def fedavgm(u, s, t):
    s["m"] = 0.7 * s.get("m", 0) + SHARES @ u
    return 0.5 * s["m"]


def fedadam(u, s, t):
    s["m"] = 0.9 * s.get("m", 0) + 0.1 * (SHARES @ u)
    s["v"] = 0.99 * s.get("v", 0) + 0.01 * (SHARES @ u) ** 2
    return (
        0.1
        * np.sqrt(1 - 0.99 ** (t + 1))
        / (1 - 0.9 ** (t + 1))
        * s["m"]
        / (np.sqrt(s["v"]) + 1e-3)
    )


def fedadagrad(u, s, t):
    s["v"] = s.get("v", 0) + (SHARES @ u) ** 2
    return 0.1 * (SHARES @ u) / (np.sqrt(s["v"]) + 1e-3)


def fedyogi(u, s, t):
    square, v = (SHARES @ u) ** 2, s.get("v", 0)
    s["m"], s["v"] = (
        0.9 * s.get("m", 0) + 0.1 * (SHARES @ u),
        v - 0.01 * square * np.sign(v - square),
    )
    return 0.01 * s["m"] / (np.sqrt(s["v"]) + 1e-3)


def feddyn(u, s, t):
    s["h"] = s.get("h", 0) - 0.01 * u.mean(axis=0)
    return u.mean(axis=0) - s["h"] / 0.01


def krum_order(u, among, f):
    def score(i):
        return sum(
            sorted(np.sum((u[i] - u[j]) ** 2) for j in among if j != i)[
                : max(1, len(among) - f - 2)
            ]
        )

    return sorted(among, key=score)


def multikrum(u, s, t):
    chosen = krum_order(u, range(N), 2)[:9]
    return np.average(u[chosen], axis=0, weights=np.minimum(SIZES, 2 * np.median(SIZES))[chosen])


def bulyan(u, s, t):
    chosen = []
    for _ in range(N - 4):
        chosen.append(krum_order(u, [i for i in range(N) if i not in chosen], 2)[0])
    return np.array(
        [np.mean(sorted(c, key=lambda x: abs(x - np.median(c)))[: N - 8]) for c in u[chosen].T]
    )


def geometric_median(u, s, t):
    return optimize.minimize(
        lambda z: np.linalg.norm(u - z, axis=1).sum(), u.mean(axis=0), tol=1e-10
    ).x


def clipped(u, bound):
    return u * np.minimum(1, bound / np.linalg.norm(u, axis=1))[:, None]


def meamed(u, s, t):
    return np.array([np.mean(sorted(c, key=lambda x: abs(x - np.median(c)))[:-2]) for c in u.T])


def mda(u, s, t):
    return np.mean(min(combinations(u, N - 2), key=lambda rows: pdist(rows).max()), axis=0)


def centered_clipping(u, s, t):
    for _ in range(2):
        s["v"] = s.get("v", 0) + clipped(u - s.get("v", 0), 2).mean(axis=0)
    return s["v"]


def fltrust(u, s, t):
    norms, own = np.linalg.norm(u, axis=1, keepdims=True), np.linalg.norm(SERVERS_UPDATE)
    trust = np.maximum(0, (u / norms) @ (SERVERS_UPDATE / own))
    return np.average(u * own / norms, axis=0, weights=trust) if trust.any() else 0


def dp_adaptive(u, s, t):
    bound = s.get("C", 3.0)
    s["C"] = bound * np.exp(-0.2 * (np.mean(np.linalg.norm(u, axis=1) <= bound) - 0.5))
    return clipped(u, bound).mean(axis=0)


def dp_flower(u, s, t):
    bound = s.get("C", 3.0)
    s["C"] = bound * np.exp(-0.2 * (np.mean(np.linalg.norm(u, axis=1) > bound) - 0.5))
    return SHARES @ clipped(u, bound)


TWO, QUIET = {"num_malicious_nodes": 2}, {"noise_multiplier": 0, "initial_clipping_norm": 3}
RULES = {
    "fedavg": ({}, lambda u, s, t: SHARES @ u),
    "fedprox": ({}, lambda u, s, t: SHARES @ u),
    "fedavgm": ({"server_momentum": 0.7, "server_learning_rate": 0.5}, fedavgm),
    "fedadam": ({}, fedadam),
    "fedadagrad": ({}, fedadagrad),
    "fedyogi": ({}, fedyogi),
    "scaffold": ({"server_learning_rate": 0.5}, lambda u, s, t: 0.5 * u.mean(axis=0)),
    "fednova": ({}, lambda u, s, t: (SHARES @ STEPS) * (SHARES @ (u / STEPS[:, None]))),
    "feddyn": ({}, feddyn),
    **dict.fromkeys([*CLIENTS, "centralized", "local"], ({}, lambda u, s, t: SHARES @ u)),
    **dict.fromkeys(["fedmedian", "median"], ({}, lambda u, s, t: np.median(u, axis=0))),
    "trimmed-mean": ({}, lambda u, s, t: stats.trim_mean(u, 0.2)),
    "geometric-median": ({}, geometric_median),
    "krum": (TWO, lambda u, s, t: u[krum_order(u, range(N), 2)[0]]),
    "multikrum": (TWO, multikrum),
    "bulyan": (TWO, bulyan),
    "meamed": (TWO, meamed),
    "mda": (TWO, mda),
    "centered-clipping": ({"radius": 2, "iterations": 2}, centered_clipping),
    "fltrust": ({}, fltrust),
    "dp-fixed": (
        {"noise_multiplier": 0, "clipping_norm": 3},
        lambda u, s, t: clipped(u, 3).mean(axis=0),
    ),
    "dp-adaptive": (QUIET, dp_adaptive),
    "dp-adaptive-flower": (QUIET, dp_flower),
}


@pytest.mark.parametrize("kind", STRATEGIES)
def test_follows_its_rule_over_several_rounds(kind):
    parameters, rule = RULES[kind]
    bench, rng, state = Bench(kind, **parameters), np.random.default_rng(0), {}
    for t in range(1, 7):
        updates = rng.normal(size=(N, 10))
        expected = bench.weights + rule(updates, state, t)
        np.testing.assert_allclose(bench.step(updates), expected, atol=2e-5)


def test_fedadam_without_bias_correction_is_the_papers_rule():
    bench, rng = Bench("fedadam", bias_correction=False), np.random.default_rng(0)
    m = v = 0
    for _ in range(4):
        updates = rng.normal(size=(N, 10))
        m = 0.9 * m + 0.1 * (SHARES @ updates)
        v = 0.99 * v + 0.01 * (SHARES @ updates) ** 2
        expected = bench.weights + 0.1 * m / (np.sqrt(v) + 1e-3)
        np.testing.assert_allclose(bench.step(updates), expected, atol=2e-5)


@pytest.mark.parametrize("kind", STRATEGIES)
def test_contract(kind):
    """Stays put when no client moves, keeps the layers, and carries on after being pickled."""
    bench = Bench(kind, **RULES[kind][0])
    start = bench.weights
    if kind not in ("fedadam", "fedadagrad", "fedyogi"):  # which magnify float32's rounding
        np.testing.assert_allclose(bench.step(np.zeros((N, 10))), start, atol=1e-5)
    updates = np.random.default_rng(1).normal(size=(N, 10))
    bench.step(updates)
    assert [(n, a.shape) for n, a in bench.arrays.items()] == [
        (n, a.shape) for n, a in LAYERS.items()
    ]
    twin = pickle.loads(pickle.dumps(bench.strategy))
    before = bench.weights, bench.round
    first = bench.step(updates)
    (bench.weights, bench.round), bench.strategy = before, twin
    np.testing.assert_array_equal(bench.step(updates), first)


@pytest.mark.parametrize("kind", ROBUST)
@given(poison=st.sampled_from([np.nan, np.inf, -1e30, 1e6]), seed=st.integers(0, 99))
def test_robust_rules_stay_among_the_honest(kind, poison, seed):
    bench, rng = Bench(kind, **RULES[kind][0]), np.random.default_rng(seed)
    updates, start = rng.uniform(-1, 1, (N, 10)), bench.weights
    updates[rng.permutation(N)[:2]] = poison
    assert np.abs(bench.step(updates) - start).max() < 1.5


@pytest.mark.parametrize("kind", ROBUST)
def test_robust_rules_diverge_when_every_client_does(kind):
    assert np.isnan(Bench(kind, **RULES[kind][0]).step(np.full((N, 10), np.nan))).all()


def test_krum_tells_close_clients_apart():
    bench = Bench("krum", {"w": np.zeros(20_000, "f")}, **TWO)
    updates = 1e-4 * np.random.default_rng(0).normal(size=(N, 20_000))
    updates[7] *= 0.9
    start = bench.weights
    np.testing.assert_allclose(bench.step(updates) - start, updates[7], atol=2e-7)


@pytest.mark.parametrize(
    ("kind", "converges"), [("dp-adaptive", True), ("dp-adaptive-flower", False)]
)
def test_clip_norm_and_the_median_update_norm(kind, converges):
    bench, norms = Bench(kind, noise_multiplier=0.01), np.linspace(1, 3, N)
    for _ in range(120):
        bench.step(np.outer(norms, np.eye(10)[0]))
    assert (bench.strategy.clipping_norm == pytest.approx(2, rel=0.1)) == converges


@pytest.mark.parametrize(
    ("kind", "key", "multiplier"),
    [
        ("dp-fixed", "clipping_norm", 0.8),
        ("dp-adaptive", "initial_clipping_norm", (0.8**-2 - 1.1**-2) ** -0.5),
    ],
)
def test_noise_is_scaled_by_this_rounds_clip_norm(kind, key, multiplier):
    bench = Bench(kind, {"w": np.zeros(100_000, "f")}, noise_multiplier=0.8, **{key: 2})
    start = bench.weights
    assert np.std(bench.step(np.zeros((N, 100_000))) - start) == pytest.approx(
        multiplier * 2 / N, rel=0.01
    )


@pytest.mark.parametrize("kind", ["dp-fixed", "dp-adaptive"])
@pytest.mark.parametrize("size", [1e3, 1e30, np.nan])
def test_the_largest_client_moves_a_private_model_by_at_most_c_over_n(kind, size):
    bench, updates = Bench(kind, **RULES[kind][0]), np.zeros((N, 10))
    updates[-1], start = size, bench.weights
    assert np.linalg.norm(bench.step(updates) - start) <= 3 / N + 1e-5


@pytest.mark.parametrize("kind", ["dp-fixed", "dp-adaptive"])
def test_the_last_client_left_moves_a_private_model_no_further_under_no_less_noise(kind):
    others, updates = range(N - 1), np.full((N, 10), 100.0)
    bench = Bench(kind, **RULES[kind][0])
    start = bench.weights
    assert np.linalg.norm(bench.step(updates, failing=others) - start) == pytest.approx(3 / N, 1e-4)
    alone, together = (Bench(kind).step(0 * updates, failing=who) for who in (others, ()))
    np.testing.assert_allclose(alone, together, atol=1e-6)


@pytest.mark.parametrize("selected", [None, 9])
def test_multikrum_still_leaves_out_the_attackers_when_others_drop_out(selected):
    bench, updates = Bench("multikrum", num_nodes_to_select=selected, **TWO), np.zeros((N, 10))
    updates[:2], start = 100, bench.weights
    np.testing.assert_allclose(bench.step(updates, failing=[5, 6]), start, atol=1e-5)


def test_the_count_of_unclipped_updates_gets_its_noise():
    """With all N within the norm, log C moves by -rate * (1 + noise / N - quantile) each round."""
    bench = Bench("dp-adaptive", clipped_count_stddev=2, clip_norm_lr=0.01)
    norms = []
    for _ in range(300):
        bench.step(np.zeros((N, 10)))
        norms.append(bench.strategy.clipping_norm)
    noise = N * (np.diff(np.log(norms)) / -0.01 - 0.5)
    assert noise.std() == pytest.approx(2, rel=0.15)
    assert abs(noise.mean()) < 0.4


@pytest.mark.parametrize("fault", ["nan", "inf", "fails"])
def test_a_broken_or_missing_update_counts_as_zero(fault):
    """A broken one is then within the norm. A missing one moves the norm neither way."""
    updates = np.zeros((N, 10))
    expected = Bench("dp-adaptive", **QUIET)
    expected.step(updates)
    bench = Bench("dp-adaptive", **QUIET)
    updates[:3] = float(fault) if fault != "fails" else 1
    bench.step(updates, failing=range(3) if fault == "fails" else ())
    voters = N - 3 if fault == "fails" else N
    assert bench.strategy.clipping_norm == pytest.approx(3 * np.exp(-0.2 * 0.5 * voters / N))
    np.testing.assert_array_equal(bench.weights, expected.weights)


@pytest.mark.parametrize("kind", [kind for kind in STRATEGIES if not kind.startswith("dp")])
def test_a_failed_reply_is_left_out(kind):
    updates, found = np.random.default_rng(0).normal(size=(N, 10)), []
    for ignored in (0, 99):
        updates[4] = ignored
        found.append(Bench(kind, **RULES[kind][0]).step(updates, failing=[4]))
    np.testing.assert_array_equal(*found)
    assert np.isfinite(found).all()
