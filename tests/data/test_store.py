import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from fedstudy.core.errors import UserError
from fedstudy.data.store import Dataset, Partition

RELEASE = Path(__file__).with_name("release-0.1.0")  # saved by that release's own code


@pytest.fixture
def cache(tmp_path):
    return shutil.copytree(RELEASE, tmp_path / "cache")


def test_what_the_first_release_stored_opens_whole():
    dataset = Dataset.open(RELEASE / "index.json")
    assert dataset.train_inputs.ravel().tolist() == list(range(16))
    assert dataset.test_inputs.ravel().tolist() == list(range(16, 24))
    assert dataset.train_labels.tolist() == [0, 1, 0, 1]
    assert dataset.test_labels.tolist() == [1, 0]
    assert dataset.classes == ["ant", "bee"]
    assert dataset.owners.tolist() == [0, 0, 1, 1]
    assert dataset.client_names == ["0", "1"]
    assert dataset.test_owners is None
    partition = Partition.open(RELEASE / "partition.npz")
    assert [own.tolist() for own in partition.examples(held_out=False)] == [[0], [2, 3]]


def test_a_dataset_comes_back_as_it_was_saved(tmp_path):
    inputs = np.ones((2, 3, 3, 1), np.float32)
    labels = np.array([0, 1])
    saved = Dataset(inputs, labels, inputs, labels, ["é", "b"], labels, -labels, ["x", "y"])
    saved.save(tmp_path / "index.json")
    np.testing.assert_equal(vars(Dataset.open(tmp_path / "index.json")), vars(saved))


@pytest.mark.parametrize("name", sorted(path.name for path in RELEASE.iterdir()))
@pytest.mark.parametrize("kept", [None, 0, 20, -1])
def test_a_lost_or_short_file_is_noticed(cache, name, kept):
    if kept is None:
        (cache / name).unlink()
    else:
        (cache / name).write_bytes((cache / name).read_bytes()[:kept])
    assert Dataset.is_whole(cache / "index.json") == (name == "partition.npz")
    assert Partition.is_whole(cache / "partition.npz") == (name != "partition.npz")


def test_a_later_format_is_refused(cache):
    (cache / "index.json").write_text(json.dumps({"format": 99}))
    np.savez(cache / "partition.npz", format=99)
    with pytest.raises(UserError, match=r"format 99.*Upgrade fedstudy"):
        Dataset.open(cache / "index.json")
    with pytest.raises(UserError, match=r"format 99.*Upgrade fedstudy"):
        Partition.open(cache / "partition.npz")
