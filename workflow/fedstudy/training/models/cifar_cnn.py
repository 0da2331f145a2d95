"""A CNN from Flower's examples, for 32x32 colour images."""

from torch import nn

from fedstudy.training.models.blocks import lenet_layers


def cifar_cnn(image_shape: tuple[int, int, int], num_classes: int) -> nn.Module:
    """The architecture of Flower's quickstart-pytorch example."""
    return lenet_layers(channels=3, features=400, num_classes=num_classes)
