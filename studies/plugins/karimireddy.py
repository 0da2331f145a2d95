"""The model and the split of Karimireddy, He and Jaggi (2022), for check-karimireddy.yaml."""

import numpy as np
from torch import Tensor, nn
from torch.nn.functional import conv2d, max_pool2d

from fedstudy.data.store import Dataset

LIFT = 64.0


class PooledConvolution(nn.Conv2d):
    """A convolution and 2 x 2 pooling, with no ReLU.

    The CPU kernels halve a step's time, but only take blocks with a ReLU. So the values are lifted
    to where a ReLU changes nothing, and lowered again. That costs a rounding error of 4e-6.
    """

    def forward(self, images: Tensor) -> Tensor:
        lifted = max_pool2d(conv2d(images, self.weight, self.bias + LIFT).relu(), 2)
        return lifted - LIFT if lifted.min() > 0 else max_pool2d(super().forward(images), 2)


def cnn(image_shape: tuple[int, int, int], num_classes: int) -> nn.Module:
    """As theirs, it has no ReLU after the second convolution."""
    return nn.Sequential(
        nn.Conv2d(image_shape[0], 32, 3),
        nn.ReLU(inplace=True),
        PooledConvolution(32, 64, 3),
        nn.Dropout2d(0.25),
        nn.Flatten(),
        nn.LazyLinear(128),
        nn.ReLU(),
        nn.Dropout(0.5),
        nn.Linear(128, num_classes),
    )


def sorted_by_label(
    dataset: Dataset, clients: int, rng: np.random.Generator, honest: int
) -> np.ndarray:
    """The first `honest` clients get equal slices of the examples, in the order of their labels.

    The others only mimic. Every client must hold something, so each of them gets one example.
    """
    labels = dataset.train_labels
    client = np.empty(len(labels), np.int64)
    client[np.argsort(labels, kind="stable")] = np.arange(len(labels)) * honest // len(labels)
    client[rng.choice(len(labels), clients - honest, replace=False)] = np.arange(honest, clients)
    return client
