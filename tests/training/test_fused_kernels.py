"""The kernels against torch's own layers, on awkward sizes and values, and their cache on disk."""

import math
import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn import functional
from torch.testing import assert_close

import fedstudy
from fedstudy.training.engines.fused import blocks, compiling, dense_kernels
from fedstudy.training.engines.fused.layer import Layer
from fedstudy.training.engines.fused.watcher import Watcher

pytestmark = pytest.mark.skipif(not blocks.HAS_VECTORS, reason="the kernels need AVX2")
SMALL = Layer(inputs=4, height=12, width=12, outputs=4, size=3, above=1, beside=1)
LAYERS = [
    SMALL,
    Layer(inputs=1, height=7, width=21, outputs=7, size=2, above=2, beside=0),
    Layer(inputs=17, height=4, width=3, outputs=1, size=3, above=0, beside=1),
    Layer(inputs=55, height=7, width=5, outputs=35, size=3, above=0, beside=0),  # a wide one
]


def whole_numbers(layer, count, seed):
    """Images, weights and biases whose sums are exact, so that ties and zeros are common."""
    torch.manual_seed(seed)
    images = (count, layer.inputs, layer.height, layer.width)
    weight = (layer.outputs, layer.inputs, layer.size, layer.size)
    return [torch.randint(-1, 2, shape).float() for shape in (images, weight, (layer.outputs,))]


def block(layer, images, weight, bias, *batch_norm):
    values = functional.conv2d(images, weight, bias, padding=(layer.above, layer.beside))
    if batch_norm:
        gain, offset, mean, variance, training = batch_norm
        values = functional.batch_norm(values, mean, variance, gain, offset, training)
    return functional.max_pool2d(values.relu(), 2)


def compare(layer, arguments, trained=(0, 1, 2), kernels=1, **tolerances):
    outcomes = []
    watcher = Watcher()
    for mode in (watcher, torch.enable_grad()):
        own = [value.clone() if torch.is_tensor(value) else value for value in arguments]
        wanted = [own[n].requires_grad_() for n in trained if own[n] is not None]
        with mode:
            output = block(layer, *own)
        torch.manual_seed(0)
        gradient = torch.randint(-2, 3, output.shape[::-1]).float()
        gradient = gradient.permute(*reversed(range(output.dim())))  # not contiguous
        gradients = torch.autograd.grad(output, wanted, gradient) if wanted else ()
        outcomes.append((output, gradients, [value for value in own if torch.is_tensor(value)]))
    assert watcher.kernels_run == kernels
    assert outcomes[0][0].stride() == outcomes[1][0].stride()
    assert_close(*outcomes, equal_nan=True, **(tolerances or {"rtol": 0, "atol": 0}))


@pytest.mark.parametrize("layer", LAYERS)
@given(
    count=st.integers(1, 35),
    seed=st.integers(0, 1000),
    with_bias=st.booleans(),
    others_trained=st.sets(st.sampled_from([1, 2])),
)
def test_whole_numbers_give_exactly_torchs_results(layer, count, seed, with_bias, others_trained):
    images, weight, bias = whole_numbers(layer, count, seed)
    compare(layer, [images, weight, bias if with_bias else None], [0, *others_trained])


@pytest.mark.parametrize("layer", [SMALL, LAYERS[-1]])
@given(count=st.integers(1, 5), seed=st.integers(0, 1000), training=st.booleans())
def test_batch_norm_with_gains_of_any_sign(layer, count, seed, training):
    convolution = whole_numbers(layer, count, seed)
    gain = torch.randint(-2, 3, (layer.outputs,)).float()
    offset, mean = torch.randn(2, layer.outputs)
    variance = torch.rand(layer.outputs) + 1
    arguments = [*convolution, gain, offset, mean, variance, training]
    compare(layer, arguments, trained=range(5), rtol=1e-4, atol=2e-4)


