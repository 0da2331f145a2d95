"""`fedstudy clean`: show what takes space in the cache, and delete what no study's folder needs."""

import os
import shutil
from pathlib import Path

from rich.filesize import decimal

from fedstudy.commands.needed import Needed
from fedstudy.core.errors import UserError
from fedstudy.core.files import lock
from fedstudy.planning.layout import Cache
from fedstudy.render.formats.widths import in_columns

# What each kind is called, and where its items lie. Anything else in the cache is left alone.
KEY = "[0-9a-f]" * 20
KINDS = {
    "Runs": [f"runs/{KEY}"],
    "Decoded datasets": [f"datasets/{KEY}"],
    "Partitions": [f"partitions/{KEY}.npz"],
    "Copies of the code": [f"code/{KEY}"],
    "Plans and logs": ["jobs/*", "logs/*/*", f"plans/{KEY}.json"],
    "Trials and checksums": [f"estimates/{KEY}*.json", f"memos/{KEY}"],
}


def clean(results_dir: Path, *, delete: bool) -> str:
    """Returns what to print."""
    cache = Cache(results_dir / "cache")
    if not cache.workspaces.is_dir() and not (cache.root / "runs").is_dir():
        raise UserError(f"{results_dir} holds no cache. Name a study file, or its results_dir")
    if not delete:
        text, unneeded = _survey(results_dir, cache)
        advice = "Nothing was deleted. To delete what is not needed, add --delete."
        return f"{text}\n\n{advice if unneeded else 'There is nothing to delete.'}"
    try:
        held = lock(cache.lock, wait=False)
    except BlockingIOError:
        raise UserError(
            f"a study or one of its jobs is running in {results_dir}, so nothing was deleted"
        ) from None
    with held:
        text, unneeded = _survey(results_dir, cache)
        for path in unneeded:
            if path.is_dir() and not path.is_symlink():
                shutil.rmtree(path)
            else:
                path.unlink()
    return f"{text}\n\nDeleted {decimal(sum(unneeded.values()))}."


def _survey(results_dir: Path, cache: Cache) -> tuple[str, dict[Path, int]]:
    """The tables to show, and the bytes of each item that is not needed."""
    needed = Needed(results_dir, cache)
    sizes: dict[Path, int] = {}
    by_kind = [(f"In {cache.root}", "Needed", "Not needed")]
    for kind, patterns in KINDS.items():
        items = {path: _size(path) for pattern in patterns for path in cache.root.glob(pattern)}
        kept = [size for path, size in items.items() if path in needed.paths]
        spare = [size for path, size in items.items() if path not in needed.paths]
        by_kind.append((kind, _amount(kept), _amount(spare)))
        sizes |= items
    by_folder = [("Study's folder", "Its own files", "What it needs of the cache")]
    for folder, paths in needed.by_folder.items():
        in_cache = sum(sizes.get(path, 0) for path in paths)
        by_folder.append((str(folder), decimal(_size(folder)), decimal(in_cache)))
    text = "\n".join([*in_columns(by_folder), "", *in_columns(by_kind)])
    return text, {path: size for path, size in sizes.items() if path not in needed.paths}


def _amount(sizes: list[int]) -> str:
    return f"{decimal(sum(sizes))} ({len(sizes):,})" if sizes else "-"


def _size(path: Path) -> int:
    """A running study replaces files all the time, so one may vanish before it is measured."""
    inner = [Path(folder, name) for folder, _, names in os.walk(path) for name in names]
    total = 0
    for file in inner if path.is_dir() else [path]:
        try:
            total += file.lstat().st_size
        except FileNotFoundError:
            continue
    return total
