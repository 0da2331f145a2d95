"""What a round holds in memory for each client, and rules that work a block at a time."""

import gc
import tracemalloc
from fractions import Fraction

import numpy as np
import pytest
from helpers import SGD, assert_same_model, lasting, only, with_model
from hypothesis import given, settings
from hypothesis import strategies as st

from fedstudy.federation import idle_clients
from fedstudy.strategies import updates
from fedstudy.strategies.bulyan import repeated_krum

MODEL_BYTES = 4 * 197_803  # of `mlp`, for three classes
ALIE = {"attacks": {"A": {"kind": "alie", "fraction": 0.2}}}


@pytest.fixture
def no_collections():
    """When Python collects depends on earlier tests. The worst case is that it never does."""
    gc.disable()
    yield
    gc.enable()


@pytest.mark.usefixtures("no_collections")
@pytest.mark.parametrize(
    ("keys", "most"),
    [
        (only("fedavg"), 1.5),
        (only("fednova"), 1.5),
        (only("feddyn"), 1.5),
        (only("dp-fixed"), 1.5),
        (only("dp-adaptive-flower", clipped_count_stddev=1), 1.5),
        (only("fedavg", compression={"kind": "quantize"}), 1.5),
        (only("scaffold"), 3),
        (only("fedmedian"), 3),
        (only("bulyan", num_malicious_nodes=1), 3),
        (only("geometric-median"), 3),
        (only("fedavg") | ALIE, 3),
    ],
    ids=str,
)
def test_copies_of_the_model_for_each_client(lab, monkeypatch, keys, most):
    """tracemalloc sees messages and NumPy's arrays, but not the few tensors of one client."""
    monkeypatch.setattr(idle_clients, "MOST_BYTES_IN_MEMORY", 0)
    peaks = []
    for clients in (10, 30):
        sizes = with_model("mlp") | lasting(1, clients=clients)
        with lab.simulation(**keys, **sizes, training=SGD) as simulation:
            simulation.grid.states.folder = lab.folder / "clients"
            tracemalloc.start()
            simulation.play_round(1)
            peaks.append(tracemalloc.get_traced_memory()[1])
            tracemalloc.stop()
    assert 0.5 < (peaks[1] - peaks[0]) / 20 / MODEL_BYTES < most


@pytest.mark.parametrize("kind", ["multikrum", "bulyan", "geometric-median"])
def test_the_size_of_a_block_changes_nothing(lab, monkeypatch, kind):
    keys = only(kind) | with_model("linear") | lasting(1, clients=11)
    whole = lab.model("whole", **keys)
    monkeypatch.setattr(updates, "BLOCK_VALUES", 1000)
    assert_same_model(lab.model(**keys), whole, atol=2e-8)


def picked_by_definition(distances, malicious):
    left = list(range(len(distances)))

    def score(client):
        others = sorted(Fraction(distances[client, other]) for other in left if other != client)
        return sum(others[: max(1, len(left) - malicious - 2)])

    while len(left) > 2 * malicious:
        left.remove(min(left, key=score))
    return sorted(set(range(len(distances))) - set(left))


@settings(max_examples=60, derandomize=True, deadline=None)
@given(
    st.lists(st.sampled_from([0, 1, 1e15, -1e38]) | st.floats(-3, 3), min_size=1, max_size=14),
    st.integers(0, 3),
)
def test_updated_scores_pick_what_fresh_ones_do(points, malicious):
    """With ties, and with attackers so far away that they would swamp a sum of floats."""
    malicious = min(malicious, (len(points) - 1) // 4)
    distances = np.subtract.outer(*[np.array(points, float)] * 2) ** 2
    assert repeated_krum(distances, malicious) == picked_by_definition(distances, malicious)
