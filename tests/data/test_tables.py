import numpy as np
import pandas as pd
import pytest
from helpers import ROOT
from hypothesis import given
from hypothesis import strategies as st

from fedstudy.core.errors import UserError
from fedstudy.data.readers.holding_out import held_out
from fedstudy.data.readers.options import Options
from fedstudy.data.readers.table import files, reader
from fedstudy.data.sources import decode

CLEAN = """\
dose,ward,sick,site,split
1.5,east,0,Bath,train
2.5,west,1,Bath,train
?,east,1,York,train
4.5,north,0,York,train
7.5,east,0,York,train
1000.25,south,1,Bath,test
?,west,0,York,test
"""
KEYS = {"label": "sick", "client": "site", "split": "split"}
HEART = ROOT / "studies/hospitals/heart.csv"


@pytest.fixture
def read(tmp_path):
    def read(content, **keys):
        path = tmp_path / "t.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return reader.read(path, **KEYS | keys)

    return read


def with_column(name, values):
    rows = [f"{value},{row % 3},{row % 2}" for row, value in enumerate(values)]
    return "\n".join([f"{name},dose,sick", *rows])


def test_a_table_worked_by_hand(read):
    dataset = read(CLEAN)
    assert dataset.columns == ["dose", "ward = east", "ward = north", "ward = west"]
    spread = 5.25**0.5  # of 1.5, 2.5, 4.5 and 7.5, around their mean of 4
    np.testing.assert_allclose(dataset.train_inputs[:, 0] * spread, [-2.5, -1.5, 0, 0.5, 3.5], 1e-6)
    np.testing.assert_allclose(dataset.test_inputs[:, 0] * spread, [996.25, 0], 1e-6)
    # A fifth of the training rows are in the west, and none is in the south.
    np.testing.assert_allclose(dataset.test_inputs[:, 3], [-0.5, 2])
    assert (dataset.train_labels.tolist(), dataset.classes) == ([0, 1, 1, 0, 0], ["0", "1"])
    assert (dataset.client_names, dataset.test_owners.tolist()) == (["Bath", "York"], [0, 1])


def test_each_client_can_use_its_own_statistics(read):
    dataset = read(CLEAN + "6,east,0,Hull,test\n", standardize="client")
    np.testing.assert_allclose(dataset.train_inputs[:, 0], [-1, 1, 0, -1, 1])
    # Hull has no training rows, so it is scaled by everyone's.
    np.testing.assert_allclose(dataset.test_inputs[:, 0], [1996.5, 0, 2 / 5.25**0.5], 1e-6)
    assert read(CLEAN, standardize="none").train_inputs[:, 0].tolist() == [1.5, 2.5, 4, 4.5, 7.5]


@pytest.mark.parametrize("standardize", ["pooled", "client"])
def test_test_rows_never_reach_the_training_inputs(read, standardize):
    other = CLEAN.replace("1000.25,south", "-3,roof").replace("?,west", "8,")
    first, second = (read(text, standardize=standardize) for text in (CLEAN, other))
    np.testing.assert_array_equal(first.train_inputs, second.train_inputs)


@pytest.mark.parametrize(
    "text",
    [
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", ";").replace(".", ",").replace("1000", "1.000"),
        CLEAN.replace("1000.25", '"1,000.25"'),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , "),
        "\N{BYTE ORDER MARK}" + CLEAN.replace("\n", "\r\n"),
        "Sick,,,,\nExported in May, by ward\n\n" + CLEAN,
        CLEAN.replace("\n", ",,\n") + ",,,,,,\n",
        CLEAN.replace("?", "#N/A").replace("sick", "Sick ").replace("test", "Test"),
        CLEAN.replace(",1,", ",1.0,", 1),
        CLEAN.replace("4.5,", "dose,ward,sick,site,split\n4.5,"),
        CLEAN.replace(".5,", ".5 €,").replace(".25,", ".25 €,"),
        CLEAN + "9,east,0,York,val\n",
    ],
)
def test_a_table_as_people_save_it_gives_the_clean_result(read, text):
    np.testing.assert_equal(vars(read(text)), vars(read(CLEAN)))


def test_parquet_and_an_index_column_give_the_same_as_the_plain_file(tmp_path):
    keys = {"label": "disease", "client": "hospital", "split": "split"}
    frame = pd.read_csv(HEART)
    frame.to_csv(tmp_path / "index.csv")
    typed = frame.astype({"cp": "category", "sex": bool, "age": "Int64"})
    typed.set_axis(frame.index[::-1].to_list()).to_parquet(tmp_path / "t.parquet")
    plain = reader.read(HEART, **keys)
    assert (len(plain.train_labels), len(plain.test_labels)) == (486, 254)  # as FLamby has them
    for name in ("index.csv", "t.parquet"):
        np.testing.assert_equal(vars(reader.read(tmp_path / name, **keys)), vars(plain))


