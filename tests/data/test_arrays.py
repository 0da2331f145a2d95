import re
import zipfile

import numpy as np
import pytest
from helpers import images, write_npz
from hypothesis import given
from hypothesis import strategies as st

from fedstudy.core.errors import UserError
from fedstudy.data.readers import npz
from fedstudy.data.readers.arrays import from_arrays
from fedstudy.data.readers.names import number_classes, number_clients
from fedstudy.data.sources import decode
from fedstudy.data.store import NO_CLIENT

PIXELS, LABELS = images(6, (8, 8, 3))
NAMES = np.array(["ant", "bee", "cat"])
CLEAN = {"x_train": PIXELS, "y_train": LABELS, "x_test": PIXELS[:3], "y_test": LABELS[:3]}


@pytest.mark.parametrize(
    ("x", "y"),
    [
        (PIXELS, LABELS[:, None] + 1),
        (PIXELS.transpose(0, 3, 1, 2).astype(np.int64), NAMES[LABELS]),
        (PIXELS.astype(float), LABELS.astype(float)),
        (PIXELS, np.eye(3)[LABELS]),
        (PIXELS, np.eye(3, dtype=bool)[LABELS]),
        (PIXELS.tolist(), NAMES[LABELS].astype(object)),
    ],
)
def test_arrays_in_the_usual_layouts_and_types(x, y):
    dataset = from_arrays({"x_train": x, "y_train": y, "x_test": x, "y_test": y})
    np.testing.assert_array_equal(dataset.train_inputs, PIXELS)
    np.testing.assert_array_equal(dataset.test_labels, LABELS)


def test_medmnists_names():
    arrays = {}
    for split, count in (("train", 6), ("val", 2), ("test", 3)):
        arrays[f"{split}_images"] = PIXELS[:count]
        arrays[f"{split}_labels"] = LABELS[:count, None]
    np.testing.assert_equal(vars(from_arrays(arrays)), vars(from_arrays(CLEAN)))


def test_a_validation_set_is_the_test_set_only_where_there_is_none(tmp_path, source_of):
    np.savez(tmp_path / "d.npz", **CLEAN, x_val=PIXELS[:2], y_val=LABELS[:2])
    with pytest.raises(UserError, match=r"would not be used.*ignore: \[x_val, y_val\]"):
        source_of("npz", path="d.npz")
    for ignore, count in ((["x_val", "y_val"], 3), (["x_test", "y_test"], 2)):
        assert len(decode(source_of("npz", path="d.npz", ignore=ignore)).test_labels) == count


def test_clients_of_both_sets_share_their_numbers():
    clients = {"client_train": [10, 2, 2, 10, 7, 7], "client_test": [10.0, 99.0, 2.0]}
    dataset = from_arrays(CLEAN | clients)
    assert dataset.client_names == ["2", "7", "10"]
    assert dataset.owners.tolist() == [2, 0, 0, 2, 1, 1]
    assert dataset.test_owners.tolist() == [2, NO_CLIENT, 0]


def test_class_names_in_bytes_or_in_another_order():
    in_bytes = np.char.encode(["é", "b", "c"], "utf-8")
    assert from_arrays(CLEAN | {"classes": in_bytes}).classes == ["é", "b", "c"]
    named = {"y_train": NAMES[LABELS], "y_test": NAMES, "classes": NAMES[::-1]}
    assert from_arrays(CLEAN | named).classes == NAMES.tolist()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"y_train": np.zeros(5)}, "one value for each of 6 examples"),
        ({"y_test": [-1, -1, -1]}, "label '-1', which no training example has"),
        ({"y_train": LABELS + 1}, "label '0', which no training example has"),
        ({"y_train": [0, 1, 2, -1, -1, -1]}, "unlabelled"),
        ({"y_train": [0] * 6, "y_test": [0] * 3}, "all examples have the label '0'"),
        ({"y_test": np.eye(3)}, "both be one-hot"),
        ({"y_train": np.ones((6, 3)), "y_test": np.eye(3)}, "row 0 is not one-hot"),
        ({"x_test": np.zeros((3, 9, 9), np.uint8)}, "one shape"),
        ({"x_train": PIXELS / 255, "x_test": PIXELS[:3] / 1}, "Scale both"),
        ({"x_train": np.ones((6, 4, 8, 8))}, "channels second"),
        ({"x_train": PIXELS * 1e300}, "NaN or infinity"),
        ({"x_train": np.array([{}])}, "plain arrays"),
        ({"clients_train": LABELS}, "Did you mean 'client_train'"),
        ({"client_test": LABELS[:3]}, "no client_train"),
        ({"client_train": ["a", "b", "nan"] * 2}, "no client, only 'nan'"),
        ({"client_train": ["a", "b"] * 3, "client_test": ["A"] * 3}, "two spellings"),
    ],
)
def test_bad_arrays_are_explained(tmp_path, change, message):
    np.savez(tmp_path / "d.npz", **CLEAN | change)
    with pytest.raises(UserError, match=message):
        npz.read(tmp_path / "d.npz")


