"""The fused engine against plain torch, on whole models."""

import gc
import os
import random
import subprocess
import sys
import weakref
from functools import partial
from pathlib import Path

import pytest
import torch
from idioms import IDIOMS, UNWATCHABLE, Net, pool, relu
from torch import nn
from torch.nn import functional
from torch.testing import assert_close

import fedstudy
from fedstudy.training.engines.fused import blocks
from fedstudy.training.engines.fused.dense_block import DenseBlock
from fedstudy.training.engines.fused.engine import attach, suits
from fedstudy.training.engines.fused.sparse_block import SparseBlock
from fedstudy.training.models.cifar_cnn import cifar_cnn
from fedstudy.training.models.lenet import lenet
from fedstudy.training.models.mnist_cnn import mnist_cnn

pytestmark = pytest.mark.skipif(not blocks.HAS_VECTORS, reason="the kernels need AVX2")
SHAPE = (4, 12, 12)
CLASSES = 3
close = partial(assert_close, rtol=1e-3, atol=2e-5, check_stride=True)
# These must be fast as well as right.
FUSED = """tutorial pool_first relu_in_place_first relu_in_place_last named_values second_layer
functional_without_bias python_randomness batch_norm batch_norm_frozen batch_norm_bare unchanged
masked_gradients weight_norm spectral_norm pruned frozen_weight frozen_bias
nested lazy_convolution subclassed_convolution""".split()  # noqa: SIM905


def built(factory, shape=SHAPE):
    torch.manual_seed(0)
    return factory(shape, CLASSES)


def attached(factory, shape=SHAPE):
    model = built(factory, shape)
    attach(model)
    return model


def batch(seed=1, shape=SHAPE):
    generator = torch.Generator().manual_seed(seed)
    images = torch.randn(5, *shape, generator=generator)
    return images, torch.randint(CLASSES, (5,), generator=generator)


def train(model, shape=SHAPE):
    """All that can be seen of three steps and an evaluation."""
    random.seed(0)
    optimiser = torch.optim.SGD(model.parameters(), lr=0.02, momentum=0.9)
    seen = []
    for step in range(3):
        images, labels = batch(step, shape)
        optimiser.zero_grad()
        scores = model(images)
        kept = [layer.kept for layer in model.modules() if hasattr(layer, "kept")]
        loss = functional.cross_entropy(scores, labels) + sum(k.square().mean() for k in kept)
        loss.backward()
        optimiser.step()
        seen += [scores, kept, gradients(model)]
    with torch.no_grad():
        seen.append(model.eval()(images))
    return seen, model.state_dict(), torch.get_rng_state()


def gradients(model):
    return [parameter.grad for parameter in model.parameters()]


@pytest.fixture
def kernel_calls(monkeypatch):
    """The passes that kernels finish, as "forward" or "backward"."""
    passes = []

    def counted(method):
        def run(*args):
            result = method(*args)
            if result is not None:
                passes.append(method.__name__)
            return result

        return run

    for block in (SparseBlock, DenseBlock):
        monkeypatch.setattr(block, "forward", counted(block.forward))
        monkeypatch.setattr(block, "backward", counted(block.backward))
    return passes


@pytest.mark.parametrize("name", UNWATCHABLE)
def test_suits_refuses_what_it_cannot_watch(name):
    def also_a_block(net, x):
        return built(IDIOMS[name]).features(net, x) + pool(relu(net.conv(x)))

    assert not suits(partial(built, IDIOMS[name]), *batch())
    assert not suits(partial(built, partial(Net, also_a_block)), *batch())


@pytest.mark.parametrize("name", [name for name in IDIOMS if name not in UNWATCHABLE])
def test_an_idiom_trains_as_under_plain_torch(name, kernel_calls):
    close(train(attached(IDIOMS[name])), train(built(IDIOMS[name])))
    if name in FUSED:
        assert kernel_calls == ["forward", "backward"] * 3 + ["forward"]
        assert suits(partial(built, IDIOMS[name]), *batch())


