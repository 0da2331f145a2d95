"""Train in bfloat16, where a study asks for it."""

from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch

from fedstudy.core.settings import TrainingSettings


def in_precision(settings: TrainingSettings, device: torch.device) -> AbstractContextManager[Any]:
    """Surrounds all of a client's training, so it also reaches its own loop and its own models."""
    if settings.precision == "float32":
        return nullcontext()
    # With its cache, autocast would go on using the weights as they were before the first step.
    return torch.autocast(device.type, torch.bfloat16, cache_enabled=False)
