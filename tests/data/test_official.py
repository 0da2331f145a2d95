"""Every download here has a `url` on the loopback interface, which replaces the real mirrors."""

import gzip
import hashlib
import io
import pickle
import struct
import tarfile
from dataclasses import replace

import numpy as np
import pytest
from helpers import images
from torchvision import datasets

from fedstudy.core.errors import UserError
from fedstudy.data import archives
from fedstudy.data.sources import decode
from fedstudy.study.dataset_kinds import OFFICIAL

DIGITS, LABELS = images(9)


def md5(content):
    return hashlib.md5(content).hexdigest()


@pytest.fixture
def raw(tmp_path):
    return tmp_path / "data" / "MNIST" / "raw"


@pytest.fixture
def mnist(mirror, monkeypatch):
    files = {}
    for split in ("train", "t10k"):
        pictures = struct.pack(">4I", 2051, 9, 28, 28) + DIGITS.tobytes()
        labels = struct.pack(">2I", 2049, 9) + bytes(LABELS.tolist())
        files[f"/{split}-images-idx3-ubyte.gz"] = gzip.compress(pictures)
        files[f"/{split}-labels-idx1-ubyte.gz"] = gzip.compress(labels)
    resources = [(path[1:], md5(content)) for path, content in files.items()]
    monkeypatch.setattr(datasets.MNIST, "resources", resources)
    checksum = hashlib.sha256((DIGITS.tobytes() + LABELS.tobytes()) * 2).hexdigest()
    monkeypatch.setitem(OFFICIAL, "mnist", replace(OFFICIAL["mnist"], checksum=checksum))
    return mirror(files)


def test_a_failed_download_says_what_to_put_where_and_is_carried_on(mnist, source_of, raw):
    source = source_of("mnist", url=mnist.url)
    mnist.cut_after = 1000
    mnist.most_requests = 1
    with pytest.raises(UserError, match=rf"t10k-labels-idx1-ubyte.gz in {raw}"):
        decode(source)
    assert not raw.exists()
    mnist.cut_after = None
    mnist.most_requests = 4
    mnist.starts.clear()
    lines = []
    assert (decode(source, lines.append).train_inputs[..., 0] == DIGITS).all()
    assert mnist.starts == [1000, 0, 0, 0]
    assert lines[0] == "train-images-idx3-ubyte.gz: connecting to 127.0.0.1"
    assert (decode(source).test_labels == LABELS).all()
    assert len(mnist.starts) == 4


def test_a_download_needs_no_writable_data_dir(mnist, source_of, tmp_path):
    (tmp_path / "data").touch()  # nothing can be written below a file, not even by root
    assert (decode(source_of("mnist", url=mnist.url)).test_labels == LABELS).all()


def test_archives_put_in_a_read_only_root_are_used(mnist, source_of, raw, monkeypatch):
    raw.mkdir(parents=True)
    for path, content in mnist.files.items():  # recompressed, as some distributions ship them
        (raw / path[1:]).write_bytes(gzip.compress(gzip.decompress(content), 1))

    def refuse(path):
        raise PermissionError(path)

    monkeypatch.setattr(archives, "replacing", refuse)
    assert decode(source_of("mnist", url=mnist.url)).classes[:2] == ["0", "1"]
    assert not mnist.starts


def test_other_images_under_mnists_name_are_never_taken_for_it(mnist, source_of, raw):
    decode(source_of("mnist", url=mnist.url))
    other_labels = struct.pack(">2I", 2049, 9) + bytes(9)
    (raw / "t10k-labels-idx1-ubyte").write_bytes(other_labels)
    (raw / "t10k-labels-idx1-ubyte.gz").write_bytes(gzip.compress(other_labels))
    with pytest.raises(UserError, match="not the official ones"):
        decode(source_of("mnist", url=mnist.url))


@pytest.mark.parametrize("kind", ["cifar10", "cifar100"])
def test_cifar_has_two_mirrors_under_the_pinned_checksum(kind):
    (archive,) = archives.archives_of(OFFICIAL[kind], None)
    assert archive.md5 == OFFICIAL[kind].checksum
    assert [address.split("/")[2] for address in archive.addresses][:-1] == ["zenodo.org"]
    assert all(archive.place.name in address for address in archive.addresses)


@pytest.mark.parametrize(
    ("kind", "typed", "served"),
    [
        ("cifar10", "/files/{}?download=1", "/files/{}?download=1"),
        ("cifar10", "/files/?token=a/b", "/files/{}?token=a/b"),
        ("cifar10", "/get?id=7", "/get?id=7"),
        ("cifar100", "/files", "/files/{}"),
    ],
)
def test_a_small_archive_in_cifars_format(mirror, source_of, monkeypatch, kind, typed, served):
    reader = getattr(datasets, kind.upper())
    pictures, labels = images(4, (32, 32, 3))
    label_key = "labels" if kind == "cifar10" else "fine_labels"
    rows = pictures.transpose(0, 3, 1, 2).reshape(4, -1)
    batch = pickle.dumps({"data": rows, label_key: labels.tolist()})
    meta = pickle.dumps({reader.meta["key"]: ["cat", "dog", "frog"]})
    members = {name: batch for name, _ in reader.train_list + reader.test_list}
    members[reader.meta["filename"]] = meta
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w:gz") as tar:
        for name, content in members.items():
            info = tarfile.TarInfo(f"{reader.base_folder}/{name}")
            info.size = len(content)
            tar.addfile(info, io.BytesIO(content))
    monkeypatch.setattr(reader, "tgz_md5", md5(archive.getvalue()))
    monkeypatch.setattr(reader, "meta", reader.meta | {"md5": md5(meta)})
    for listing in ("train_list", "test_list"):
        checksums = [[name, md5(batch)] for name, _ in getattr(reader, listing)]
        monkeypatch.setattr(reader, listing, checksums)
    server = mirror({served.format(reader.filename): archive.getvalue()})
    dataset = decode(source_of(kind, url=server.url + typed.format(reader.filename)))
    expected = np.tile(pictures, (len(reader.train_list), 1, 1, 1))
    np.testing.assert_array_equal(dataset.train_inputs, expected)
    assert dataset.test_labels.tolist() == labels.tolist()
    assert dataset.classes == ["cat", "dog", "frog"]
