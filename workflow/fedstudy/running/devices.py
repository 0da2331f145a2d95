"""Choose a device, make it repeatable and name it."""

import os
import platform
import re
import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import BinaryIO

import torch

from fedstudy.core.errors import UserError
from fedstudy.core.files import lock


@contextmanager
def claim_device(wanted: str, locks: Path) -> Iterator[torch.device]:
    torch.set_num_threads(1)
    if wanted == "cpu" or (wanted == "auto" and not torch.cuda.is_available()):
        torch.set_flush_denormal(True)  # Adam's moments for dead units decay into slow denormals
        try:
            yield torch.device("cpu")
        finally:
            torch.set_flush_denormal(False)
        return
    if not torch.cuda.is_available():
        raise UserError(
            f"device is cuda, but torch {torch.__version__} finds no working GPU on "
            f"{socket.gethostname()}. Check the driver and the GPU request, or set device=cpu."
        )
    card, slot = claim_card(torch.cuda.device_count(), locks)
    with slot:
        os.environ["CUBLAS_WORKSPACE_CONFIG"] = ":4096:8"
        torch.use_deterministic_algorithms(True, warn_only=True)
        torch.utils.deterministic.fill_uninitialized_memory = False  # type: ignore[attr-defined]
        torch.backends.cudnn.deterministic = True
        torch.backends.cudnn.allow_tf32 = False  # float32, as on a CPU
        torch.cuda.set_device(card)
        yield torch.device("cuda", card)


def claim_card(cards: int, locks: Path) -> tuple[int, BinaryIO]:
    """Every card gets a job before any gets a second."""
    for slot in count():
        with suppress(BlockingIOError):
            return slot % cards, lock(locks / f"{socket.gethostname()}-{slot}", wait=False)
    raise AssertionError


def hardware_name(device: torch.device) -> str:
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    listing = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.+)", listing.read_text() if listing.exists() else "")
    return (
        f"{model[1] if model else platform.machine()} ({torch.backends.cpu.get_cpu_capability()})"
    )
