"""Identify a dataset without decoding it, and decode it when a job asks."""

import hashlib
import json
from collections.abc import Callable
from importlib import metadata
from pathlib import Path
from typing import Any

from fedstudy.core.errors import UserError
from fedstudy.core.files import write
from fedstudy.core.locations import PACKAGE
from fedstudy.core.specs import digest
from fedstudy.data.readers import folder, npz
from fedstudy.data.store import Dataset
from fedstudy.planning.code import Code
from fedstudy.study.dataset_kinds import OFFICIAL, Downloaded, Folder, Local, Source
from fedstudy.study.datasets import DatasetKind, Shape

SAMPLE_FILE = PACKAGE / "data" / "sample" / "fashion-mnist.npz"
MOST_BYTES = 32 * 2**30  # of decoded images, which a run holds in memory


def identify(dataset: DatasetKind, data_dir: Path, code: Code, memos: Path) -> Source:
    """`memos` is a folder that remembers what was learnt from files that have not changed."""
    if isinstance(dataset, Downloaded):
        known = OFFICIAL[dataset.kind]
        return Source(
            kind=dataset.kind, content=known.checksum, decoder="", shape=known.shape,
            examples=known.examples, classes=known.classes, path=data_dir, url=dataset.url,
        )  # fmt: skip
    path = SAMPLE_FILE
    if isinstance(dataset, Local):
        path = code.study_folder / Path(dataset.path).expanduser()
    if not path.exists():
        raise UserError(f"{path} does not exist; a relative path starts at the study file")
    if isinstance(dataset, Folder):
        return _identify_folder(dataset, path, code, memos)
    decoder = code.digest(npz.__name__)
    (facts,) = _remembered(
        path.parent, [path.name], _npz_facts, memos / digest([str(path), decoder])
    )
    return Source(kind="npz", decoder=decoder, path=path, **facts)


def decode(source: Source) -> Dataset:
    if source.kind in OFFICIAL:
        from fedstudy.data.readers import official

        return official.read(source)
    if source.kind == "npz":
        dataset = npz.read(source.path)
        content = _array_checksum(dataset)
    else:
        dataset = folder.read(source.path, source.shape)
        names = folder.list_images(source.path)
        checksums = [_checksum(source.path / name) for name in names]
        content = _folder_checksum(names, checksums, dataset.owners)
    if content != source.content:
        raise UserError(
            f"{source.path} changed after the study was planned. Run the command again."
        )
    return dataset


def _identify_folder(dataset: Folder, root: Path, code: Code, memos: Path) -> Source:
    names = folder.list_images(root)
    decoder = digest([code.digest(folder.__name__), metadata.version("pillow")])
    memo = memos / digest([str(root), decoder])
    facts = _remembered(root, names, lambda path: [_checksum(path), *folder.shape_of(path)], memo)
    sizes = {
        (height, width): name for name, (_, _, height, width) in zip(names, facts, strict=True)
    }
    if len(sizes) > 1 and not dataset.size:
        two = " but ".join(f"{name} is {h}x{w}" for (h, w), name in list(sizes.items())[:2])
        raise UserError(f"the images differ in size: {two}. Add 'size: 32', say, to resize them")
    height, width = (dataset.size * 2)[:2] if dataset.size else next(iter(sizes))
    shape: Shape = (dataset.channels or max(fact[1] for fact in facts), height, width)
    if len(names) * shape[0] * height * width > MOST_BYTES:
        raise UserError(
            f"decoded, the images pass the limit of {MOST_BYTES >> 30} GiB. Give a smaller 'size'"
        )
    owners = folder.read_owners(root, names)
    return Source(
        kind="folder",
        content=_folder_checksum(names, [fact[0] for fact in facts], owners),
        decoder=decoder,
        shape=shape,
        examples=sum(name.startswith("train/") for name in names),
        classes=len(set(map(folder.class_of, names))),
        owners=None if owners is None else int(owners.max()) + 1,
        path=root,
    )


def _npz_facts(path: Path) -> dict[str, Any]:
    dataset = npz.read(path)
    examples, height, width, channels = dataset.train_inputs.shape
    return {
        "content": _array_checksum(dataset),
        "shape": [channels, height, width],
        "examples": examples,
        "classes": len(dataset.classes),
        "owners": None if dataset.owners is None else int(dataset.owners.max()) + 1,
    }


def _array_checksum(dataset: Dataset) -> str:
    return digest(
        [
            [value.shape, hashlib.sha256(value.tobytes()).hexdigest()]
            if hasattr(value, "shape")
            else value
            for value in vars(dataset).values()
        ]
    )


def _folder_checksum(names: list[str], checksums: list[str], owners: Any) -> str:
    return digest(
        [list(map(folder.canonical, names)), checksums, None if owners is None else owners.tolist()]
    )


def _checksum(path: Path) -> str:
    try:
        return hashlib.sha256(path.read_bytes()).hexdigest()[:20]
    except OSError as error:
        raise UserError(f"cannot read {path}: {error.strerror}") from error


def _remembered(
    root: Path, names: list[str], learn: Callable[[Path], Any], memo: Path
) -> list[Any]:
    """`learn` of each file. An edit can keep a file's mtime, but never its ctime."""
    try:
        old = json.loads(memo.read_bytes())
    except (OSError, ValueError):
        old = {}
    new = {}
    for name in names:
        status = (root / name).stat()
        stamp = f"{name} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
        new[stamp] = old.get(stamp) or learn(root / name)
    if new != old:
        write(memo, json.dumps(new).encode())
    return list(new.values())
