import os
import shutil

import numpy as np
import pytest
from helpers import MODELS, images, write_folder, write_npz
from PIL import Image

from fedstudy.core.errors import UserError
from fedstudy.data.readers import npz
from fedstudy.data.sources import decode


@pytest.fixture
def root(lab):
    return write_folder(lab.folder / "f")


def source(lab, **keys):
    row = {"kind": "folder", "path": "f", "model": f"{MODELS}:linear"} | keys
    (found,) = lab.plan(datasets={"D": row}).grid.sources.values()
    return found


def test_a_folder_gives_its_pixels_and_ignores_litter(lab, root):
    clean = source(lab)
    for name in (
        "train/.DS_Store",
        "train/c0/._000.png",
        "train/c0/Thumbs.db",
        "train/.ipynb_checkpoints/a.png",
    ):
        (root / name).parent.mkdir(exist_ok=True)
        (root / name).write_bytes(b"litter")
    assert source(lab).key == clean.key
    pixels, labels = images(30)
    dataset = decode(clean)
    np.testing.assert_array_equal(
        dataset.train_inputs[..., 0], pixels[np.argsort(labels, kind="stable")]
    )
    assert dataset.classes == ["c0", "c1", "c2"]


def test_a_class_absent_from_test_keeps_the_others_labels(lab, root):
    shutil.rmtree(root / "test" / "c1")
    assert set(decode(source(lab)).test_labels) == {0, 2}


def test_mixed_sizes_modes_and_extensions(lab, root):
    Image.new("RGB", (50, 40), (10, 20, 30)).save(root / "test/c2/x1.BMP")
    Image.new("RGBA", (9, 9), (0, 0, 0, 0)).save(root / "test/c2/x2.PNG")
    Image.new("I;16", (9, 9), 100 * 256).save(root / "test/c2/x3.tif")
    with pytest.raises(UserError, match=r"differ in size.*Add 'size"):
        source(lab)
    pixels = decode(source(lab, size=[8, 6])).test_inputs
    assert pixels.shape[1:] == (8, 6, 3)
    assert pixels[-3:, 0, 0].tolist() == [[10, 20, 30], [255] * 3, [100] * 3]


@pytest.mark.parametrize("kept", [0, 200])
def test_a_corrupt_image_is_named(lab, root, kept):
    path = root / "train/c1/001.png"
    path.write_bytes(path.read_bytes()[:kept])
    with pytest.raises(UserError, match=r"c1/001\.png is not a readable image"):
        decode(source(lab))


def test_an_edit_changes_the_key_even_with_the_old_size_and_time(lab, root):
    path = root / "train/c0/extra.bmp"
    Image.new("L", (28, 28), 1).save(path)
    before, status = source(lab), path.stat()
    Image.new("L", (28, 28), 2).save(path)
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert source(lab).key != before.key
    with pytest.raises(UserError, match="changed after the study was planned"):
        decode(before)


def test_real_client_ids(lab, root):
    names = sorted(path.relative_to(root / "train").as_posix() for path in root.glob("train/*/*"))
    rows = "".join(f"{name};ward {n % 3}\r\n" for n, name in enumerate(names))
    (root / "clients.csv").write_text(f"Path;Client\r\n{rows}", encoding="utf-8-sig")
    assert decode(source(lab)).owners.tolist() == [0, 1, 2] * 10
    write_npz(lab.folder / "d.npz", client_train=np.repeat(["x", "y"], [200, 10]))
    keys = {"distributions": {"real": {"kind": "given"}}}
    with pytest.raises(UserError, match="Set 'clients: 2'"):
        lab.plan(**keys)
    assert lab.run(**keys, experiments={"e": {"clients": 2, "rounds": 1}})["final"][
        "holdout_size"
    ] == [40, 2]


def test_arrays_in_the_usual_layouts_and_types(tmp_path):
    pixels, labels = images(6, (8, 8, 3))
    for x, y in [
        (pixels, labels[:, None] + 1),
        (pixels.transpose(0, 3, 1, 2).astype(np.int64), np.array(["ant", "bee", "cat"])[labels]),
        (pixels.astype(float), labels.astype(float)),
    ]:
        np.savez(tmp_path / "a.npz", x_train=x, y_train=y, x_test=x, y_test=y)
        dataset = npz.read(tmp_path / "a.npz")
        np.testing.assert_array_equal(dataset.train_inputs, pixels)
        np.testing.assert_array_equal(dataset.test_labels, labels)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"y_train": np.zeros(5)}, "one value for each of 210 images"),
        ({"y_test": np.eye(60)}, "one value for each of 60 images"),
        ({"x_test": np.zeros((60, 9, 9), np.uint8)}, "one shape"),
        ({"x_train": np.full((210, 28, 28), np.nan)}, "NaN"),
        ({"x_train": np.array([{}])}, "plain arrays"),
    ],
)
def test_bad_arrays_are_explained(tmp_path, change, message):
    with pytest.raises(UserError, match=message):
        npz.read(write_npz(tmp_path / "a.npz", **change))
