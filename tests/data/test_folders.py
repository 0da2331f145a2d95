import itertools
import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pytest
from helpers import images, write_folder
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from fedstudy.core.errors import UserError
from fedstudy.data.readers.folder.reader import list_examples
from fedstudy.data.store import NO_CLIENT

CLASSES = ["cat", "dog"]
SITES = ["east", "north", "west"]


@pytest.fixture
def root(tmp_path):
    return write_folder(tmp_path / "f", count=6)


@pytest.fixture
def write(tmp_path):
    """Fill each pattern with images whose pixels are their class, site and number."""

    def write(*patterns, count=1):
        for pattern in patterns:
            for label, site, number in itertools.product(range(2), range(3), range(count)):
                folder = tmp_path / "f" / pattern.format(c=CLASSES[label], s=SITES[site])
                folder.mkdir(parents=True, exist_ok=True)
                pixels = np.array([[label, site, number]], np.uint8)
                Image.fromarray(pixels).save(folder / f"{label}{site}{number}.png")

    return write


def test_a_folder_gives_its_pixels_and_leaves_out_litter(root, source_of, read_folder):
    clean = source_of("folder", path="f")
    for name in (
        "train/.DS_Store",
        "train/c0/._000.png",
        "train/c0/Thumbs.db",
        "train/c0/README",
        "train/notes/about.txt",
        "train/.thumbnails/a.png",
        "train/@eaDir/c0/SYNOPHOTO_THUMB_S.jpg",
        "train/c0/@eaDir/000.png/SYNOPHOTO_THUMB_S.jpg",
        "train/c1/thumbs/001.png",
        "test/c1/Thumbnails/001.png",
    ):
        (root / name).parent.mkdir(exist_ok=True, parents=True)
        (root / name).write_bytes(b"litter")
    assert source_of("folder", path="f").key == clean.key
    pixels, labels = images(6)
    dataset = read_folder()
    by_class = np.argsort(labels, kind="stable")
    np.testing.assert_array_equal(dataset.train_inputs[..., 0], pixels[by_class])
    assert dataset.classes == ["c0", "c1", "c2"]


def test_a_class_absent_from_test_keeps_the_others_labels(root, read_folder):
    shutil.rmtree(root / "test" / "c1")
    assert set(read_folder().test_labels) == {0, 2}


@pytest.mark.parametrize(
    ("patterns", "keys", "clients_in"),
    [
        (["train/{c}", "val/{c}"], {}, ""),
        (["Training/{c}", "Testing/{c}", "val"], {}, ""),
        (["train/{c}/images", "test/{c}/images"], {}, ""),
        (["unzipped/train/{c}", "unzipped/test/{c}"], {}, ""),
        (["train/{c}/{s}", "test/{c}"], {}, ""),
        (["train/{c}/{c}-{s}", "test/{c}/new-{c}-{s}"], {}, ""),
        (["train/{c}/{s}", "test/{c}/{s}"], {"levels": "class"}, ""),
        (["train/{s}/{c}", "test/{s}/{c}"], {"levels": ["other", "class"]}, ""),
        (["train/{c}", "val/{c}", "test/images"], {"ignore": "test"}, ""),
        (["train/{s}/{c}", "test/{c}"], {}, "train"),
        (["{s}/train/{c}", "{s}/test/{c}"], {}, "train test"),
        (["train/{s}/{c}", "test/{s}/{c}"], {"levels": ["client", "class"]}, "train test"),
        (["train/{c}/{s}", "test/{c}/{s}"], {"levels": ["class", "client"]}, "train test"),
    ],
)
def test_layouts(write, read_folder, patterns, keys, clients_in):
    write(*patterns)
    dataset = read_folder(**keys)
    assert dataset.classes == CLASSES
    assert dataset.client_names == (SITES if clients_in else None)
    for split, inputs, labels, owners in (
        ("train", dataset.train_inputs, dataset.train_labels, dataset.owners),
        ("test", dataset.test_inputs, dataset.test_labels, dataset.test_owners),
    ):
        assert len(labels) == 6
        np.testing.assert_array_equal(labels, inputs[:, 0, 0, 0])
        np.testing.assert_equal(owners, inputs[:, 0, 1, 0] if split in clients_in else None)


@pytest.mark.parametrize("outside", ["test/abroad/{c}", "abroad/test/{c}"])
def test_a_site_that_only_tests_is_no_client(write, read_folder, outside):
    write("train/{s}/{c}" if outside.startswith("test") else "{s}/train/{c}", outside)
    dataset = read_folder()
    assert dataset.client_names == SITES
    assert dataset.test_owners.tolist() == [NO_CLIENT] * 6


