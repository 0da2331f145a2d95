"""The learning rate of each round."""

import math
from dataclasses import replace

from fedstudy.core.settings import TrainingSettings


def in_round(settings: TrainingSettings, number: int) -> TrainingSettings:
    """The settings with the round's own `lr`. It never depends on how long the run lasts."""
    lr = settings.lr * settings.lr_decay ** (number - 1)
    if settings.cosine_rounds:
        progress = (min(number, settings.cosine_rounds) - 1) / settings.cosine_rounds
        lr *= (1 + math.cos(math.pi * progress)) / 2
    return replace(settings, lr=lr)
