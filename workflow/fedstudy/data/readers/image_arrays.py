"""Images that are given as an array."""

import numpy as np

from fedstudy.core.errors import UserError

# Dividing only one of the two sets by 255 makes them differ far more than this.
MOST_SCALE_RATIO = 20


def as_images(images: np.ndarray, name: str) -> np.ndarray:
    if images.ndim not in (3, 4) or images.size == 0 or images.dtype.kind not in "uif":
        raise UserError(
            f"{name} must hold numbers shaped (example, height, width[, channel]), "
            f"not {images.dtype} shaped {images.shape}"
        )
    if images.ndim == 3:
        images = images[..., None]
    if images.shape[1] in (1, 3) and images.shape[3] > 4:  # torch's order
        images = images.transpose(0, 2, 3, 1)
    elif images.shape[1] in (2, 4) and images.shape[2] == images.shape[3] > 4:
        raise UserError(
            f"{name} is shaped {images.shape}, so it seems to have its channels second. "
            "Put them last, with .transpose(0, 2, 3, 1)"
        )
    if images.dtype.kind == "f":
        with np.errstate(over="ignore"):  # what float32 cannot hold becomes infinite
            images = images.astype(np.float32, copy=False)
        if not np.isfinite(images).all():
            raise UserError(f"{name} holds NaN or infinity")
        return images
    if images.min() < 0 or images.max() > 255:
        raise UserError(f"{name} holds whole numbers outside 0 to 255; save them as floats")
    return images.astype(np.uint8, copy=False)


def require_alike(train: np.ndarray, test: np.ndarray) -> None:
    if train.shape[1:] != test.shape[1:] or train.dtype != test.dtype:
        raise UserError(
            "x_train and x_test must hold images of one shape and type, not "
            f"{train.shape[1:]} {train.dtype} and {test.shape[1:]} {test.dtype}"
        )
    smaller, larger = sorted(np.abs(images).mean(dtype=np.float64) for images in (train, test))
    if larger > MOST_SCALE_RATIO * smaller:
        raise UserError(
            f"x_train runs from {train.min():g} to {train.max():g}, but x_test from "
            f"{test.min():g} to {test.max():g}. Scale both in the same way"
        )
