"""Refuse a `mean` and `std` that are on another scale than the data.

Training on such inputs fails in a way that looks like the strategy's fault.
"""

import numpy as np

from fedstudy.core.errors import UserError
from fedstudy.study.dataset_kinds import ValueSummary

# Limits on what the model would see. Well-scaled inputs have a size and a span near 1.
LARGEST_TYPICAL_SIZE = 20
LARGEST_PIXEL = 100
SMALLEST_SPAN = 0.03


def summarise(images: np.ndarray) -> ValueSummary:
    are_floats = images.dtype.kind == "f"
    white = 1 if are_floats else 255
    # Some thousand evenly spaced images give the mean and spread closely, in little memory.
    sample = images[:: 1 + len(images) // 2000]
    sample = sample.reshape(-1, images.shape[-1])
    return ValueSummary(
        are_floats=are_floats,
        lowest=float(images.min()) / white,
        highest=float(images.max()) / white,
        mean=(sample.mean(axis=0, dtype=np.float64) / white).tolist(),
        std=(sample.std(axis=0, dtype=np.float64) / white).tolist(),
    )


def check_scale(values: ValueSummary | None, mean: list[float], std: list[float]) -> None:
    """`values` is None for images that planning has not decoded, whose pixels run from 0 to 1."""
    if values is None:
        if 1 / min(std) < SMALLEST_SPAN or max(mean) > LARGEST_TYPICAL_SIZE:
            raise UserError(
                "'mean' and 'std' apply after the pixels are scaled to 0-1, but these seem to be "
                "for 0-255. Divide them by 255"
            )
        return
    offset = np.array(values.mean) - np.resize(mean, len(values.mean))
    typical_size = (np.hypot(offset, values.std) / np.resize(std, len(values.mean))).max()
    span = (values.highest - values.lowest) / min(std)
    # Dark images of 0-255 are small on average, so they are known by their range.
    is_unscaled = values.lowest >= 0 and LARGEST_PIXEL < values.highest <= 255 and max(std) <= 1
    if typical_size > LARGEST_TYPICAL_SIZE or is_unscaled:
        problem = "far too large"
    elif 0 < span < SMALLEST_SPAN:
        problem = "nearly constant"
    else:
        return
    fitting_std = [spread or 1 for spread in values.std]
    raise UserError(
        f"{_in_words(values)}. With mean {_typed(mean)} and std {_typed(std)}, the model's inputs "
        f"would be {problem}. Set 'mean: {_typed(values.mean)}' and 'std: {_typed(fitting_std)}', "
        "or save the images as uint8 from 0 to 255 or as floats from 0 to 1"
    )


def _in_words(values: ValueSummary) -> str:
    if values.are_floats:
        return (
            f"the images are floats from {values.lowest:.4g} to {values.highest:.4g}, "
            "which are used as they are"
        )
    return (
        f"the images are whole numbers from {values.lowest * 255:.0f} to "
        f"{values.highest * 255:.0f}, which are divided by 255"
    )


def _typed(numbers: list[float]) -> str:
    text = ", ".join(f"{number:.4g}" for number in numbers)
    return text if len(numbers) == 1 else f"[{text}]"
