"""Chains of convolution blocks train without autograd, and must give exactly what it would."""

import numpy as np
import pytest
import torch
from helpers import SGD, only, with_model
from idioms import IDIOMS
from torch import nn
from torch.nn import functional

from fedstudy.training.engines import convolutional
from fedstudy.training.engines.chain import read_chain
from fedstudy.training.engines.fused.engine import attach

OWN_CODE = """
import torch
from torch import nn
from torch.nn import functional
from fedstudy.training.client import Client

class Tutorial(nn.Module):
    def __init__(self):
        super().__init__()
        self.last = nn.Linear(16 * 4 * 4, 3)
        self.conv2 = nn.Conv2d(6, 16, 5)
        self.conv1 = nn.Conv2d(1, 6, 5)
        self.pool = nn.MaxPool2d(2, 2)

    def forward(self, x):
        x = self.pool(functional.relu(self.conv1(x)))
        x = functional.max_pool2d(self.conv2(x), 2).relu()
        return self.last(x.view(-1, 16 * 4 * 4))

class WithAutograd(Client):
    def loss(self, loss, weights):
        return loss
"""


@pytest.fixture
def written_out_steps(monkeypatch):
    """Gains the loss of each step that tried to do without autograd, or None if it could not."""
    losses = []
    set_gradients = convolutional._WrittenOut.set_gradients

    def recording(*arguments):
        losses.append(set_gradients(*arguments))
        return losses[-1]

    monkeypatch.setattr(convolutional._WrittenOut, "set_gradients", recording)
    return losses


@pytest.mark.parametrize(
    ("model", "training", "row"),
    [
        ("lenet", {"batch_size": 16}, {"kind": "fedavg"}),
        ("own.py:Tutorial", SGD | {"momentum": 0.9, "clip_grad_norm": 0.1}, {"kind": "fedavg"}),
        ("mnist-cnn", SGD, {"kind": "fedprox", "proximal_mu": 5}),
        ("lenet", SGD | {"lr": 1e30}, {"kind": "fedavg"}),
    ],
)
def test_a_run_is_the_same_to_the_last_bit(lab, written_out_steps, model, training, row):
    lab.write("own.py", OWN_CODE)
    keys = with_model(model) | {"training": training}
    with_autograd = keys | only(**row, client="own.py:WithAutograd")
    expected = lab.model(**with_autograd)
    assert not written_out_steps
    found = lab.model(**keys | only(**row))
    assert written_out_steps[0] is not None
    assert (None in written_out_steps) == (training.get("lr") == 1e30)  # which diverges
    for name, array in expected.items():
        np.testing.assert_array_equal(found[name], array, err_msg=name)
    rounds = [lab.run(**own)["rounds"] for own in (keys | only(**row), with_autograd)]
    np.testing.assert_equal(*([one.get("train_loss") for one in own] for own in rounds))


@pytest.mark.parametrize(("channels", "padding", "count"), [(4, 0, 1), (4, 1, 19), (64, 1, 5)])
def test_padded_and_wide_blocks_give_autograds_gradients(channels, padding, count):
    torch.manual_seed(0)
    model = nn.Sequential(
        *(nn.Conv2d(2, channels, 3, padding=padding), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Conv2d(channels, 4, 3, padding=padding), nn.MaxPool2d(2), nn.ReLU()),
        *(nn.Flatten(), nn.Linear(36 if padding else 4, 7), nn.ReLU(), nn.Linear(7, 3)),
    )
    images = torch.randn(count, 2, 12, 12)
    targets = torch.randint(3, (count,))
    written_out = convolutional._WrittenOut(read_chain(model, images), model)
    loss = written_out.set_gradients(images, targets)
    attach(model)
    expected = functional.cross_entropy(model(images), targets)
    gradients = torch.autograd.grad(expected, list(model.parameters()))
    assert torch.equal(loss, expected)
    for weight, gradient in zip(model.parameters(), gradients, strict=True):
        assert torch.equal(weight.grad, gradient)
    for unexpected in (images[:, :1], images[..., :8], images.double()):
        assert written_out.set_gradients(unexpected, targets) is None


def test_of_all_the_idioms_only_the_plain_ones_are_chains():
    images = torch.randn(4, 2, 12, 12)
    chains = [name for name, build in IDIOMS.items() if read_chain(build((2, 12, 12), 3), images)]
    assert chains == ["unchanged", "nested"]


@pytest.mark.parametrize(
    "block",
    [
        [nn.Conv2d(1, 2, 3, padding=1, padding_mode="reflect"), nn.ReLU(), nn.MaxPool2d(2)],
        [nn.Conv2d(1, 2, 3, padding=2, dilation=2), nn.ReLU(), nn.MaxPool2d(2)],
        [nn.Conv2d(1, 2, 3, padding=1, bias=False), nn.ReLU(), nn.MaxPool2d(2)],
        [nn.Conv2d(1, 2, 3, padding=1), nn.ReLU(), nn.AvgPool2d(2)],
        [nn.Conv2d(1, 2, 3, padding=1), nn.ReLU(), nn.MaxPool2d(3, 2, 1)],
        [nn.Conv2d(1, 2, 3, padding=1), nn.LeakyReLU(), nn.MaxPool2d(2)],
        [nn.Conv2d(1, 2, 3, padding=1), nn.MaxPool2d(2)],
        [nn.Conv2d(1, 2, 3, padding=1, stride=2), nn.ReLU(), nn.ReLU()],
    ],
)
def test_a_block_that_only_looks_the_same_on_blank_images_is_refused(block):
    model = nn.Sequential(*block, nn.Flatten(), nn.Linear(8, 3))
    images = torch.zeros(2, 1, 4, 4)
    assert model(images).shape == (2, 3)
    assert read_chain(model, images) is None
