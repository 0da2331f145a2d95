"""Arrays that are not images with classes, LEAF's files, and what plug-ins return."""

import json

import numpy as np
import pytest
import torch
from helpers import images
from PIL import Image
from torch.utils.data import DataLoader, Subset, TensorDataset

from fedstudy.core.errors import UserError
from fedstudy.core.forms import UNSCORED
from fedstudy.data.readers import leaf
from fedstudy.data.readers.arrays import from_arrays
from fedstudy.data.readers.options import Options
from fedstudy.data.readers.torch_datasets import as_arrays
from fedstudy.data.sources import decode
from fedstudy.data.store import Dataset

WHOLE = np.array([[5, 300, 2], [7, 1, 0], [300, 5, 0], [2, 2, 9]])
LABELS = np.array([0, 1, 0, 1])
ARRAYS = {"x_train": WHOLE, "y_train": LABELS, "x_test": WHOLE[:2], "y_test": LABELS[:2]}


def test_rows_are_filled_in_and_standardised():
    train = np.array([[1, 5], [3, 5], [np.nan, 5], [2, 5]])
    dataset = from_arrays(ARRAYS | {"x_train": train, "x_test": [[np.nan, 5], [4, 900]]})
    np.testing.assert_allclose(dataset.test_inputs, [[0, 0], [2 * 1.5**0.5, 0]], 1e-6)
    assert dataset.input_kind == "rows"


def test_whole_numbers_stay_whole_as_tokens_and_are_never_guessed_to_be(tmp_path, source_of):
    np.savez(tmp_path / "d.npz", **ARRAYS)
    with pytest.raises(UserError, match="'inputs: rows' or 'inputs: tokens'"):
        source_of("npz", path="d.npz")
    assert source_of("npz", path="d.npz", model="mlp").input_kind == "rows"
    for keys in ({"model": "lstm"}, {"inputs": "tokens"}):
        decode(source_of("npz", path="d.npz", **keys)).save(tmp_path / "index.json")
        stored = Dataset.open(tmp_path / "index.json")
        assert (stored.train_inputs.tolist(), stored.vocabulary) == (WHOLE.tolist(), 301)


@pytest.mark.parametrize(
    ("x", "y"), [(WHOLE, None), (WHOLE[:, :2], WHOLE[:, 2]), (WHOLE[:, :2], WHOLE[:, 1:])]
)
def test_next_tokens_in_any_of_three_forms(x, y):
    arrays = {"x_train": x, "x_test": x} | ({} if y is None else {"y_train": y, "y_test": y})
    dataset = from_arrays(arrays, Options(task="next-token", padding=0))
    assert dataset.test_inputs.tolist() == WHOLE[:, :2].tolist()
    assert dataset.test_targets.tolist() == [[300, 2], [1, UNSCORED], [5, UNSCORED], [2, 9]]


