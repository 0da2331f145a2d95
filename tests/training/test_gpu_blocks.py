"""The GPU's block kernels against torch. Without a card, Triton's interpreter runs them."""

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional

from fedstudy.training.engines.gpu import blocks
from fedstudy.training.engines.gpu import engine as gpu
from fedstudy.training.models.cnn import cnn
from fedstudy.training.models.lenet import lenet

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


def by_torch(images, weight, bias):
    """In float64, one client after another."""
    arrays = zip(images.double(), weight.double(), bias.double(), strict=True)
    return torch.stack([functional.max_pool2d(torch.conv2d(*own), 2).relu() for own in arrays])


def assert_same_block(*arrays):
    arrays = [array.to(DEVICE).requires_grad_() for array in arrays]
    found, expected = blocks.Block.apply(*arrays), by_torch(*arrays).float()
    errors = torch.randn_like(expected)
    torch.testing.assert_close(found, expected, rtol=1e-4, atol=1e-4)
    ours, theirs = (torch.autograd.grad(output, arrays, errors) for output in (found, expected))
    torch.testing.assert_close(ours, theirs, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("seed", range(5))
def test_a_block_of_any_shape_has_torchs_values_and_gradients(seed):
    rng = np.random.default_rng(seed)
    torch.manual_seed(seed)
    clients, examples, channels, size = map(int, rng.integers(1, [3, 4, 7, 6]))
    outputs = int(rng.integers(1, 40))
    height, width = map(int, size + rng.integers(1, 10, size=2))
    assert_same_block(
        torch.randn(clients, examples, channels, height, width),
        torch.randn(clients, outputs, channels, size, size),
        torch.randn(clients, outputs),
    )


def test_equal_corners_give_their_gradient_to_the_first_as_in_torch():
    assert_same_block(torch.ones(1, 2, 1, 6, 6), torch.ones(1, 3, 1, 3, 3), torch.zeros(1, 3))


def test_a_program_may_sum_the_gradients_of_many_cells(monkeypatch):
    monkeypatch.setattr(blocks, "MOST_SHARES", 2)
    torch.manual_seed(0)
    assert_same_block(torch.randn(1, 3, 1, 18, 18), torch.randn(1, 2, 1, 3, 3), torch.randn(1, 2))


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_a_value_that_is_not_a_number_spreads_as_in_torch_and_spares_other_clients():
    images = torch.ones(2, 1, 1, 8, 8, device=DEVICE)
    images[0, 0, 0, 3, 3] = torch.nan
    layer = torch.ones(2, 2, 1, 3, 3, device=DEVICE), torch.zeros(2, 2, device=DEVICE)
    expected = by_torch(images, *layer).float()
    assert expected[0].isnan().any() and expected[1].isfinite().all()
    torch.testing.assert_close(blocks.Block.apply(images, *layer), expected, equal_nan=True)


def wide(shape, classes):
    block = [nn.Conv2d(shape[0], blocks.MOST_CHANNELS + 1, 15), nn.MaxPool2d(2), nn.ReLU()]
    return nn.Sequential(*block, nn.Flatten(), nn.Linear(blocks.MOST_CHANNELS + 1, classes))


def dense(shape, classes):
    return nn.Sequential(nn.Flatten(), nn.Linear(np.prod(shape), classes))


@pytest.mark.parametrize("factory", [lenet, cnn, wide, dense])
def test_only_chains_of_narrow_blocks_get_the_kernels(monkeypatch, factory):
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    torch.manual_seed(0)
    inputs = torch.randn(2, 1, 16, 16, device=DEVICE)
    scores = gpu.fused_scores(lambda: factory((1, 16, 16), 3).to(DEVICE), inputs)
    assert (scores is not None) == (factory in (lenet, cnn))


@pytest.mark.parametrize("fault", [RuntimeError("no C compiler"), torch.OutOfMemoryError()])
def test_only_a_full_card_stops_a_run_when_triton_fails(monkeypatch, fault):
    def fail(*_):
        raise fault

    monkeypatch.setattr(blocks.Block, "apply", fail)
    is_full = isinstance(fault, torch.OutOfMemoryError)
    inputs = torch.randn(2, 1, 16, 16, device=DEVICE)
    with pytest.raises(type(fault)) if is_full else pytest.warns(match="no C compiler"):
        assert gpu.fused_scores(lambda: lenet((1, 16, 16), 3).to(DEVICE), inputs) is None
