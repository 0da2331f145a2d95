"""Feature skew by turning each client's images (Ghosh et al., 2020)."""

import math

import numpy as np
import torch
from torch.nn import functional


def rotate(
    images: np.ndarray, client: int, clients: int, rng: np.random.Generator, angles: list[float]
) -> np.ndarray:
    """Clients take the `angles` in turn: degrees anticlockwise. Empty corners become 0."""
    angle = math.radians(angles[client % len(angles)])
    cos, sin = math.cos(angle), math.sin(angle)
    _, height, width, _ = images.shape
    # Where each pixel comes from, on axes that run from -1 to 1 whatever the image's proportions.
    origin = torch.tensor([[[cos, -sin * height / width, 0], [sin * width / height, cos, 0]]])
    grid = functional.affine_grid(origin, [1, 1, height, width], align_corners=False)
    values = torch.from_numpy(images).permute(0, 3, 1, 2).float()
    turned = functional.grid_sample(
        values, grid.expand(len(images), -1, -1, -1), align_corners=False
    )
    result = turned.permute(0, 2, 3, 1).numpy()
    return result.round().astype(np.uint8) if images.dtype == np.uint8 else result