@pytest.mark.parametrize("value", [math.nan, math.inf, -math.inf])
@pytest.mark.parametrize("argument", range(3))
def test_values_that_are_not_finite_spread_as_in_torch(argument, value):
    arguments = whole_numbers(SMALL, 3, seed=0)
    arguments[argument].view(-1)[len(arguments[argument].view(-1)) // 2 + 1] = value
    padding_meets_it = argument == 1
    compare(SMALL, arguments, kernels=0 if padding_meets_it else 1)
    batch_norm = [*torch.ones(4, SMALL.outputs), True]
    compare(SMALL, [*arguments, *batch_norm], trained=range(5), kernels=0, rtol=1e-4, atol=1e-4)


def test_an_empty_batch_and_a_lone_image_are_left_to_torch():
    images, weight, bias = whole_numbers(SMALL, 1, seed=0)
    compare(SMALL, [images[:0], weight, bias], kernels=0)
    compare(SMALL, [images[0], weight, bias], kernels=0)


def test_positions_beyond_what_float32_can_count():
    channels = 3
    side = 2368
    position = channels * (side * side - 3)
    assert position > 2**24
    assert position % 2 == 1  # which float32 cannot hold there
    images = torch.zeros(1, channels, side, side)
    images[0, :, -1, -3] = torch.tensor([1, 2, 3])
    images[0, :, -1, -2] = torch.tensor([10, 20, 30])  # an even position, in the next window
    weight = torch.ones(1, channels, 1, 1, requires_grad=True)
    with Watcher() as watcher:
        output = functional.max_pool2d(functional.conv2d(images, weight).relu(), 2)
    output.sum().backward()
    assert watcher.kernels_run == 1
    assert weight.grad.flatten().tolist() == [11, 22, 33]


def mean_from_a_fresh_kernel():
    dense_kernels.moments_kernel.cache_clear()
    kernel = dense_kernels.moments_kernel(1, 1, 2)
    mean, squares = torch.zeros(2, 1).numpy()
    kernel(1, torch.tensor([1.0, 5.0]).numpy(), mean, squares)
    return mean[0]


def test_the_cache_is_used_and_mends_itself(tmp_path, monkeypatch):
    monkeypatch.setenv("FEDSTUDY_KERNELS", str(tmp_path))
    assert mean_from_a_fresh_kernel() == 3
    (stored,) = tmp_path.iterdir()
    first = stored.stat().st_ino
    assert mean_from_a_fresh_kernel() == 3
    assert stored.stat().st_ino == first
    stored.write_bytes(stored.read_bytes()[:-100])
    assert mean_from_a_fresh_kernel() == 3
    assert stored.stat().st_ino != first
    monkeypatch.setattr(compiling, "_surroundings", lambda: "another processor")
    assert mean_from_a_fresh_kernel() == 3
    assert len(list(tmp_path.iterdir())) == 2


def test_a_cache_that_cannot_be_written_does_no_harm(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("FEDSTUDY_KERNELS", str(tmp_path / "file" / "kernels"))
    assert mean_from_a_fresh_kernel() == 3


def test_jobs_share_the_cache_with_kernels_for_avx2(tmp_path):
    program = """
import torch
from torch import nn
from fedstudy.training.engines.fused.engine import suits

def build():
    torch.manual_seed(0)
    return nn.Sequential(nn.Conv2d(3, 5, 3), nn.ReLU(), nn.MaxPool2d(2))

assert suits(build, torch.randn(11, 3, 9, 13), torch.zeros(11))
"""
    environment = os.environ | {
        "PYTHONPATH": str(Path(fedstudy.__file__).parents[1]),
        "FEDSTUDY_KERNELS": str(tmp_path),
        "ATEN_CPU_CAPABILITY": "avx2",
        "NUMBA_CPU_NAME": "haswell",
        "NUMBA_CPU_FEATURES": "",
    }
    files = []
    for _ in range(2):
        subprocess.run([sys.executable, "-c", program], check=True, env=environment)
        files.append({path.name: path.stat().st_ino for path in tmp_path.iterdir()})
    assert len(files[0]) == 2
    assert files[1] == files[0]
