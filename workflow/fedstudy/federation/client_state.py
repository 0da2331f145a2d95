"""What a client keeps between rounds, stored in its Flower Context."""

import io
from typing import Any, cast

import cloudpickle
import torch
from flwr.app import ConfigRecord, RecordDict

from fedstudy.federation.messages import from_record, to_arrays, to_record, to_weights
from fedstudy.training.client import Weights

STATE = "state"
PERSONAL = "personal"


def load_state(stored: RecordDict, device: torch.device) -> tuple[dict[str, Any], Weights]:
    """The client's `state`, and its personal weights."""
    personal = to_weights(from_record(stored.get(PERSONAL, {})), device)
    if STATE not in stored:
        return {}, personal
    saved = io.BytesIO(cast(bytes, stored.config_records[STATE][STATE]))
    return torch.load(saved, map_location=device, weights_only=False), personal


def save_state(stored: RecordDict, state: dict[str, Any], personal: Weights) -> None:
    """`state` is pickled every round, so a resumed run sees exactly what an unbroken one does."""
    stored.pop(STATE, None)
    if state:
        detached = {k: v.detach() if isinstance(v, torch.Tensor) else v for k, v in state.items()}
        saved = io.BytesIO()
        torch.save(detached, saved, pickle_module=cloudpickle)
        stored[STATE] = ConfigRecord({STATE: saved.getvalue()})
    if personal:
        stored[PERSONAL] = to_record(to_arrays(personal))
