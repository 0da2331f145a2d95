"""LeNet-5 with ReLU and max-pooling (LeCun et al., 1998), for images of 16x16 or more."""

from torch import nn

from fedstudy.training.models.blocks import lenet_layers


def lenet(image_shape: tuple[int, int, int], num_classes: int) -> nn.Module:
    """On 28x28 grey images, this is the model of Flower's step-by-step tutorial."""
    channels, height, width = image_shape
    return lenet_layers(channels, 16 * _pooled(height) * _pooled(width), num_classes)


def _pooled(side: int) -> int:
    """What two 5x5 convolutions, each followed by 2x2 pooling, leave of an image's side."""
    return ((side - 4) // 2 - 4) // 2
