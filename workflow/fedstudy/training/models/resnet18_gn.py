"""ResNet-18 with GroupNorm, which keeps no statistics that could differ between clients."""

from torch import nn

from fedstudy.training.models.resnet18 import residual_network

GROUPS = 2  # as in Hsieh et al. (2020) and Reddi et al. (2021)


def resnet18_gn(image_shape: tuple[int, int, int], num_classes: int) -> nn.Module:
    """GroupNorm takes the place of every BatchNorm."""
    return residual_network(image_shape, num_classes, lambda width: nn.GroupNorm(GROUPS, width))
