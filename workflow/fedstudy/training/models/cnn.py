"""A small CNN for images of any size."""

from torch import nn

WIDTHS = (16, 32, 64)  # of the blocks; any further ones are as wide as the last
LARGEST_SIDE = 8  # of the last block's output


def cnn(image_shape: tuple[int, int, int], num_classes: int) -> nn.Module:
    """Blocks of 3x3 convolution, pooling and ReLU halve the image until it is small."""
    channels, height, width = image_shape
    layers: list[nn.Module] = []
    blocks = 0
    while max(height, width) > LARGEST_SIDE and min(height, width) >= 2:
        outputs = WIDTHS[min(blocks, len(WIDTHS) - 1)]
        layers += [nn.Conv2d(channels, outputs, 3, padding=1), nn.MaxPool2d(2), nn.ReLU()]
        channels = outputs
        height //= 2
        width //= 2
        blocks += 1
    features = channels * height * width
    head = [nn.Flatten(), nn.Linear(features, 128), nn.ReLU(), nn.Linear(128, num_classes)]
    return nn.Sequential(*layers, *head)
