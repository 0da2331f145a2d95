"""The parts of a run's spec that training reads. Plain dataclasses, so it needs only torch."""

from dataclasses import dataclass


@dataclass(frozen=True)
class TrainingSettings:
    optimizer: str = "adam"
    lr: float = 0.001
    momentum: float = 0.0
    weight_decay: float = 0.0
    batch_size: int = 64
    epochs: int = 1


@dataclass(frozen=True)
class InputSettings:
    mean: tuple[float, ...] = (0.0,)
    std: tuple[float, ...] = (1.0,)
    crop: bool = False
    flip: bool = False
