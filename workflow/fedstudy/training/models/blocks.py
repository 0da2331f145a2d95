"""Layers that several built-in models share."""

from torch import nn


def convolution_block(inputs: int, outputs: int) -> list[nn.Module]:
    # Pooling before ReLU gives the same values as after it, and leaves ReLU a quarter of the work.
    return [nn.Conv2d(inputs, outputs, 5), nn.MaxPool2d(2), nn.ReLU()]


def lenet_layers(channels: int, features: int, num_classes: int) -> nn.Sequential:
    """`features` is the number of values that the two convolution blocks leave of an image."""
    return nn.Sequential(
        *convolution_block(channels, 6),
        *convolution_block(6, 16),
        nn.Flatten(),
        nn.Linear(features, 120),
        nn.ReLU(),
        nn.Linear(120, 84),
        nn.ReLU(),
        nn.Linear(84, num_classes),
    )