def test_a_file_that_is_no_npz_gets_no_advice_to_unpickle(tmp_path):
    (tmp_path / "leaf.json").write_text('{"users": []}')
    (tmp_path / "empty").touch()
    np.save(tmp_path / "one.npy", PIXELS)
    (tmp_path / "cut.npz").write_bytes(write_npz(tmp_path / "cut.npz").read_bytes()[:999])
    with zipfile.ZipFile(tmp_path / "model.pt", "w") as archive:
        archive.writestr("data", "text")
    for path in tmp_path.iterdir():
        with pytest.raises(UserError, match=r"not an \.npz file.*x_train") as caught:
            npz.read(path)
        assert "pickle" not in str(caught.value).removeprefix(str(path))


@pytest.mark.parametrize(
    "names",
    [
        ("Ward", "ward"),
        ("ward", "ward "),
        ("ward", "ward."),
        ("ward a", "ward\N{NO-BREAK SPACE} a"),
        ("ward", "ward\N{ZERO WIDTH SPACE}"),
        ("ward_1", "ward01"),
        ("caf\xe9", "cafe\N{COMBINING ACUTE ACCENT}"),
        ("1", "01"),
        ("1", "1.0"),
    ],
)
@pytest.mark.parametrize("number", [number_classes, number_clients])
def test_two_spellings_of_one_name_are_refused(number, names):
    with pytest.raises(UserError, match="two spellings"):
        number(np.array(names), np.array(names[:1]))


def test_names_that_truly_differ_are_kept():
    names = np.array(["A", "a", "A+", "A-", "1", "-1", "10", "1.1", "1.10", "1.01", "1_2", "12"])
    assert len(number_classes(names, names).names) == len(names)


@given(st.lists(st.integers(-200, 200), min_size=1), st.lists(st.integers(-200, 200)))
def test_numbers_lead_back_to_the_names(train, test):
    clients = number_clients(np.array(train), np.array(test, int))
    assert [int(clients.names[number]) for number in clients.train] == train
    found = [None if number == NO_CLIENT else int(clients.names[number]) for number in clients.test]
    assert found == [name if name in train else None for name in test]


def write_pixels(folder, pixels):
    np.savez(folder / "d.npz", **CLEAN | {"x_train": pixels, "x_test": pixels[:3]})


@pytest.mark.parametrize(
    ("pixels", "keys", "problem"),
    [
        (PIXELS / 1, {}, "far too large"),
        (PIXELS / 1, {"mean": 0.5, "std": 0.5}, "far too large"),
        (np.where(PIXELS.max() == PIXELS, 255.0, 0), {}, "far too large"),
        (PIXELS * 16.0 - 1000, {}, "far too large"),
        (PIXELS, {"mean": 127.5, "std": 127.5}, "nearly constant"),
        (PIXELS / 255**2, {}, "nearly constant"),
        (PIXELS // 128, {}, "nearly constant"),
    ],
)
def test_inputs_on_the_wrong_scale_get_a_fix_that_works(tmp_path, source_of, pixels, keys, problem):
    write_pixels(tmp_path, pixels)
    with pytest.raises(UserError, match=problem) as caught:
        source_of("npz", path="d.npz", **keys)
    mean, std = (
        [float(number) for number in typed.split(",")]
        for typed in re.findall(r"'\w+: \[(.*?)\]'", str(caught.value))
    )
    stored = decode(source_of("npz", path="d.npz", mean=mean, std=std)).train_inputs
    inputs = (stored / (255 if stored.dtype == np.uint8 else 1) - mean) / std
    assert abs(inputs.mean()) < 0.01


@pytest.mark.parametrize(
    ("pixels", "keys"),
    [
        (PIXELS / 1, {"mean": 127.5, "std": 127.5}),
        (PIXELS / 1, {"std": 255}),
        (PIXELS / 255, {"mean": 0.13, "std": 0.3}),
        (PIXELS / 16, {}),
        (PIXELS / 50 - 2, {}),
    ],
)
def test_floats_that_fit_their_mean_and_std_are_used_as_they_are(tmp_path, source_of, pixels, keys):
    write_pixels(tmp_path, pixels)
    dataset = decode(source_of("npz", path="d.npz", **keys))
    np.testing.assert_array_equal(dataset.train_inputs, pixels.astype(np.float32))


def test_a_mean_and_std_for_bytes_are_refused_for_image_files(source_of):
    with pytest.raises(UserError, match="Divide them by 255"):
        source_of("cifar10", mean=[125.3, 123.0, 113.9], std=[63.0, 62.1, 66.7])
