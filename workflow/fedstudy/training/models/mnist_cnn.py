"""A CNN from Flower's examples, for 28x28 grey images."""

from torch import nn

from fedstudy.training.models.blocks import convolution_block


def mnist_cnn(image_shape: tuple[int, int, int], num_classes: int) -> nn.Module:
    """The architecture of Flower's advanced-pytorch example."""
    return nn.Sequential(
        *convolution_block(1, 16),
        *convolution_block(16, 32),
        nn.Flatten(),
        nn.Linear(512, 128),
        nn.ReLU(),
        nn.Linear(128, num_classes),
    )