@pytest.mark.parametrize(
    ("text", "keys", "message"),
    [
        (CLEAN, {"label": "sik"}, "no header row has the column 'sik'. Did you mean 'sick'"),
        (CLEAN, {"ignore": ["wart"]}, "no column 'wart' for 'ignore'. Did you mean 'ward'"),
        (CLEAN, {"split": None}, "Add 'split: split'"),
        (CLEAN, {"test_share": 0.5}, "test set of its own"),
        (CLEAN, {"label": "ward", "task": "regression"}, "'ward' must hold numbers"),
        (CLEAN.replace("?", "3"), {"label": "dose"}, "task: regression"),
        (CLEAN.replace("2.5", "2,5"), {}, "row 3 has more values than columns"),
        (CLEAN.replace("2.5", "2,5,1"), {}, "more values than columns"),
        (CLEAN.replace("1.5", "1,5,1"), {}, "more values than columns"),
        (CLEAN.replace("2.5", '"2,5"'), {}, "row 3 has '2,5' in 'dose'.*one mark"),
        (CLEAN.replace("2.5", "none"), {}, "row 3 has 'none' among the numbers of 'dose'"),
        (CLEAN.replace("west,1", "west,?"), {}, "row 3 has no label"),
        (CLEAN.replace("1,York", "1,"), {}, "row 4 has no client"),
        (CLEAN.replace("north", "East"), {}, "two spellings of one category of 'ward'"),
        (CLEAN.replace("York,test", "York,tset"), {}, "row 8 has 'tset'"),
        (CLEAN.replace("test", "train"), {}, "both train and test"),
        (CLEAN.replace("ward", "dose"), {}, "2 columns called 'dose'"),
        (CLEAN.replace("north", '"north'), {}, "quote left open"),
        (CLEAN + "1016.25,Total,1,York,train", {}, "row 9 says 'Total'"),
        (CLEAN.encode("utf-16"), {}, "not UTF-8"),
        (CLEAN.partition("\n")[0], {}, "no rows"),
        ("", {}, "no columns"),
    ],
)
def test_a_table_that_cannot_be_read_says_why(read, text, keys, message):
    with pytest.raises(UserError, match=message):
        read(text, **keys)


def test_digits_that_could_be_thousands_or_decimals_are_not_guessed(read):
    text = "pay;sick;split\n1.250;0;train\n750;1;train\n900;1;test"
    keys = {"client": None, "standardize": "none"}
    with pytest.raises(UserError, match=r"row 2 has '1\.250'.*'decimal: "):
        read(text, **keys)
    assert read(text, decimal=",", **keys).train_inputs[0] == 1250
    assert read(text, decimal=".", **keys).train_inputs[0] == 1.25
    assert read(text.replace(";", ","), **keys).train_inputs[0] == 1.25


@pytest.mark.parametrize(
    ("name", "values", "cause"),
    [
        ("patient", [f"P{number}" for number in range(40)], "identifiers or free text"),
        ("remark", [f"felt ill for {number % 30} days" for number in range(40)], "free text"),
        ("seen", [f"2020-01-{1 + number % 15:02}" for number in range(40)], "dates"),
        ("record", np.random.default_rng(0).permutation(40) + 1000, "numbers the rows"),
        ("chart", np.random.default_rng(0).integers(10**6, 10**7, 40), "numbers the rows"),
        ("patientId", [number // 4 for number in range(40)], "named like an identifier"),
    ],
)
def test_an_identifier_or_free_text_is_named(read, name, values, cause):
    text, keys = with_column(name, values), {"client": None, "split": None}
    with pytest.raises(UserError, match=rf"'{name}' .*{cause}.*'ignore: \[{name}\]'"):
        read(text, **keys)
    assert read(text, ignore=[name], **keys).columns == ["dose"]
    assert len(read(text, categorical=[name], **keys).columns) > 10


def test_the_study_can_name_marks_for_missing_values(tmp_path, source_of, read):
    (tmp_path / "own.csv").write_text(CLEAN.replace("?", "-9.0", 1).replace("?", "Unknown"))
    found = decode(source_of("table", path="own.csv", missing=[-9, "unknown"], **KEYS))
    np.testing.assert_equal(vars(found), vars(read(CLEAN)))


@pytest.mark.parametrize("limit", ["MOST_ROWS", "MOST_COLUMNS", "MOST_CELLS", "MOST_FILE_BYTES"])
def test_a_table_past_a_limit_is_refused_before_its_rows_are_read(read, monkeypatch, limit):
    monkeypatch.setattr(files, limit, 4)
    monkeypatch.delattr(files, "_rows_below")
    with pytest.raises(UserError, match="limit"):
        read(CLEAN)


@given(st.lists(st.integers(1, 30), min_size=1, max_size=6), st.floats(0.1, 0.9), st.integers(0, 9))
def test_every_group_gives_its_share_for_testing_and_keeps_an_example(sizes, share, seed):
    groups = np.repeat(np.arange(len(sizes) + 1), [*sizes, 20])
    is_test = held_out(len(groups), [groups], Options(test_share=share, split_seed=seed))
    tested, sizes = np.bincount(groups, is_test), np.bincount(groups)
    assert (tested < sizes).all()
    assert (abs(tested - share * sizes) <= 1 + 1e-9).all()


def test_a_key_follows_the_values_and_not_how_they_are_saved(tmp_path, source_of):
    keys = []
    for text in (CLEAN, CLEAN.replace(",", ";"), CLEAN.replace("2.5", "2.6")):
        (tmp_path / "t.csv").write_text(text)
        keys.append(source_of("table", path="t.csv", **KEYS).key)
    assert keys[0] == keys[1] != keys[2]
