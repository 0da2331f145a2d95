"""Whatever cells a folder lacks, each number that is shown is the one that the whole folder has."""

import shutil

import numpy as np
import pandas as pd
import pytest
from madeup import PAPER, draw, made_up, tables_of, write_csv

from fedstudy.analysis.results import CELL, Results, read_csv
from fedstudy.render.formats.table import BLANK
from fedstudy.running.stages import contents_of

pytestmark = pytest.mark.xdist_group("incomplete")
STUDY = {
    "datasets": {"A": {"kind": "mnist"}, "B": {"kind": "fashion-mnist"}},
    "distributions": {"mild": {"kind": "dirichlet"}, "harsh": {"kind": "dirichlet", "alpha": 0.1}},
    "attacks": {"none": "none", "flip": {"kind": "sign-flip", "fraction": 0.2}},
    "strategies": {
        "Avg": "fedavg",
        "Tuned": {"kind": "fedadam", "tune": {"eta": [0.1, 0.01]}},
        "DP": "dp-fixed",
    },
    "experiments": {
        "main": {"rounds": 2},
        "more": {"rounds": 2, "datasets": ["A"], "attacks": ["none"], "clients": 20},
        "sizes": {"rounds": 2, "datasets": ["A"], "attacks": ["none"], "clients": [5, 8]},
    },
}
LOSSES = {
    "the baseline": "strategy == 'Avg'",
    "all but the baseline": "strategy != 'Avg'",
    "an experiment": "experiment == 'main'",
    "an attack and a dataset": "attack == 'flip' or dataset == 'B'",
    "some by chance": "chance < 0.3",
    "most by chance": "chance < 0.85",
}
# These are corrected for the number of rivals, and say so.
FAMILY_WISE = ("p (Holm)", "Verdict", "Seeds needed")


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    results = made_up(tmp_path_factory.mktemp("whole"), STUDY, noise=0.05)
    return results, tables_of(results)


def without(whole, query, folder):
    shutil.copytree(whole.folder, folder, dirs_exist_ok=True)
    cells = whole.runs[CELL].drop_duplicates()
    lost = cells.assign(chance=np.random.default_rng(0).random(len(cells))).query(query)[CELL]
    write_csv(folder / "missing.csv", lost.assign(seed=0, state="failed"))
    for name in ("runs", "rounds", "per_client", "tuning"):
        if (path := folder / f"{name}.csv").exists():
            marked = read_csv(path).merge(lost, how="left", indicator=True)
            write_csv(path, marked.query("_merge == 'left_only'").drop(columns="_merge"))
    draw(Results(folder), "summary")
    return Results(folder)


def entries(table):
    """By the row's labels and the column's place."""
    return {
        (*(label.text for label in row[: table.labels]), place): entry
        for block in table.blocks
        for row in block
        for place, entry in enumerate(row)
        if place >= table.labels and table.columns[place] not in FAMILY_WISE
    }


@pytest.mark.parametrize("lost", LOSSES)
def test_no_table_shows_a_number_that_the_missing_runs_would_change(whole, lost, tmp_path):
    results = without(whole[0], LOSSES[lost], tmp_path)
    for name, table in tables_of(results).items():
        if name == "study.setup":
            continue
        assert table.caption.startswith("Incomplete")
        assert {len(row) for block in table.blocks for row in block} == {len(table.columns)}
        if (lost, name) == ("an experiment", "more"):  # it no longer stands beside the first
            continue
        expected = entries(whole[1][name])
        for place, entry in entries(table).items():
            if entry.text not in ("", BLANK):
                assert entry.text == expected[place].text, (name, place)
                assert expected[place].bold or not entry.bold, (name, place)
    merged = results.summary.merge(whole[0].summary, on=CELL, suffixes=("", "_whole"))
    for column in ("accuracy_mean", "difference", "rank", "mean_rank", "target"):
        shown = merged.dropna(subset=column)
        pd.testing.assert_series_equal(shown[column], shown[f"{column}_whole"], check_names=False)


@pytest.mark.parametrize("lost", ["all but the baseline", "most by chance"])
def test_every_figure_is_drawn_and_stamped(whole, lost, tmp_path):
    for picture in contents_of(without(whole[0], LOSSES[lost], tmp_path)).pictures:
        assert picture.stamp == "Incomplete"
        picture.draw()
    assert "Incomplete" in [text.get_text() for text in picture.figure().texts]


def test_a_missing_cell_is_an_empty_row_and_no_claim_is_judged(tmp_path):
    (tmp_path / "whole").mkdir()
    whole = made_up(tmp_path / "whole", PAPER, noise=0.05)
    (whole.folder / "claims.csv").unlink()
    results = without(whole, "strategy == 'DP' and dataset == 'MNIST'", tmp_path / "part")
    draw(results, "tables")
    assert not (results.folder / "claims.csv").exists()
    assert "DP &  &  & " in (results.folder / "tables/main.statistics.tex").read_text()
    bare = (results.folder / "tables/main.methods.tabular.tex").read_text()
    assert r"\multicolumn{7}{c}{\textbf{Incomplete}}" in bare
    assert "4 of 56 cells lack runs (4 failed)" in (results.folder / "overview.txt").read_text()
