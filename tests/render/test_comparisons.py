"""The methods table, and the table and plot against an experiment's listed values."""

import math

import pytest
from madeup import lines_of, made_up, tables_of

from fedstudy.render.formats.table import Table, Text, texts
from fedstudy.render.opening import opening
from fedstudy.render.topics import methods
from fedstudy.running.stages import contents_of

STUDY = {
    "datasets": {"D": {"kind": "mnist"}, "E": {"kind": "mnist"}},
    "distributions": {"I": {"kind": "iid"}, "N": {"kind": "dirichlet"}},
    "strategies": {"A": {"kind": "fedavg"}, "B": {"kind": "fedavg"}},
    "experiments": {"e": {"rounds": 1}},
}
ONE_SETTING = {"rounds": 1, "datasets": ["D"], "distributions": ["I"]}


def b_wins_when_skewed(labels, _):
    """The seeds 0, 1 and 2 add their number in points: 1 to the mean, with an s.d. of 1."""
    lead = {"I": -0.1, "N": 0.1}[labels["distribution"]] if labels["strategy"] == "B" else 0
    return {"accuracy": {"D": 0.8, "E": 0.5}[labels["dataset"]] + lead + labels["seed"] / 100}


def by_clients(labels, _):
    clients = int(labels["experiment"].strip("e(clints=) "))
    return {"accuracy": (0.9 - clients / 200 if labels["strategy"] == "A" else 0.7)}


def without_cell(results, **labels):
    """As when a run has failed: its cell has no row in the summary."""
    summary = results.summary
    results.summary = summary[(summary[list(labels)] != list(labels.values())).any(axis=1)]
    return results


def test_methods_go_down_and_settings_across(tmp_path):
    table = tables_of(made_up(tmp_path, STUDY, b_wins_when_skewed))["e.methods"]
    assert table.groups == [("D", 2), ("E", 2)]
    assert table.columns == ["Strategy", "I", "N", "I", "N"]
    assert lines_of(table) == [
        "A *81.00 ± 1.00 81.00 ± 1.00 *51.00 ± 1.00 51.00 ± 1.00",
        "B 71.00 ± 1.00 *91.00 ± 1.00 41.00 ± 1.00 *61.00 ± 1.00",
    ]
    assert [part.groups for part in table.narrowed(3)] == [[("D", 2), ("E", 1)], [("E", 1)]]


def test_a_table_that_continues_below_has_its_caption_and_notes_once():
    table = Table("t", "Caption.", ["", "x", "y", "z"], [[texts("A", "1†", 2, 3)]], 1, notes=["†"])
    assert table.as_text(2).splitlines() == [
        "Caption.",
        "    x  y",
        "A  1†  2",
        "",
        "   z",
        "A  3",
        "†",
    ]


def test_a_missing_cell_is_empty_and_its_column_has_no_best(tmp_path):
    results = made_up(tmp_path, STUDY, b_wins_when_skewed)
    without_cell(results, dataset="D", distribution="N", strategy="B")
    table = methods.table(contents_of(results).experiments[0])
    assert [row[2] for row in table.blocks[0]] == [Text("81.00 ± 1.00"), Text("")]
    assert methods.MISSING_NOTE in table.notes


def test_personalised_methods_compete_by_their_clients_models(tmp_path):
    def run(labels):
        is_own = labels["strategy"] == "B"
        return {"personalised": is_own, "client_accuracy": 0.95 if is_own else 0.6}

    study = STUDY | {"seeds": [0], "experiments": {"e": ONE_SETTING}}
    table = tables_of(made_up(tmp_path, study, b_wins_when_skewed, run=run))["e.methods"]
    assert lines_of(table) == [
        "Global A *80.00",
        "Global B 70.00‡",
        "Clients' own A 60.00",
        "Clients' own B *95.00",
    ]


def test_every_table_has_the_same_winner_when_a_constant_answer_beats_the_clients(tmp_path):
    def run(labels):
        if labels["strategy"] == "A":
            return {"client_accuracy": 0.6}
        return {"personalised": True, "client_accuracy": 0.8, "constant_score": 0.9}

    study = STUDY | {"seeds": [0], "experiments": {"e": ONE_SETTING}}
    results = made_up(tmp_path, study, b_wins_when_skewed, run=run)
    tables = tables_of(results)
    assert lines_of(tables["e.methods"])[1::2] == ["Global B 70.00‡", "Clients' own B *80.00¶"]
    assert lines_of(tables["e"])[1].startswith("D B 70.00‡ *80.00¶")
    assert opening_of(results).startswith("B has the best mean accuracy of the clients' own")


def test_values_that_include_zero_stay_apart(tmp_path):
    listed = {"training": {"weight_decay": [1, 0, 0.001]}}
    results = made_up(tmp_path, STUDY | {"experiments": {"e": ONE_SETTING | listed}})
    [axes] = contents_of(results).pictures[0].draw().axes
    ticks = sorted((tick.get_position()[0], tick.get_text()) for tick in axes.get_xticklabels())
    assert ticks == [(0, "0"), (1, "0.001"), (2, "1")]


def test_listed_values_go_across_and_along_the_axis(tmp_path):
    study = STUDY | {
        "seeds": [0, 1],
        "experiments": {"e": ONE_SETTING | {"clients": [10, 100, 50]}},
    }
    results = made_up(tmp_path, study, by_clients)
    table = tables_of(results)["e"]
    assert (table.groups, table.columns[1:]) == ([("clients", 3)], ["10", "100", "50"])
    assert "(D, I; e: 10 to 100 clients" in table.caption
    assert lines_of(table)[0] == "A *85.00 ± 0.00 40.00 ± 0.00 65.00 ± 0.00"

    [axes] = contents_of(results).pictures[0].draw().axes
    assert axes.get_xscale() == "log"
    assert axes.lines[0].get_xydata().ravel() == pytest.approx([10, 85, 50, 65, 100, 40])

    without_cell(results, experiment="e (clients=50)", strategy="A")
    [picture] = contents_of(results).pictures
    line = picture.draw().axes[0].lines[0]
    assert line.get_ydata() == pytest.approx([85, math.nan, 40], nan_ok=True)
    assert "lacks a run" in picture.caption


def opening_of(results):
    return " ".join(opening(contents_of(results).experiments[0]))


def test_the_opening_of_one_setting_names_the_best_and_the_evidence(tmp_path):
    study = STUDY | {"experiments": {"e": ONE_SETTING}}
    assert opening_of(made_up(tmp_path, study, b_wins_when_skewed)) == (
        "A has the best mean accuracy: 81.00%. Tested against A over 3 seeds, B is worse."
    )
    one_seed = opening_of(made_up(tmp_path, study | {"seeds": [0]}, b_wins_when_skewed))
    assert one_seed.endswith("With 1 seed, any difference may be chance: a verdict needs 3.")


def test_the_opening_counts_only_whole_settings_and_says_so(tmp_path):
    results = made_up(tmp_path, STUDY, b_wins_when_skewed)
    assert "A has the best mean accuracy in 2 of 4 settings and B in 2. " in opening_of(results)
    text = opening_of(without_cell(results, dataset="D", distribution="N", strategy="B"))
    assert text.startswith("Runs are missing from 1 of 8 cells.")
    assert "accuracy in 2 of 3 whole settings and B in 1. " in text
    assert "one setting at a time, the verdicts are 1 better, 2 worse," in text
