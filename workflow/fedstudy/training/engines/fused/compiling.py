"""Compile kernels, and keep them in the folder that FEDSTUDY_KERNELS names, if it is set.

Numba's own cache numbers a function's versions in a shared index, so two processes that save at
once can mix them up. Here each kernel has a file of its own, named by all that it depends on.
"""

import hashlib
import os
import pickle
import sys
import uuid
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import llvmlite
import numba
import numpy as np
from numba.core import serialize
from numba.core.compiler import CompileResult
from numba.core.registry import cpu_target

from fedstudy.training.engines.fused.simd import LANES

FLOATS = "float32[::1]"
INTEGERS = "int32[::1]"
CHECKSUM_BYTES = hashlib.sha256().digest_size
Kernel = Callable[..., Any]


def compiled(signature: str) -> Callable[[Callable[..., Kernel]], Callable[..., Kernel]]:
    """Decorates a function that makes a kernel for given sizes, to compile each kernel once."""

    def decorate(make: Callable[..., Kernel]) -> Callable[..., Kernel]:
        return cache(lambda *sizes: _load_or_compile(make(*sizes), sizes, signature))

    return decorate


def _load_or_compile(function: Any, sizes: tuple[Any, ...], signature: str) -> Kernel:
    key = hashlib.sha256(repr((function.__qualname__, sizes, _surroundings())).encode()).hexdigest()
    # Machine code is linked by name, so kernels from different processes must not share one.
    function.__qualname__ = f"{function.__name__}_{key}"
    kernel = numba.njit(error_model="numpy")(function)
    folder = os.environ.get("FEDSTUDY_KERNELS")
    path = Path(folder, f"{key}.kernel") if folder else None
    stored = _read(path) if path else None
    if stored:
        kernel.targetctx.refresh()
        kernel.add_overload(CompileResult._rebuild(kernel.targetctx, *pickle.loads(stored)))
    else:
        kernel.compile(signature)
        if path:
            (result,) = kernel.overloads.values()
            _write(path, serialize.dumps(result._reduce()))
    kernel.disable_compile()
    return kernel


@cache
def _surroundings() -> tuple[Any, ...]:
    """What the machine code depends on, besides the kernel's sizes."""
    sources = [path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py"))]
    processor = cpu_target.target_context.codegen().magic_tuple()
    versions = (sys.version, numba.__version__, llvmlite.__version__, np.__version__)
    return hashlib.sha256(b"".join(sources)).hexdigest(), processor, LANES, versions


def _read(path: Path) -> bytes | None:
    """None if the file is missing or damaged."""
    try:
        content = path.read_bytes()
    except OSError:
        return None
    payload = content[CHECKSUM_BYTES:]
    return payload if hashlib.sha256(payload).digest() == content[:CHECKSUM_BYTES] else None


def _write(path: Path, payload: bytes) -> None:
    """Whole or not at all. A folder that cannot be written only costs the next job a compile."""
    unfinished = path.with_suffix(f".{uuid.uuid4().hex}.part")
    with suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            unfinished.write_bytes(hashlib.sha256(payload).digest() + payload)
            unfinished.replace(path)
        finally:
            unfinished.unlink(missing_ok=True)
