import gzip
import hashlib
import io
import pickle
import struct
import tarfile
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import numpy as np
import pytest
from helpers import images
from torchvision import datasets

from fedstudy.core.errors import UserError
from fedstudy.data.readers import official
from fedstudy.study.dataset_kinds import OFFICIAL, Source

DIGITS, LABELS = images(9)


def md5(content):
    return hashlib.md5(content).hexdigest()


def source(kind, root, url):
    return Source(
        kind=kind,
        content="",
        decoder="",
        shape=(0, 0, 0),
        examples=0,
        classes=0,
        path=root,
        url=url,
    )


@pytest.fixture
def server(monkeypatch):
    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            content = server.files[self.path[1:]]
            self.send_response(403 if server.fault == "refused" else 200)
            self.send_header("Content-Length", str(len(content)))
            self.end_headers()
            return {"cut": content[:-20], "corrupt": content[::-1]}.get(server.fault, content)

        def do_GET(self):
            self.wfile.write(self.do_HEAD())

    monkeypatch.setenv("no_proxy", "*")
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    server.files, server.fault, server.url = {}, None, f"http://127.0.0.1:{server.server_port}"
    Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    yield server
    server.shutdown()
    server.server_close()


@pytest.fixture
def mnist(server, monkeypatch):
    for split in ("train", "t10k"):
        server.files[f"{split}-images-idx3-ubyte.gz"] = gzip.compress(
            struct.pack(">4I", 2051, 9, 28, 28) + DIGITS.tobytes()
        )
        server.files[f"{split}-labels-idx1-ubyte.gz"] = gzip.compress(
            struct.pack(">2I", 2049, 9) + bytes(LABELS.tolist())
        )
    monkeypatch.setattr(
        datasets.MNIST, "resources", [(name, md5(file)) for name, file in server.files.items()]
    )
    checksum = hashlib.sha256((DIGITS.tobytes() + LABELS.tobytes()) * 2).hexdigest()
    monkeypatch.setitem(OFFICIAL, "mnist", replace(OFFICIAL["mnist"], checksum=checksum))
    return server


@pytest.mark.parametrize("fault", ["refused", "cut", "corrupt"])
def test_a_failed_download_leaves_nothing_and_says_what_to_put_where(mnist, tmp_path, fault):
    mnist.fault = fault
    with pytest.raises(UserError, match=rf"t10k-labels-idx1-ubyte.gz in {tmp_path}/MNIST/raw"):
        official.read(source("mnist", tmp_path, mnist.url))
    assert not list(tmp_path.iterdir())
    mnist.fault = None
    assert (
        official.read(source("mnist", tmp_path, mnist.url)).train_inputs[..., 0] == DIGITS
    ).all()
    mnist.fault = fault  # the files are there now
    assert (official.read(source("mnist", tmp_path, mnist.url)).test_labels == LABELS).all()


def test_archives_put_in_a_read_only_root_are_used(mnist, tmp_path, monkeypatch):
    (tmp_path / "MNIST" / "raw").mkdir(parents=True)
    for name, content in mnist.files.items():  # recompressed, as some distributions ship them
        (tmp_path / "MNIST" / "raw" / name).write_bytes(gzip.compress(gzip.decompress(content), 1))

    def refuse(path):
        raise PermissionError(path)

    monkeypatch.setattr(official, "replacing", refuse)
    mnist.fault = "refused"
    assert official.read(source("mnist", tmp_path, mnist.url)).classes[:2] == ["0", "1"]


def test_other_images_under_mnists_name_are_never_taken_for_it(mnist, tmp_path):
    official.read(source("mnist", tmp_path, mnist.url))
    raw = tmp_path / "MNIST" / "raw"
    (raw / "t10k-labels-idx1-ubyte").write_bytes(struct.pack(">2I", 2049, 9) + bytes(9))
    (raw / "t10k-labels-idx1-ubyte.gz").write_bytes(
        gzip.compress((raw / "t10k-labels-idx1-ubyte").read_bytes())
    )
    with pytest.raises(UserError, match="not the official ones"):
        official.read(source("mnist", tmp_path, mnist.url))


@pytest.mark.parametrize(("kind", "key"), [("cifar10", "labels"), ("cifar100", "fine_labels")])
def test_a_small_archive_in_cifars_format(server, tmp_path, monkeypatch, kind, key):
    reader, (pictures, labels) = getattr(datasets, kind.upper()), images(4, (32, 32, 3))
    batch = pickle.dumps(
        {"data": pictures.transpose(0, 3, 1, 2).reshape(4, -1), key: labels.tolist()}
    )
    meta = pickle.dumps({reader.meta["key"]: ["cat", "dog", "frog"]})
    members = {name: batch for name, _ in reader.train_list + reader.test_list} | {
        reader.meta["filename"]: meta
    }
    with tarfile.open(fileobj=(archive := io.BytesIO()), mode="w:gz") as tar:
        for name, content in members.items():
            info = tarfile.TarInfo(f"{reader.base_folder}/{name}")
            info.size = len(content)
            tar.addfile(info, io.BytesIO(content))
    server.files[reader.filename] = archive.getvalue()
    monkeypatch.setattr(reader, "tgz_md5", md5(archive.getvalue()))
    monkeypatch.setattr(reader, "meta", reader.meta | {"md5": md5(meta)})
    for listing in ("train_list", "test_list"):
        monkeypatch.setattr(
            reader, listing, [[name, md5(batch)] for name, _ in getattr(reader, listing)]
        )
    dataset = official.read(source(kind, tmp_path, f"{server.url}/{reader.filename}"))
    np.testing.assert_array_equal(
        dataset.train_inputs, np.tile(pictures, (len(reader.train_list), 1, 1, 1))
    )
    assert (dataset.test_labels.tolist(), dataset.classes) == (
        labels.tolist(),
        ["cat", "dog", "frog"],
    )
