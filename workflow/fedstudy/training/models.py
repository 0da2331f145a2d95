"""The built-in CNNs. Like any model, each is a function of (image_shape, num_classes)."""

from torch import nn


def mnist_cnn(image_shape: tuple[int, int, int], num_classes: int) -> nn.Module:
    """The architecture of Flower's advanced-pytorch example."""
    return nn.Sequential(
        *_block(1, 16),
        *_block(16, 32),
        nn.Flatten(),
        nn.Linear(512, 128),
        nn.ReLU(),
        nn.Linear(128, num_classes),
    )


def cifar_cnn(image_shape: tuple[int, int, int], num_classes: int) -> nn.Module:
    """The architecture of Flower's quickstart-pytorch example."""
    return nn.Sequential(
        *_block(3, 6),
        *_block(6, 16),
        nn.Flatten(),
        nn.Linear(400, 120),
        nn.ReLU(),
        nn.Linear(120, 84),
        nn.ReLU(),
        nn.Linear(84, num_classes),
    )


def lenet(image_shape: tuple[int, int, int], num_classes: int) -> nn.Module:
    """The architecture of Flower's step-by-step tutorial."""
    return nn.Sequential(
        *_block(1, 6),
        *_block(6, 16),
        nn.Flatten(),
        nn.Linear(256, 120),
        nn.ReLU(),
        nn.Linear(120, 84),
        nn.ReLU(),
        nn.Linear(84, num_classes),
    )


def _block(inputs: int, outputs: int) -> list[nn.Module]:
    # Pooling before ReLU is the same function as after, on a quarter of the values.
    return [nn.Conv2d(inputs, outputs, 5), nn.MaxPool2d(2), nn.ReLU()]
