"""The settings that training reads. They are plain dataclasses, so training needs only torch.

This file is in no key, so that a new setting redoes no run. Nothing here may compute a result.
"""

from dataclasses import dataclass

from fedstudy.core.errors import UserError

OPTIMIZERS = ("adam", "adamw", "sgd")
PRECISIONS = ("float32", "bfloat16")


@dataclass(frozen=True)
class TrainingSettings:
    """How a client trains in one round. The study sets these, and a strategy may change them."""

    optimizer: str = "adam"
    lr: float = 0.001
    momentum: float = 0.0
    weight_decay: float = 0.0
    batch_size: int = 64
    epochs: int = 1
    precision: str = "float32"
    steps: int = 0  # unless 0, in place of `epochs`
    lr_decay: float = 1.0
    cosine_rounds: int = 0  # 0 for no cosine schedule
    clip_grad_norm: float = 0.0  # 0 for no clipping

    def __post_init__(self) -> None:
        """The schema has checked a study's values, but not those that a strategy sends."""
        if self.optimizer not in OPTIMIZERS:
            self._refuse("optimizer", f"one of {', '.join(OPTIMIZERS)}")
        if self.precision not in PRECISIONS:
            self._refuse("precision", f"one of {', '.join(PRECISIONS)}")
        lowest = {"batch_size": 1, "steps": 0, "epochs": 0 if self.steps else 1, "cosine_rounds": 0}
        for key, least in lowest.items():
            if not isinstance(getattr(self, key), int) or getattr(self, key) < least:
                self._refuse(key, f"a whole number from {least} up")
        for key in ("lr", "momentum", "weight_decay", "lr_decay", "clip_grad_norm"):
            if not isinstance(getattr(self, key), int | float) or not getattr(self, key) >= 0:
                self._refuse(key, "a number from 0 up")
        if self.momentum and self.optimizer != "sgd":
            self._refuse("momentum", "0 unless the optimizer is sgd")

    def _refuse(self, key: str, expected: str) -> None:
        raise UserError(f"config['{key}'] is {getattr(self, key)!r}, but must be {expected}")


@dataclass(frozen=True)
class InputSettings:
    """How stored examples become a model's input."""

    mean: tuple[float, ...] = (0.0,)
    std: tuple[float, ...] = (1.0,)
    crop: bool = False
    flip: bool = False
