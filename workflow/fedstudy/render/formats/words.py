"""Lists and counts within a sentence."""

from collections.abc import Iterable


def listed(parts: Iterable[str], joined_by: str = "and") -> str:
    """Such as "A, B and C"."""
    *first, last = parts
    return f"{', '.join(first)} {joined_by} {last}" if first else last


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
