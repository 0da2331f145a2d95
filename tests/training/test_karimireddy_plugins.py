"""The plug-ins of the study check-karimireddy."""

import runpy
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from helpers import ROOT
from torch.nn.functional import conv2d, max_pool2d

PLUGINS = runpy.run_path(str(ROOT / "studies/plugins/karimireddy.py"))


@pytest.mark.parametrize("offset", [0, -500])
def test_the_lifted_block_has_no_relu_however_low_its_values(offset):
    torch.manual_seed(0)
    block, images = PLUGINS["PooledConvolution"](2, 3, 3), torch.randn(4, 2, 8, 8)
    block.bias.data += offset
    expected = max_pool2d(conv2d(images, block.weight, block.bias), 2)
    assert expected.min() < 0
    torch.testing.assert_close(block(images), expected, atol=1e-4, rtol=0)


def test_honest_clients_hold_one_label_each_and_the_others_one_example():
    rng = np.random.default_rng(0)
    labels = rng.permutation(200) % 2
    client = PLUGINS["sorted_by_label"](SimpleNamespace(train_labels=labels), 6, rng, honest=4)
    assert [set(labels[client == n]) for n in range(4)] == [{0}, {0}, {1}, {1}]
    assert np.bincount(client)[4:].tolist() == [1, 1]
