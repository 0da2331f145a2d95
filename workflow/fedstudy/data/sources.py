"""Identify a dataset when a study is planned, and decode it when a job asks."""

import hashlib
from collections.abc import Callable
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np

from fedstudy.core.errors import UserError
from fedstudy.core.locations import PACKAGE
from fedstudy.core.specs import digest
from fedstudy.data.memos import remembered
from fedstudy.data.readers import npz
from fedstudy.data.readers.folder import images
from fedstudy.data.readers.folder import reader as folder
from fedstudy.data.scales import check_scale, summarise
from fedstudy.data.store import Dataset
from fedstudy.study.dataset_kinds import OFFICIAL, Downloaded, Folder, Npz, Source
from fedstudy.study.datasets import DatasetKind

SAMPLE_FILE = PACKAGE / "data" / "sample" / "fashion-mnist.npz"
OFFICIAL_READER = "fedstudy.data.readers.official"  # by name, since importing it loads torch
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
    elif isinstance(dataset, Npz):
        path = _existing(study_folder, dataset.path)
        source = _identify_npz(path, dataset.ignore, module_digest, memos)
    else:
        source = _identify_npz(SAMPLE_FILE, [], module_digest, memos)
    check_scale(source.values, dataset.mean, dataset.std)
    return source


def decode(source: Source, report: Callable[[str], None] = print) -> Dataset:
    """`report` is given a line of progress now and then, while a download lasts."""
    if source.kind in OFFICIAL:
        from fedstudy.data.archives import obtain

        return obtain(OFFICIAL[source.kind], source.path, source.url, report)
    options: dict[str, Any] = dict(source.options)
    if source.kind == "npz":
        dataset = npz.read(source.path, **options)
        found = facts_of(dataset)
    else:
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

    The caller adds `kind`, `decoder` and `path`, and passes `Source.values` to `check_scale`.
    """
    examples, height, width, channels = dataset.train_inputs.shape
    # Stored results are matched by this checksum, so what goes into it must never change.
    content = [
        _array_checksum(dataset.train_inputs),
        _array_checksum(dataset.train_labels),
        _array_checksum(dataset.test_inputs),
        _array_checksum(dataset.test_labels),
        dataset.classes,
        None if dataset.owners is None else _array_checksum(dataset.owners),
    ]
    return {
        "content": digest(content),
        "shape": [channels, height, width],
        "examples": examples,
        "classes": len(dataset.classes),
        "values": summarise(dataset.train_inputs).model_dump(),
        **_client_facts(dataset.client_names, dataset.test_owners),
    }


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
        decoder=digest([module_digest(OFFICIAL_READER), _version("torchvision")]),
        shape=known.shape,
        examples=known.examples,
        classes=known.classes,
        path=data_dir,
        url=dataset.url,
    )


def _identify_npz(
    path: Path, ignore: list[str], module_digest: ModuleDigest, memos: Path
) -> Source:
    def learn(path: Path) -> dict[str, Any]:
        return facts_of(npz.read(path, ignore))

    memo = memos / digest([str(path), ignore, module_digest(__name__)])
    (facts,) = remembered(path.parent, [path.name], learn, memo)
    decoder = module_digest(npz.__name__)
    return Source(kind="npz", decoder=decoder, path=path, options={"ignore": [*ignore]}, **facts)


def _identify_folder(
    dataset: Folder, root: Path, module_digest: ModuleDigest, memos: Path
) -> Source:
    def learn(path: Path) -> list[Any]:
        return [_file_checksum(path), *images.inspect(path)]

    options = dataset.model_dump(include={"levels", "test_share", "split_seed", "ignore"})
    listing = folder.list_examples(root, **options)
    names = [example.name for example in listing.examples]
    memo = memos / digest([str(root), module_digest(images.__name__), _version("pillow")])
    learnt = remembered(root, names, learn, memo)
    checksums = [entry[0] for entry in learnt]
    image_facts = [images.ImageFacts(*entry[1:]) for entry in learnt]
    bits = folder.common_bits(listing, image_facts, dataset.bits)
    return Source(
        kind="folder",
        decoder=digest([module_digest(folder.__name__), _version("pillow")]),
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


def _version(library: str) -> str:
    """Without the build, such as +cpu, which decodes no differently."""
    return metadata.version(library).partition("+")[0]
