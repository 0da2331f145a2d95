"""Identify a dataset when a study is planned, and decode it when a job asks."""

import hashlib
import importlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from fedstudy.core.errors import UserError
from fedstudy.core.forms import IMAGES, NEXT_TOKEN, REGRESSION
from fedstudy.core.locations import PACKAGE
from fedstudy.core.source import package_version
from fedstudy.core.specs import digest
from fedstudy.data.memos import remembered, remembered_of_all
from fedstudy.data.readers import leaf
from fedstudy.data.readers.folder import images
from fedstudy.data.readers.folder import reader as folder
from fedstudy.data.scales import check_scale, summarise
from fedstudy.data.store import Dataset
from fedstudy.study.dataset_kinds import OFFICIAL, Downloaded, Folder, Leaf, Npz, Source, Table
from fedstudy.study.datasets import DatasetKind

SAMPLE_FILE = PACKAGE / "data" / "sample" / "fashion-mnist.npz"
OFFICIAL_READER = "fedstudy.data.readers.official"  # by name, since importing it loads torch
# The kinds that planning reads whole, and so knows by their decoded arrays alone.
READERS = {
    "npz": "fedstudy.data.readers.npz",
    "leaf": "fedstudy.data.readers.leaf",
    "table": "fedstudy.data.readers.table.reader",
}
ModuleDigest = Callable[[str], str]


def identify(
    dataset: DatasetKind,
    data_dir: Path,
    study_folder: Path,
    module_digest: ModuleDigest,
    memos: Path,
) -> Source:
    """`module_digest` hashes a module with all that it imports.

    `memos` is a folder that remembers what was learnt from files that have not changed.
    """
    if isinstance(dataset, Downloaded):
        source = _identify_official(dataset, data_dir, module_digest)
    elif isinstance(dataset, Folder):
        root = _existing(study_folder, dataset.path)
        source = _identify_folder(dataset, root, module_digest, memos)
    elif isinstance(dataset, Npz | Leaf | Table):
        path = _existing(study_folder, dataset.path)
        options = dataset.reading_options()
        source = _identify_whole(dataset.kind, path, options, module_digest, memos)
    else:  # the bundled sample
        source = _identify_whole("npz", SAMPLE_FILE, {}, module_digest, memos)
    if source.input_kind == IMAGES:
        check_scale(source.values, dataset.mean, dataset.std)
    return source


def decode(source: Source, report: Callable[[str], None] = print) -> Dataset:
    """`report` is given a line of progress now and then, while a download lasts."""
    if source.kind in OFFICIAL:
        from fedstudy.data.archives import obtain

        return obtain(OFFICIAL[source.kind], source.path, source.url, report)
    options: dict[str, Any] = dict(source.options)
    if source.kind in READERS:
        dataset = _read_whole(source.kind, source.path, options)
        found = facts_of(dataset)
    else:  # a folder of images
        bits = options.pop("bits")
        listing = folder.list_examples(source.path, **options)
        dataset = folder.read(listing, source.shape, bits)
        checksums = [_file_checksum(source.path / example.name) for example in listing.examples]
        found = _folder_facts(listing, checksums, bits)
    if source.model_copy(update=found).key != source.key:
        raise UserError(
            f"{source.path} changed after the study was planned. Run the command again."
        )
    return dataset


def facts_of(dataset: Dataset) -> dict[str, Any]:
    """The fields of a `Source` that follow from decoded arrays, as plain JSON values.

    The caller adds `kind`, `decoder` and `path`. For images it calls `check_scale`.
    """
    examples, *shape = dataset.train_inputs.shape
    are_images = dataset.input_kind == IMAGES
    # Stored results are matched by this checksum, so what goes into it must never change.
    content: list[Any] = [
        _array_checksum(dataset.train_inputs),
        _array_checksum(dataset.train_labels),
        _array_checksum(dataset.test_inputs),
        _array_checksum(dataset.test_labels),
        dataset.classes,
        None if dataset.owners is None else _array_checksum(dataset.owners),
    ]
    if dataset.train_targets is not None:
        content += [_array_checksum(dataset.targets(test=test)) for test in (False, True)]
    if dataset.vocabulary:
        content.append(dataset.vocabulary)
    return {
        "content": digest(content),
        "shape": [shape[-1], *shape[:-1]],  # torch puts an image's channels first
        "examples": examples,
        "classes": dataset.outputs,
        "input_kind": dataset.input_kind,
        "task": dataset.task,
        "task_arguments": _task_arguments(dataset),
        "vocabulary": dataset.vocabulary,
        "columns": dataset.columns,
        "scaling": _scaling_checksum(dataset),
        "values": summarise(dataset.train_inputs).model_dump() if are_images else None,
        **_client_facts(dataset.client_names, dataset.test_owners),
    }


