"""The two-layer network of McMahan et al. (2017), which they call 2NN."""

import math

from torch import nn

WIDTH = 200


def mlp(input_shape: tuple[int, ...], num_classes: int) -> nn.Module:
    """On MNIST, its layers have 784, 200, 200 and 10 units."""
    return nn.Sequential(
        nn.Flatten(),
        nn.Linear(math.prod(input_shape), WIDTH),
        nn.ReLU(),
        nn.Linear(WIDTH, WIDTH),
        nn.ReLU(),
        nn.Linear(WIDTH, num_classes),
    )
