"""The settings that training reads. They are plain dataclasses, so training needs only torch."""

from dataclasses import dataclass

from fedstudy.core.errors import UserError

OPTIMIZERS = ("adam", "sgd")
PRECISIONS = ("float32", "bfloat16")
SGD_ONLY = ("momentum", "weight_decay")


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

    def __post_init__(self) -> None:
        """The schema has checked a study's values, but not those that a strategy sends."""
        if self.optimizer not in OPTIMIZERS:
            self._refuse("optimizer", f"one of {', '.join(OPTIMIZERS)}")
        if self.precision not in PRECISIONS:
            self._refuse("precision", f"one of {', '.join(PRECISIONS)}")
        for key in ("batch_size", "epochs"):
            if not isinstance(getattr(self, key), int) or getattr(self, key) < 1:
                self._refuse(key, "a whole number from 1 up")
        for key in ("lr", "momentum", "weight_decay"):
            if not isinstance(getattr(self, key), int | float) or not getattr(self, key) >= 0:
                self._refuse(key, "a number from 0 up")
        for key in SGD_ONLY:
            if getattr(self, key) and self.optimizer != "sgd":
                self._refuse(key, "0 unless the optimizer is sgd")

    def _refuse(self, key: str, expected: str) -> None:
        raise UserError(f"config['{key}'] is {getattr(self, key)!r}, but must be {expected}")


@dataclass(frozen=True)
class InputSettings:
    """How stored examples become a model's input."""

    mean: tuple[float, ...] = (0.0,)
    std: tuple[float, ...] = (1.0,)
    crop: bool = False
    flip: bool = False