def _scaling_checksum(dataset: Dataset) -> str | None:
    """Tables in other units can give the same rows, but new rows must be scaled as their own."""
    scaling = [one for one in (dataset.column_means, dataset.column_scales) if one is not None]
    return digest([dataset.columns, *map(_array_checksum, scaling)]) if scaling else None


def _task_arguments(dataset: Dataset) -> dict[str, Any]:
    targets = dataset.targets(test=False)
    if dataset.task == REGRESSION:
        return {"mean": float(targets.mean()), "std": float(targets.std())}
    return {"length": targets.shape[1]} if dataset.task == NEXT_TOKEN else {}


def _existing(study_folder: Path, typed: str) -> Path:
    path = study_folder / Path(typed).expanduser()
    if not path.exists():
        raise UserError(f"{path} does not exist; a relative path starts at the study file")
    return path


def _identify_official(dataset: Downloaded, data_dir: Path, module_digest: ModuleDigest) -> Source:
    known = OFFICIAL[dataset.kind]
    return Source(
        kind=dataset.kind,
        content=known.checksum,
        decoder=digest([module_digest(OFFICIAL_READER), package_version("torchvision")]),
        shape=known.shape,
        examples=known.examples,
        classes=known.classes,
        path=data_dir,
        url=dataset.url,
    )


def _read_whole(kind: str, path: Path, options: dict[str, Any]) -> Dataset:
    return importlib.import_module(READERS[kind]).read(path, **options)


def _identify_whole(
    kind: str, path: Path, options: dict[str, Any], module_digest: ModuleDigest, memos: Path
) -> Source:
    files = [path]
    if kind == "leaf":
        files = [file for split in leaf.list_files(path).values() for file in split]
    code = [module_digest(__name__), module_digest(READERS[kind])]
    versions = [package_version(library) for library in ("numpy", "pandas", "pyarrow")]
    facts = remembered_of_all(
        files,
        learn=lambda: facts_of(_read_whole(kind, path, options)),
        memo=memos / digest([str(path), options, code, versions]),
    )
    return Source(kind=kind, decoder="", path=path, options=options, **facts)


def _identify_folder(
    dataset: Folder, root: Path, module_digest: ModuleDigest, memos: Path
) -> Source:
    def learn(path: Path) -> list[Any]:
        return [_file_checksum(path), *images.inspect(path)]

    options = dataset.model_dump(include={"levels", "test_share", "split_seed", "ignore"})
    listing = folder.list_examples(root, **options)
    names = [example.name for example in listing.examples]
    memo = memos / digest([str(root), module_digest(images.__name__), package_version("pillow")])
    learnt = remembered(root, names, learn, memo)
    checksums = [entry[0] for entry in learnt]
    image_facts = [images.ImageFacts(*entry[1:]) for entry in learnt]
    bits = folder.common_bits(listing, image_facts, dataset.bits)
    return Source(
        kind="folder",
        decoder=digest([module_digest(folder.__name__), package_version("pillow")]),
        shape=folder.common_shape(listing, image_facts, dataset.size, dataset.channels),
        path=root,
        options=options | {"bits": bits},
        **_folder_facts(listing, checksums, bits),
    )


def _folder_facts(
    listing: folder.Listing, checksums: list[str], bits: int | None
) -> dict[str, Any]:
    # Stored results are matched by this checksum, so what goes into it must never change.
    content: list[Any] = [
        [example.standard_name for example in listing.examples],
        checksums,
        None if listing.owners is None else listing.owners.tolist(),
    ]
    if bits not in (None, 16):  # the same files at another scale are other data
        content.append(bits)
    return {
        "content": digest(content),
        "examples": len(listing.classes.train),
        "classes": len(listing.classes.names),
        **_client_facts(listing.client_names, listing.test_owners),
    }


def _client_facts(names: list[str] | None, test_owners: np.ndarray | None) -> dict[str, Any]:
    return {
        "owners": None if names is None else len(names),
        "client_names": names,
        "test_owners": None if test_owners is None else digest(test_owners.tolist()),
    }


def _array_checksum(array: np.ndarray) -> list[Any]:
    return [array.shape, hashlib.sha256(array.tobytes()).hexdigest()]


def _file_checksum(path: Path) -> str:
    try:
        return hashlib.sha256(path.read_bytes()).hexdigest()[:20]
    except OSError as error:
        raise UserError(f"cannot read {path}: {error.strerror}") from error
