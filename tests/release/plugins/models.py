"""Models as plug-ins: functions of (image_shape, num_classes), where the shape is (C, H, W)."""

from torch import nn


def lenet(image_shape: tuple[int, int, int], num_classes: int) -> nn.Module:
    """The CNN of Flower's niid_bench baseline, for any image size."""
    return nn.Sequential(
        nn.Conv2d(image_shape[0], 6, 5),
        nn.ReLU(),
        nn.MaxPool2d(2),
        nn.Conv2d(6, 16, 5),
        nn.ReLU(),
        nn.MaxPool2d(2),
        nn.Flatten(),
        nn.LazyLinear(120),
        nn.ReLU(),
        nn.Linear(120, 84),
        nn.ReLU(),
        nn.Linear(84, num_classes),
    )


def batch_norm_cnn(image_shape: tuple[int, int, int], num_classes: int) -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(image_shape[0], 16, 3, padding=1),
        nn.BatchNorm2d(16),
        nn.ReLU(),
        nn.MaxPool2d(2),
        nn.Conv2d(16, 32, 3, padding=1),
        nn.BatchNorm2d(32),
        nn.ReLU(),
        nn.MaxPool2d(2),
        nn.Flatten(),
        nn.Dropout(0.25),
        nn.LazyLinear(num_classes),
    )


def linear(image_shape: tuple[int, int, int], num_classes: int) -> nn.Module:
    """Few parameters, so that privacy noise stays small beside the signal."""
    return nn.Sequential(nn.Flatten(), nn.LazyLinear(num_classes))
