"""Models as people write them, which fedstudy gets as plug-ins."""

import math

from torch import Tensor, nn
from torch.nn import functional

Shape = tuple[int, int, int]


class TutorialLeNet(nn.Module):
    """The network of PyTorch's own tutorial, for 28x28 images."""

    def __init__(self, image_shape: Shape, num_classes: int) -> None:
        super().__init__()
        self.conv1 = nn.Conv2d(image_shape[0], 6, 5)
        self.pool = nn.MaxPool2d(2, 2)
        self.conv2 = nn.Conv2d(6, 16, 5)
        self.fc1 = nn.Linear(16 * 4 * 4, 120)
        self.fc2 = nn.Linear(120, 84)
        self.fc3 = nn.Linear(84, num_classes)

    def forward(self, x: Tensor) -> Tensor:
        x = self.pool(functional.relu(self.conv1(x)))
        x = self.pool(functional.relu(self.conv2(x)))
        x = x.view(-1, 16 * 4 * 4)
        x = functional.relu(self.fc1(x))
        x = functional.relu(self.fc2(x))
        return self.fc3(x)


class HandWrittenMlp(nn.Module):
    """The layers of `mlp`, in a class of the user's own."""

    def __init__(self, image_shape: Shape, num_classes: int) -> None:
        super().__init__()
        self.fc1 = nn.Linear(math.prod(image_shape), 200)
        self.fc2 = nn.Linear(200, 200)
        self.fc3 = nn.Linear(200, num_classes)

    def forward(self, x: Tensor) -> Tensor:
        x = functional.relu(self.fc1(x.flatten(1)))
        x = functional.relu(self.fc2(x))
        return self.fc3(x)


def pfl_cnn(image_shape: Shape, num_classes: int) -> nn.Module:
    """The CNN of pfl-research's CIFAR-10 benchmark."""
    channels, height, width = image_shape
    return nn.Sequential(
        nn.Conv2d(channels, 32, 3),
        nn.ReLU(),
        nn.Conv2d(32, 64, 3),
        nn.ReLU(),
        nn.MaxPool2d(2),
        nn.Dropout(0.25),
        nn.Flatten(),
        nn.Linear(64 * (height // 2 - 2) * (width // 2 - 2), 128),
        nn.ReLU(),
        nn.Dropout(0.5),
        nn.Linear(128, num_classes),
    )


def tanh_mlp(image_shape: Shape, num_classes: int) -> nn.Module:
    return nn.Sequential(
        nn.Flatten(),
        nn.LazyLinear(64),
        nn.LayerNorm(64),
        nn.Tanh(),
        nn.Linear(64, num_classes),
    )


def strided_cnn(image_shape: Shape, num_classes: int) -> nn.Module:
    """It has no pooling, so fedstudy's kernels do not apply."""
    return nn.Sequential(
        nn.Conv2d(image_shape[0], 16, 3, stride=2, padding=1),
        nn.GELU(),
        nn.Conv2d(16, 32, 3, stride=2, padding=1),
        nn.GELU(),
        nn.Flatten(),
        nn.LazyLinear(num_classes),
    )