@pytest.mark.parametrize(
    ("factory", "shape"),
    [(mnist_cnn, (1, 28, 28)), (cifar_cnn, (3, 32, 32)), (lenet, (1, 28, 28))],
)
def test_the_papers_models_use_the_kernels(factory, shape, kernel_calls):
    assert suits(partial(built, factory, shape), *batch(shape=shape))
    kernel_calls.clear()
    close(train(attached(factory, shape), shape), train(built(factory, shape), shape))
    assert kernel_calls.count("forward") == 2 * 4
    assert kernel_calls.count("backward") == 2 * 3


@pytest.mark.parametrize("name", ["tutorial", "residual", "unchanged"])
def test_mistakes_are_errors_as_in_torch(name):
    model = attached(IDIOMS[name])
    images, _ = batch()
    loss = model(images).sum()
    images.zero_()
    with pytest.raises(RuntimeError, match="inplace"):
        loss.backward()
    with pytest.raises(RuntimeError, match="to have 4 channels"):
        model(images[:, :2].clone())


def test_an_interrupted_call_leaves_torch_as_it_was():
    def interrupted(net, x):
        net.kept = net.conv(x)
        raise KeyboardInterrupt

    model = attached(partial(Net, interrupted))
    images, _ = batch()
    with pytest.raises(KeyboardInterrupt):
        model(images)
    assert torch._C._len_torch_function_stack() == torch._C._len_torch_dispatch_stack() == 0
    close(model.kept, model.conv(images))


@pytest.mark.parametrize(
    "name", ["tutorial", "unchanged", "used_after_pooling", "batch_norm_used_again"]
)
@pytest.mark.parametrize("with_backward", [False, True])
def test_memory_is_freed_without_the_garbage_collector(name, with_backward):
    model = attached(IDIOMS[name])
    model(batch()[0]).sum().backward()  # compiling makes cycles of its own
    gc.disable()
    try:
        images, _ = batch()
        watched = [weakref.ref(images), weakref.ref(model)]
        loss = model(images).sum()
        if with_backward:
            loss.backward()
        else:
            del loss
        del images, model
        assert [reference() for reference in watched] == [None, None]
    finally:
        gc.enable()


def test_calls_leave_no_state_on_the_model():
    model = attached(IDIOMS["unchanged"])
    before = dict(vars(model)), dict(vars(model._compiled_call_impl))
    model(batch()[0]).sum().backward()
    assert (vars(model), vars(model._compiled_call_impl)) == before


class Named(Net):
    def forward(self, images):
        return {"scores": super().forward(images), "extra": (images.sum(), None)}


def test_suits_takes_any_form_of_output():
    factory = partial(Named, lambda net, x: pool(relu(net.conv(x))))
    assert suits(partial(built, factory), *batch())


@pytest.mark.parametrize("method", ["forward", "backward"])
def test_suits_notices_a_wrong_kernel(method, monkeypatch):
    right = getattr(SparseBlock, method)
    monkeypatch.setattr(SparseBlock, method, lambda block, x, *rest: right(block, 1.1 * x, *rest))
    assert not suits(partial(built, IDIOMS["tutorial"]), *batch())


def test_suits_refuses_a_model_that_would_not_gain():
    assert not suits(partial(built, IDIOMS["residual"]), *batch())
    assert not suits(lambda: nn.Sequential(nn.Flatten(), nn.LazyLinear(2)), *batch())


def test_a_model_without_convolutions_does_not_load_numba():
    program = """
import sys, torch
from fedstudy.training.engines.fused.engine import suits
assert not suits(lambda: torch.nn.Linear(3, 2), torch.ones(2, 3), torch.ones(2))
assert "numba" not in sys.modules
"""
    environment = os.environ | {"PYTHONPATH": str(Path(fedstudy.__file__).parents[1])}
    subprocess.run([sys.executable, "-c", program], check=True, env=environment)