@pytest.mark.parametrize(
    ("patterns", "message"),
    [
        (["train/{s}/{c}", "test/{s}/{c}"], r"east, north, west, and within them cat, dog.*levels"),
        (["train/{s}/scans/{c}", "test/{s}/scans/{c}"], r"levels: \[client, other, class\]"),
        (["{s}/{c}"], "Say which are the classes"),
        (["train/{c}/images", "val/images", "test/images"], "test has no class folder"),
        (["train/{c}", "test"], "test has no class folder"),
        (["train/{c}", "test/{c}", "test/eel"], "'eel', which no training example has"),
        (["train/{c}", "train", "test/{c}"], "has no class: move it"),
        (["train/{c}", "train/Cat", "test/{c}"], "two spellings of one class"),
        (["{s}/train/{c}", "East/train/{c}"], "two spellings of one client"),
        (["train/{c}", "train/thumbs", "test/{c}"], "may hold thumbnails"),
        (["train/{c}", "eval/{c}"], "If it is the test set, call it test/"),
        (["train_images", "test_images"], "seems to be split"),
        (["train/images", "train/masks"], "'images' where the classes should be"),
        (["{s}/train/{c}", "south/{c}"], "south has no train/"),
        (["test/{c}"], "no train/"),
    ],
)
def test_a_layout_that_could_be_misread_is_refused(write, read_folder, patterns, message):
    write(*patterns)
    with pytest.raises(UserError, match=message):
        read_folder()


def test_a_seeded_share_is_held_out_where_there_is_no_test_set(write, source_of, read_folder):
    write("{s}/{c}", count=5)
    keys = {"levels": ["client", "class"], "test_share": 0.4}
    dataset = read_folder(**keys)
    pairs = list(zip(dataset.test_labels, dataset.test_owners, strict=True))
    assert sorted(pairs) == sorted([*itertools.product(range(2), range(3))] * 2)
    everything = np.concatenate([dataset.train_inputs, dataset.test_inputs])
    assert len(np.unique(everything, axis=0)) == len(everything) == 30
    assert not np.array_equal(read_folder(**keys, split_seed=1).test_inputs, dataset.test_inputs)
    contents = [source_of("folder", path="f", **keys, split_seed=n).content for n in (0, 0, 1)]
    assert contents[0] == contents[1] != contents[2]


@given(st.lists(st.integers(4, 15), min_size=2, max_size=4), st.floats(0.15, 0.7))
def test_each_class_gives_its_share_to_within_one_image(sizes, share):
    with TemporaryDirectory() as name:
        for label, size in enumerate(sizes):
            Path(name, str(label)).mkdir()
            for number in range(size):
                Path(name, str(label), f"{number}.png").touch()
        listing = list_examples(Path(name), None, share, 0, [])
    held_out = np.bincount(listing.classes.test, minlength=len(sizes))
    assert np.abs(held_out - share * np.array(sizes)).max() <= 1
    assert abs(held_out.sum() - share * sum(sizes)) <= 1


def test_a_share_beside_a_test_set_is_refused(root, read_folder):
    with pytest.raises(UserError, match="remove 'test_share'"):
        read_folder(test_share=0.1)


@pytest.mark.parametrize(
    ("name", "content", "ignore"),
    [
        ("c0/scan.dcm", b"", "*.dcm"),
        ("c0/photo.CR2", b"", "*.CR2"),
        ("c0/.9.png.icloud", b"", "*.icloud"),
        ("c0/IM0001", bytes(128) + b"DICM", "train/c0/IM0001"),
        ("c0/download", b"P5 1 1 255 x", "train/c0/download"),
        ("c9/scan.unheard", b"", "train/c9"),
    ],
)
def test_an_image_is_never_passed_over(root, read_folder, name, content, ignore):
    (root / "train" / name).parent.mkdir(exist_ok=True)
    (root / "train" / name).write_bytes(content)
    with pytest.raises(UserError) as caught:
        read_folder()
    assert f'ignore: ["{ignore}"]' in str(caught.value)
    assert len(read_folder(ignore=ignore).train_labels) == 6


@pytest.mark.parametrize(("target", "message"), [("..", "circle"), ("gone", "cannot read")])
def test_a_bad_link_is_named(root, read_folder, target, message):
    (root / "train/c0/link").symlink_to(target)
    with pytest.raises(UserError, match=message):
        read_folder()


def test_clients_from_a_sheet(root, read_folder):
    names = sorted(path.relative_to(root).as_posix() for path in root.glob("train/*/*"))
    rows = [f"{name};ward {number % 3}" for number, name in enumerate(names)]
    rows[0] = rows[0].removeprefix("train/").replace("/", "\\")
    lines = ["Our wards", "Path;Client", *rows, "test/c0/003.png;ward 2"]
    (root / "Clients.csv").write_text("\r\n".join(lines), encoding="utf-8-sig")
    dataset = read_folder()
    assert dataset.client_names == ["ward 0", "ward 1", "ward 2"]
    assert dataset.owners.tolist() == [0, 1, 2] * 2
    assert dataset.test_owners.tolist() == [NO_CLIENT, 2, *[NO_CLIENT] * 4]
    for last_row, message in (
        (rows[-1].replace("ward", "Ward"), "two spellings of one client"),
        (rows[-1].replace("ward 2", "#N/A"), "no client, only '#N/A'"),
        (rows[0].replace("ward 0", "ward 1"), "line 7.*exactly one client"),
        ("", "gives no client for train/c2/005.png"),
    ):
        (root / "Clients.csv").write_text("\n".join(["path;client", *rows[:-1], last_row]))
        with pytest.raises(UserError, match=message):
            read_folder()
