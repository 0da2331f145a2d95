"""Compression against its rules, and against the bytes that Flower's own encoding counts."""

import numpy as np
import pytest
from helpers import ROOT, SGD, lasting, only, with_model, write_npz
from hypothesis import given
from hypothesis import strategies as st

from fedstudy.core.arguments import instantiate
from fedstudy.core.errors import UserError
from fedstudy.federation.messages import flatten
from fedstudy.strategies.quantize import Quantize
from fedstudy.strategies.top_k import TopK

RNG = np.random.default_rng(0)
SOURCE = """
from flwr.serverapp.strategy import DifferentialPrivacyClientSideFixedClipping, FedAvg
from fedstudy.federation.compression import Compressor

def clipping():
    return DifferentialPrivacyClientSideFixedClipping(FedAvg(), 1.0, 1.0, 3)

class Short(Compressor):
    def encode(self, update, rng):
        return {"first": update[:1]}

    def decode(self, sent, size):
        return sent["first"]
"""


def round_trip(cls, update, rng=RNG, **arguments):
    compressor = instantiate(cls, arguments, {})
    sent = compressor.encode(update, rng)
    return compressor.decode(sent, len(update)), sum(array.nbytes for array in sent.values())


@given(size=st.integers(1, 1500), bits=st.integers(2, 8), seed=st.integers(0, 99))
def test_quantize_takes_the_nearest_level_of_each_block(size, bits, seed):
    update = np.random.default_rng(seed).standard_cauchy(size).astype("f")
    update[512:1024] = 0
    found, sent = round_trip(Quantize, update, bits=bits)
    for first in range(0, size, 512):
        block = update[first : first + 512]
        levels = np.linspace(-1, 1, 2**bits - 1) * np.abs(block).max()
        nearest = levels[np.abs(block[:, None] - levels).argmin(axis=1)]
        np.testing.assert_allclose(found[first : first + 512], nearest, rtol=1e-5, atol=1e-9)
    assert sent == np.ceil(size * bits / 8) + 4 * np.ceil(size / 512)


def test_without_error_feedback_quantize_has_no_bias():
    update = np.tile(np.float32([1, 0.3, -0.6, 0]), 5000)
    found, _ = round_trip(Quantize, update, bits=2, error_feedback=False)
    assert set(found) == {-1, 0, 1}
    np.testing.assert_allclose(found.reshape(-1, 4).mean(axis=0), update[:4], atol=0.03)


@pytest.mark.parametrize("value", [np.nan, np.inf])
@pytest.mark.parametrize(("cls", "arguments"), [(TopK, {"fraction": 0.1}), (Quantize, {"bits": 4})])
def test_compression_never_hides_a_divergence(cls, arguments, value):
    with np.errstate(all="ignore"):
        assert not np.isfinite(round_trip(cls, np.float32([1, value, 2]), **arguments)[0]).all()


@pytest.mark.parametrize("error_feedback", [True, False])
def test_top_k_sends_the_largest_and_feeds_the_rest_back(lab, error_feedback):
    """One client, whose true update an uncompressed twin gives from the same global model."""
    write_npz(lab.folder / "d.npz", shape=(3, 3))
    keys = {"training": SGD, **with_model("linear"), **lasting(4, clients=1)}
    compression = {"kind": "top-k", "fraction": 0.1, "error_feedback": error_feedback}
    with (
        lab.simulation(**keys, **only("fedavg", compression=compression)) as sparse,
        lab.simulation(**keys) as dense,
    ):
        unsent = 0
        for number in range(1, 5):
            dense.server.parameters = sparse.server.parameters
            start = flatten(sparse.global_model)
            dense.play_round(number)
            sparse.play_round(number)
            update = flatten(dense.global_model) - start + unsent
            expected = np.where(np.abs(update) >= sorted(np.abs(update))[-3], update, 0)
            unsent = (update - expected) * error_feedback
            np.testing.assert_allclose(flatten(sparse.global_model) - start, expected, atol=1e-6)


@pytest.mark.parametrize(
    ("compression", "share"),
    [
        (f"{ROOT}/studies/plugins/method.py:Signs", 1 / 32),
        ({"kind": "top-k", "fraction": 0.01}, 0.02),
        ({"kind": "quantize", "bits": 4}, 1 / 8 + 1 / 512),
    ],
)
def test_the_bytes_counted_are_those_of_the_encoded_update(lab, compression, share):
    keys = {**with_model("mlp"), **lasting(1)}
    dense = lab.run(**keys)["rounds"][1]
    sparse = lab.run(**keys, **only("fedavg", compression=compression))["rounds"][1]
    assert sparse["bytes_up"] / dense["bytes_up"] == pytest.approx(share, abs=0.003)
    assert sparse["bytes_down"] == pytest.approx(dense["bytes_down"], abs=20)


def test_a_private_server_clips_what_it_has_decoded(lab):
    row = only("dp-fixed", noise_multiplier=0, clipping_norm=0.01, compression="quantize")
    with lab.simulation(**row, **with_model("linear")) as simulation:
        for number in (1, 2):
            start = flatten(simulation.global_model)
            simulation.play_round(number)
            assert 0.005 < np.linalg.norm(flatten(simulation.global_model) - start) < 0.01001


@pytest.mark.parametrize(
    ("row", "message"),
    [
        (only("p.py:clipping", compression="top-k"), "voids the privacy"),
        (only("fedavg", compression="p.py:Short"), r"decode must return a vector of \d+ numbers"),
        (only("feddyn", compression={"kind": "top-k", "error_feedback": False}), "Keep error_f"),
        (only("local", compression="top-k"), "compression: local does not federate"),
    ],
)
def test_what_cannot_work_is_refused_before_any_job(lab, row, message):
    lab.write("p.py", SOURCE)
    with pytest.raises(UserError, match=message):
        lab.trial(**row, **with_model("linear"))
