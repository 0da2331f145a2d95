"""Choose a device, and name it."""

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
    if wanted == "cpu" or (wanted == "auto" and not torch.cuda.is_available()):
        yield torch.device("cpu")
        return
    if not torch.cuda.is_available():
        raise UserError(
            f"device is cuda, but torch {torch.__version__} finds no working GPU on "
            f"{socket.gethostname()}. Check the driver and the GPU request, or set device=cpu."
        )
    card, slot = claim_card(torch.cuda.device_count(), locks)
    with slot:
        torch.cuda.set_device(card)
        yield torch.device("cuda", card)


def claim_card(cards: int, locks: Path) -> tuple[int, BinaryIO]:
    """A card, and the lock that holds our place on it. Jobs spread evenly over the cards."""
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
