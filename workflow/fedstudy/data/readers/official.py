"""The public datasets, read by torchvision from `data_dir` or downloaded into it."""

import hashlib
import shutil
import socket
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from torchvision import datasets
from torchvision.datasets.utils import download_url, extract_archive

from fedstudy.core.errors import UserError
from fedstudy.core.files import replacing
from fedstudy.data.store import ARRAYS, Dataset
from fedstudy.study.dataset_kinds import OFFICIAL, Source

SILENCE_SECONDS = 60


def read(source: Source) -> Dataset:
    """Whatever fails, `data_dir` only ever gains files that have passed the checksum."""
    official, root = OFFICIAL[source.kind], source.path
    reader = getattr(datasets, official.reader)
    folder, archives = _archives(reader)
    with suppress(Exception):  # absent or damaged, in any of torchvision's many ways
        return _decode(reader, root, official.checksum)
    with TemporaryDirectory(prefix="fedstudy-") as name:
        stage = Path(name)
        (stage / folder).mkdir(parents=True, exist_ok=True)
        for archive, (addresses, md5) in archives.items():
            path = root / folder / archive
            try:
                if not path.exists():
                    path = _download(source.url, addresses, md5, stage / folder / archive)
                extract_archive(path, stage / folder)
            except Exception as error:
                action = "download" if not path.exists() else "unpack"
                raise _failure(f"could not {action} {archive} ({error})", reader, root) from error
        try:
            dataset = _decode(reader, stage, official.checksum)
        except Exception as error:
            raise _failure(
                f"the archives are not the official ones ({error})", reader, root
            ) from error
        with suppress(OSError):  # data_dir may be read-only; the cache gets the arrays anyway
            _keep(stage, root)
        return dataset


def _archives(reader: Any) -> tuple[Path, dict[str, tuple[list[str], str]]]:
    """Where in a root the archives belong, and the addresses and MD5 of each."""
    if issubclass(reader, datasets.MNIST):
        return Path(reader.__name__, "raw"), {
            name: ([mirror + name for mirror in reader.mirrors], md5)
            for name, md5 in reader.resources
        }
    return Path(), {reader.filename: ([reader.url], reader.tgz_md5)}


def _download(override: str | None, addresses: list[str], md5: str, path: Path) -> Path:
    if override:
        addresses = [f"{override.removesuffix(path.name).rstrip('/')}/{path.name}"]
    socket.setdefaulttimeout(SILENCE_SECONDS)
    failures = []
    for address in addresses:
        try:
            download_url(address, path.parent, path.name, md5)
            return path
        except Exception as error:
            path.unlink(missing_ok=True)
            failures.append(f"{address}: {error}")
    raise OSError("; ".join(failures))


def _decode(reader: Any, root: Path, checksum: str) -> Dataset:
    train, test = reader(root, train=True), reader(root, train=False)
    dataset = Dataset(
        np.asarray(train.data),
        np.asarray(train.targets, np.int64),
        np.asarray(test.data),
        np.asarray(test.targets, np.int64),
        [name.split(" - ")[0] for name in train.classes],
    )
    if not issubclass(reader, datasets.MNIST):
        return dataset  # torchvision has checked each file
    found = hashlib.sha256(b"".join(getattr(dataset, name).tobytes() for name in ARRAYS))
    if found.hexdigest() != checksum:
        raise ValueError("their images or labels differ")
    return replace(
        dataset,
        train_inputs=dataset.train_inputs[..., None],
        test_inputs=dataset.test_inputs[..., None],
    )


def _keep(stage: Path, root: Path) -> None:
    for path in stage.rglob("*"):
        if path.is_file():
            with path.open("rb") as staged, replacing(root / path.relative_to(stage)) as kept:
                shutil.copyfileobj(staged, kept)


def _failure(cause: str, reader: Any, root: Path) -> UserError:
    folder, archives = _archives(reader)
    return UserError(
        f"{reader.__name__} is missing or damaged in {root}, and {cause}. Put good copies of "
        f"{', '.join(archives)} in {root / folder}, or give the dataset a 'url' that serves them."
    )