def test_a_regressions_labels_are_tenths_of_its_targets():
    targets = np.arange(100.0) ** 2
    arrays = {"x_train": targets[:, None], "y_train": targets, "x_test": [[0.0], [0.0]]}
    dataset = from_arrays(arrays | {"y_test": [-5, 1e6]}, Options(task="regression"))
    assert dataset.train_labels.tolist() == (np.arange(100) // 10).tolist()
    assert (dataset.test_labels.tolist(), dataset.classes[1]) == ([0, 9], "81 to 361")
    assert dataset.test_targets.tolist() == [-5, 1e6]


@pytest.mark.parametrize(
    ("change", "keys", "message"),
    [
        ({"y_train": WHOLE, "y_test": WHOLE[:2]}, {"task": "next-token"}, "repeats the inputs"),
        ({"x_train": -WHOLE}, {"inputs": "tokens"}, "numbered from 0"),
        ({}, {"inputs": "tokens", "vocabulary": 300}, "a token 300"),
        ({}, {"inputs": "rows", "padding": 0}, "'padding' is for tokens"),
        ({}, {"inputs": "rows", "standardize": "client"}, "needs the client of each"),
        ({"x_test": WHOLE[:2, :2]}, {"inputs": "rows"}, "3 wide, but x_test is 2"),
        ({"x_train": WHOLE + np.inf}, {"inputs": "rows"}, "infinity"),
        ({"y_train": LABELS + 0.5}, {"inputs": "rows"}, "task: regression"),
        ({"y_test": [1, np.nan]}, {"inputs": "rows", "task": "regression"}, "finite number"),
    ],
)
def test_bad_rows_and_tokens_are_explained(change, keys, message):
    with pytest.raises(UserError, match=message):
        from_arrays(ARRAYS | change, Options(**keys))


def write_leaf(path, **users):
    path.parent.mkdir(parents=True, exist_ok=True)
    data = {name: {"x": x, "y": y} for name, (x, y) in users.items()}
    path.write_text(json.dumps({"users": list(data), "user_data": data}))


def test_leafs_images_keep_their_users_and_a_key_follows_every_file(tmp_path, source_of):
    pixels, labels = images(12)
    flat, labels = (pixels.reshape(12, -1) / 255).tolist(), labels.tolist()
    write_leaf(tmp_path / "l/data/train/a.json", zoe=(flat[:6], labels[:6]), idle=([], []))
    write_leaf(tmp_path / "l/data/train/b.json", amy=(flat[6:9], labels[6:9]))
    write_leaf(tmp_path / "l/data/test/a.json", zoe=(flat[9:], labels[9:]))
    source = source_of("leaf", path="l")
    dataset = decode(source)
    assert (source.shape, source.client_names) == ((1, 28, 28), ["amy", "zoe"])
    np.testing.assert_allclose(dataset.train_inputs[..., 0], pixels[:9] / 255, 1e-6)
    assert dataset.owners.tolist() == [1] * 6 + [0] * 3
    write_leaf(tmp_path / "l/data/test/a.json", amy=(flat[9:], labels[9:]))
    assert source_of("leaf", path="l").key != source.key
    assert source_of("leaf", path="l/data/train/a.json", test_share=0.5).examples == 3


def test_leafs_text_becomes_characters(tmp_path):
    write_leaf(tmp_path / "train.json", Puck=(["ab ", "b a"], ["a", " "]))
    write_leaf(tmp_path / "test.json", Puck=(["ba "], ["é"]))
    last = leaf.read(tmp_path)
    assert (last.classes, last.train_inputs.tolist()) == (list(" abé"), [[1, 2, 0], [2, 0, 1]])
    assert (last.train_labels.tolist(), last.test_labels.tolist()) == ([1, 0], [3])
    assert leaf.read(tmp_path, task="next-token").test_targets.tolist() == [[1, 0, 3]]


@pytest.mark.parametrize(
    ("x", "y", "message"),
    [
        (["1.jpg", "2.jpg"], [0, 1], "only names image files"),
        ([["7", "May", "text"]] * 2, [0, 1], "neither numbers.*file.py:name"),
        ([[1.0], [1.0, 2.0]], [0, 1], "neither numbers"),
        (["long", "no"] * 5, [0, 1] * 5, "differ in length"),
        ([[1.0]], [0, 1], "1 inputs but 2 labels"),
        (None, None, "not in LEAF's format"),
    ],
)
def test_leaf_data_that_we_cannot_read_says_why(tmp_path, x, y, message):
    write_leaf(tmp_path / "all.json", user=(x, y))
    with pytest.raises(UserError, match=message):
        leaf.read(tmp_path)


PIXELS, DIGITS = images(12, (8, 8, 3))
TENSORS = TensorDataset(torch.from_numpy(PIXELS).permute(0, 3, 1, 2), torch.from_numpy(DIGITS))
TRAIN, TEST = Subset(TENSORS, range(9)), Subset(TENSORS, range(9, 12))
AS_DICTS = [{"image": Image.fromarray(x), "label": y} for x, y in zip(PIXELS, DIGITS, strict=True)]


@pytest.mark.parametrize(
    "returned",
    [
        (TRAIN, TEST),
        (DataLoader(TRAIN, batch_size=4), TEST),
        ((PIXELS[:9], DIGITS[:9]), (PIXELS[9:], DIGITS[9:])),
        {"train": AS_DICTS[:9], "validation": AS_DICTS[9:]},
        {"train": {"a": AS_DICTS[:4], "b": AS_DICTS[4:9]}, "test": TEST},
    ],
)
def test_a_plugin_may_return_torch_datasets(returned):
    dataset = from_arrays(as_arrays(returned))
    np.testing.assert_array_equal(dataset.train_inputs, PIXELS[:9])
    np.testing.assert_array_equal(dataset.test_labels, DIGITS[9:])


class Jittered(TensorDataset):
    def __getitem__(self, index):
        return torch.rand(3), 0


@pytest.mark.parametrize(
    ("returned", "message"),
    [
        (None, "must return a dictionary"),
        (Jittered(torch.zeros(4)), "random transforms"),
        ([(np.zeros(3), 0), (np.zeros(4), 1)], r"shaped \(3,\), \(4,\)"),
        ([{"image": 0, "writer": 1, "label": 2}], "keys image, writer, label"),
    ],
)
def test_a_plugins_result_that_would_be_misread_is_refused(returned, message):
    with pytest.raises(UserError, match=message):
        as_arrays(returned)


def test_a_plugins_real_clients_are_the_default_distribution(lab):
    lab.write(
        "data.py",
        """
        import torch
        from torch.utils.data import TensorDataset

        def load(sites):
            x = torch.randn(60, 4)
            return TensorDataset(x, x.sum(dim=1), torch.arange(60) % sites)
        """,
    )
    row = {"kind": "data.py:load", "sites": 4, "task": "regression", "test_share": 0.5}
    plan = lab.plan(datasets={"D": row}, experiments={"main": {"rounds": 1}})
    assert plan.study.experiments["main"].clients == 4
    assert list(plan.study.distributions) == ["Real clients"]
    plan.cache.dataset(plan.sources["D"].key).unlink()  # so the job must draw the same data again
    assert sorted(lab.records(plan)[0]["final"]["test_size"]) == [7, 7, 8, 8]
    with pytest.raises(UserError, match=r"D has 4, E has 3\. Give each an experiment"):
        lab.plan(datasets={"D": row, "E": row | {"sites": 3}})
