"""Choose a device, wait for room on it, and name it."""

import math
import os
import platform
import re
import socket
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import torch

from fedstudy.core.errors import UserError
from fedstudy.core.files import lock
from fedstudy.planning.needs import GPU_DRIVER, MEGABYTE
from fedstudy.training.engines.gpu.memory import is_out_of_memory

SHARE_MB = 512  # a card's memory is handed out in shares of this size, each of which is a lock
CURE = "Install a build of torch that fits the card and its driver, as docs/cluster.md shows"


@contextmanager
def claim_device(
    wanted: str, needed_mb: int, locks: Path, notify: Callable[[str], None]
) -> Iterator[torch.device]:
    """`notify` tells the user that there is a GPU, but that `auto` cannot use it."""
    with ExitStack() as held:
        device = torch.device("cpu")
        problem = None
        if wanted != "cpu" and torch.cuda.is_available():
            cards = map(torch.cuda.get_device_properties, range(torch.cuda.device_count()))
            sizes = {str(card.uuid): card.total_memory // MEGABYTE for card in cards}
            card = claim_card(sizes, needed_mb, locks, held)
            if problem := _why_unusable(card):
                held.close()
            else:
                device = torch.device("cuda", card)
        elif wanted != "cpu" and GPU_DRIVER.exists() and os.getenv("CUDA_VISIBLE_DEVICES") != "":
            problem = _why_unavailable()
        if wanted == "cuda" and device.type != "cuda":
            advice = f"{problem}. {CURE}" if problem else "Check the driver and the GPU request"
            raise UserError(
                f"device is cuda, but torch {torch.__version__} finds no working GPU on "
                f"{socket.gethostname()}. {advice}, or set device=cpu."
            )
        if problem:
            notify(f"Training on the CPU, since torch cannot use the GPU. {problem}. {CURE}.")
        yield device


def _why_unusable(card: int) -> str | None:
    """`is_available` only counts cards. An old one fails when it is first given work."""
    try:
        torch.cuda.set_device(card)
        torch.ones(1, device="cuda").add(1).item()
    except RuntimeError as error:
        if is_out_of_memory(error):
            raise
        name = torch.cuda.get_device_name(card)
        return f"The {name} gave: {str(error).splitlines()[0]}"
    return None


def _why_unavailable() -> str:
    if not torch.version.cuda:
        return "This build of torch has no CUDA"
    return f"It is built for CUDA {torch.version.cuda}, for which the driver may be too old"


def claim_card(sizes_mb: dict[str, int], needed_mb: int, locks: Path, held: ExitStack) -> int:
    """The number of the card with the most free memory, once that is enough. `held` keeps it.

    A run that needs more than the largest card has gets that card to itself.
    """
    shares = {card: max(1, size // SHARE_MB) for card, size in sizes_mb.items()}
    needed = min(math.ceil(needed_mb / SHARE_MB), max(shares.values()))
    while True:
        with lock(locks / f"{socket.gethostname()}.turn", wait=True):
            free = [_free_shares(locks / card, count) for card, count in shares.items()]
            best = max(range(len(free)), key=lambda number: len(free[number]))
            taken = free[best][:needed] if len(free[best]) >= needed else []
            for path in taken:
                held.enter_context(lock(path, wait=False))
        if taken:
            return best
        time.sleep(1)


def _free_shares(folder: Path, count: int) -> list[Path]:
    free = []
    for path in (folder / str(number) for number in range(count)):
        with suppress(BlockingIOError), lock(path, wait=False):
            free.append(path)
    return free


def hardware_name(device: torch.device) -> str:
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    listing = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.+)", listing.read_text() if listing.exists() else "")
    return (
        f"{model[1] if model else platform.machine()} ({torch.backends.cpu.get_cpu_capability()})"
    )
