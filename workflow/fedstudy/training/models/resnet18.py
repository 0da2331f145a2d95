"""ResNet-18 (He et al., 2016)."""

from collections import OrderedDict
from collections.abc import Callable

from torch import Tensor, nn

Norm = Callable[[int], nn.Module]  # makes a normalisation layer for a number of channels
WIDTHS = (64, 128, 256, 512)  # of the four stages
LARGEST_SMALL_SIDE = 64


class Block(nn.Module):
    """Two 3x3 convolutions, whose result is added to their input."""

    def __init__(self, inputs: int, outputs: int, stride: int, norm: Norm) -> None:
        super().__init__()
        self.conv1 = nn.Conv2d(inputs, outputs, 3, stride, padding=1, bias=False)
        self.bn1 = norm(outputs)
        self.conv2 = nn.Conv2d(outputs, outputs, 3, padding=1, bias=False)
        self.bn2 = norm(outputs)
        self.downsample = nn.Sequential()
        if stride > 1:
            self.downsample.append(nn.Conv2d(inputs, outputs, 1, stride, bias=False))
            self.downsample.append(norm(outputs))

    def forward(self, images: Tensor) -> Tensor:
        hidden = self.bn1(self.conv1(images)).relu_()
        return (self.bn2(self.conv2(hidden)) + self.downsample(images)).relu_()


def resnet18(image_shape: tuple[int, int, int], num_classes: int) -> nn.Module:
    """With BatchNorm."""
    return residual_network(image_shape, num_classes, nn.BatchNorm2d)


def residual_network(image_shape: tuple[int, int, int], num_classes: int, norm: Norm) -> nn.Module:
    """Its weights have the names of torchvision's, and start as torch's layers do by default."""
    layers = _stem(image_shape, norm)
    inputs = WIDTHS[0]
    for stage, width in enumerate(WIDTHS, start=1):
        first = Block(inputs, width, stride=1 if stage == 1 else 2, norm=norm)
        layers[f"layer{stage}"] = nn.Sequential(first, Block(width, width, stride=1, norm=norm))
        inputs = width
    layers["avgpool"] = nn.AdaptiveAvgPool2d(1)
    layers["flatten"] = nn.Flatten()
    layers["fc"] = nn.Linear(inputs, num_classes)
    return nn.Sequential(OrderedDict(layers))


def _stem(image_shape: tuple[int, int, int], norm: Norm) -> dict[str, nn.Module]:
    """A large image is shrunk to a quarter of its side. A small one, as in CIFAR, is left whole."""
    channels, height, width = image_shape
    is_small = max(height, width) <= LARGEST_SMALL_SIDE
    size, stride = (3, 1) if is_small else (7, 2)
    return {
        "conv1": nn.Conv2d(channels, WIDTHS[0], size, stride, padding=size // 2, bias=False),
        "bn1": norm(WIDTHS[0]),
        "relu": nn.ReLU(inplace=True),
        "maxpool": nn.Identity() if is_small else nn.MaxPool2d(3, stride=2, padding=1),
    }
