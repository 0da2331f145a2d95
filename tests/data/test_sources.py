import os
import subprocess
import sys
from importlib import metadata

import numpy as np
import pytest
from helpers import ROOT, write_folder, write_npz
from PIL import Image

from fedstudy.core.errors import UserError
from fedstudy.data import memos
from fedstudy.data.sources import decode
from fedstudy.study.dataset_kinds import DATASETS, Source
from fedstudy.study.datasets import DatasetKind

ROWS = {"folder": {"path": "f"}, "npz": {"path": "d.npz"}, "mnist": {}}


@pytest.fixture
def data(tmp_path):
    write_folder(tmp_path / "f", count=6)
    write_npz(tmp_path / "d.npz")


def modules_after(code):
    script = f"import sys\n{code}\nprint(*sys.modules)"
    environment = os.environ | {"PYTHONPATH": str(ROOT / "workflow")}
    output = subprocess.check_output([sys.executable, "-c", script], env=environment, text=True)
    return set(output.split())


def test_arrays_have_the_content_that_the_first_release_gave_them(tmp_path, source_of):
    pixels = np.arange(96).reshape(6, 4, 4)
    np.savez(
        tmp_path / "d.npz",
        x_train=pixels[:4],
        y_train=[5, 7, 5, 7],
        x_test=pixels[4:],
        y_test=[7, 5],
        client_train=["b", "a", "a", "b"],
        classes=["ant", "bee"],
    )
    assert source_of("npz", path="d.npz").content == "d48cc34a17dbaadb2ecc"


def test_a_folder_has_the_content_that_the_first_release_gave_it(tmp_path, source_of):
    for index, name in enumerate(["train/a/1", "train/a b/1", "train/a/x/2", "test/a/1"]):
        path = tmp_path / "f" / f"{name}.pgm"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(b"P5 1 1 65535 " + bytes([200 + index, 0]))
    rows = "path,client\na/1.pgm,10\na b/1.pgm,9\na/x/2.pgm,9\ntest/a/1.pgm,9\n"
    (tmp_path / "f" / "clients.csv").write_text(rows)
    assert source_of("folder", path="f").content == "21ba5d77581eab3a0e5f"


@pytest.mark.parametrize(
    ("module", "kind"), [("folder.reader", "folder"), ("npz", None), ("official", "mnist")]
)
def test_a_readers_code_is_in_its_own_key_alone(data, source_of, module, kind):
    """An npz file is read in planning, so its key follows what the reader gave."""

    def edited(name):
        return "edited" if name == f"fedstudy.data.readers.{module}" else name

    for other, keys in ROWS.items():
        before = source_of(other, **keys)
        after = source_of(other, edited, **keys)
        assert (after.key != before.key) == (other == kind)
        assert after.content == before.content


@pytest.mark.parametrize(("library", "kind"), [("pillow", "folder"), ("torchvision", "mnist")])
def test_a_decoding_library_is_in_the_key(data, source_of, monkeypatch, library, kind):
    before = {other: source_of(other, **keys).key for other, keys in ROWS.items()}
    version = metadata.version
    monkeypatch.setattr(metadata, "version", lambda name: "0" if name == library else version(name))
    changed = [other for other, key in before.items() if source_of(other, **ROWS[other]).key != key]
    assert changed == [kind]


def test_identifying_loads_neither_torch_nor_the_downloader():
    loaded = modules_after(
        "from fedstudy.data.sources import *\n"
        "identify(Downloaded(kind='cifar10'), Path(), Path(), str, Path())"
    )
    assert not loaded & {"torch", "torchvision", "fedstudy.data.download", "fedstudy.planning"}


def test_an_edit_changes_the_key_even_with_the_old_size_and_time(data, tmp_path, source_of):
    path = tmp_path / "f/train/c0/extra.bmp"
    Image.new("L", (28, 28), 1).save(path)
    before = source_of("folder", path="f")
    status = path.stat()
    Image.new("L", (28, 28), 2).save(path)
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert source_of("folder", path="f").key != before.key
    with pytest.raises(UserError, match="changed after the study was planned"):
        decode(before)


def test_the_test_sets_clients_are_in_the_key(tmp_path, source_of):
    write_npz(tmp_path / "d.npz", client_train=np.arange(210) % 2, client_test=np.arange(60) % 2)
    before = source_of("npz", path="d.npz")
    write_npz(tmp_path / "d.npz", client_train=np.arange(210) % 2, client_test=np.zeros(60))
    assert source_of("npz", path="d.npz").key != before.key
    with pytest.raises(UserError, match="changed after the study was planned"):
        decode(before)


@pytest.mark.parametrize("kind", ["folder", "npz"])
def test_a_damaged_or_read_only_memo_changes_nothing(data, tmp_path, source_of, monkeypatch, kind):
    clean = source_of(kind, **ROWS[kind])
    (memo,) = (tmp_path / "memos").iterdir()
    whole = memo.read_bytes()
    for damaged in (b"", b"[]", b"null", b"\xff", whole[:50], whole.replace(b" 28,", b" 29,")):
        memo.write_bytes(damaged)
        assert source_of(kind, **ROWS[kind]) == clean

    def refuse(path, content):
        raise PermissionError(path)

    memo.unlink()
    monkeypatch.setattr(memos, "write", refuse)
    assert source_of(kind, **ROWS[kind]) == clean


def test_a_memo_spares_reading_an_unchanged_file(data, tmp_path):
    memos.remembered(tmp_path, ["d.npz"], lambda path: "first", tmp_path / "memo")
    assert memos.remembered(tmp_path, ["d.npz"], str, tmp_path / "memo") == ["first"]


@pytest.mark.parametrize("kind", ROWS)
def test_a_source_survives_json(data, source_of, kind):
    source = source_of(kind, **ROWS[kind])
    assert Source.model_validate_json(source.model_dump_json()) == source


def test_the_bundled_sample(source_of):
    assert decode(source_of("fashion-mnist-sample")).train_inputs.shape == (3600, 28, 28, 1)


@pytest.mark.parametrize("kind", DATASETS.values())
def test_every_kind_and_key_has_help(kind):
    assert kind.__doc__
    for key in kind.model_fields.keys() - DatasetKind.model_fields.keys():
        assert kind.model_fields[key].description
