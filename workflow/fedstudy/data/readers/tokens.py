"""Sequences of token numbers, and the targets for predicting the next one."""

import numpy as np

from fedstudy.core.errors import UserError
from fedstudy.core.forms import UNSCORED
from fedstudy.data.readers.options import Options
from fedstudy.study.datasets import MOST_TOKENS


def as_tokens(array: np.ndarray, name: str) -> np.ndarray:
    if array.ndim != 2 or array.size == 0 or array.dtype.kind not in "iu":
        raise UserError(
            f"as tokens, {name} must hold whole numbers shaped (example, position), "
            f"not {array.dtype} shaped {array.shape}"
        )
    if array.min() < 0 or array.max() >= MOST_TOKENS:
        raise UserError(
            f"{name} runs from {array.min()} to {array.max()}, but tokens are numbered from 0 to "
            f"at most {MOST_TOKENS - 1:,}"
        )
    return array.astype(np.int32, copy=False)


def vocabulary_of(arrays: list[np.ndarray], options: Options) -> int:
    largest = max(options.padding or 0, *(int(array.max()) for array in arrays))
    if options.vocabulary and largest >= options.vocabulary:
        raise UserError(f"there is a token {largest}, so 'vocabulary' must be above that")
    return options.vocabulary or largest + 1


def with_next_tokens(
    tokens: np.ndarray, given: np.ndarray | None, name: str, padding: int | None
) -> tuple[np.ndarray, np.ndarray]:
    """The inputs, and each position's target. `given` are the labels called `name`, if any."""
    if given is None:
        tokens, targets = tokens[:, :-1], tokens[:, 1:]
    elif given.shape in ((len(tokens),), (len(tokens), 1)):  # the token after each sequence
        targets = np.column_stack([tokens[:, 1:], as_tokens(given.reshape(-1, 1), name)])
    elif given.shape == tokens.shape:
        as_tokens(np.where(given == UNSCORED, 0, given), name)
        targets = given
    else:
        raise UserError(
            f"{name} must hold a token for each sequence or for each position of {tokens.shape}, "
            f"not {given.shape}"
        )
    targets = targets.astype(np.int64)
    if padding is not None:
        targets[targets == padding] = UNSCORED
    is_scored = targets != UNSCORED
    if not is_scored.any(axis=1).all():
        empty = is_scored.any(axis=1).argmin()
        raise UserError(f"sequence {empty} has no next token to predict in {name}. Remove it")
    if given is not None and (targets == tokens)[is_scored].all():
        raise UserError(
            f"{name} repeats the inputs, so there is nothing to predict. Leave it out, or give the "
            "token that follows each position"
        )
    return tokens, targets
