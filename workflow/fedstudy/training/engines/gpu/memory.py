"""Recognise that a card is full."""

import torch


def is_out_of_memory(error: BaseException) -> bool:
    """torch, CUDA and cuBLAS each report it in a way of their own.

    It must never be taken for a reason to use another engine, or a run's numbers would depend on
    how crowded its card was.
    """
    text = str(error).lower()
    is_named = "out of memory" in text or "alloc_failed" in text
    return is_named or isinstance(error, torch.OutOfMemoryError | MemoryError)
