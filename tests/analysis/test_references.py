"""How reference rows and dropout show in the summary."""

import pytest
from helpers import SGD, lasting, with_model, write_npz

from fedstudy.analysis.results import read_csv


def test_references_are_shown_but_are_never_the_baseline_or_ranked(lab):
    write_npz(lab.folder / "d.npz", shape=(3, 3))
    keys = {
        "strategies": {"Pooled": "centralized", "Alone": "local", "A": "fedavg", "B": "fedmedian"},
        "attacks": {"none": "none", "flip": {"kind": "sign-flip", "fraction": 0.3}},
        "network": {"mbps": 1, "latency_ms": 10},
        "training": SGD | {"lr": 0.2},
        **with_model("linear"),
        **lasting(3, eval_every=2),
    }
    assert len(lab.plan(**keys).runs) == 2 + 2 * 2  # the references are run once for both attacks
    folder = lab.draw(**keys)
    summary = read_csv(folder / "summary.csv").query("attack == 'none'").set_index("strategy")
    assert summary["reference"].tolist() == [True, True, False, False]
    assert summary["rank"].isna().tolist() == [True, True, False, False]
    assert set(summary["baseline"]) == {"A"}
    assert summary.loc["Pooled", "target"] == 0.95 * summary.loc["A", "accuracy_mean"]
    assert (summary["modelled_time_mean"] > 0).tolist() == [False, False, True, True]
    assert summary["client_accuracy_mean"].min() > 0.5
    assert summary["settings"].nunique() == 4
    text = (folder / "overview.txt").read_text()
    assert "§ A reference" in text
    assert "a round)" not in text
    rounds = read_csv(folder / "rounds.csv")
    assert set(rounds.dropna(subset="accuracy")["round"]) == {0, 2, 3}


def test_a_client_that_drops_out_adds_nothing_to_the_others_transfer_time(lab):
    write_npz(lab.folder / "d.npz", shape=(3, 3))
    keys = {"network": {"mbps": 8}, **with_model("linear"), **lasting(6, dropout=0.7)}
    folder = lab.draw(**keys)
    rounds = read_csv(folder / "rounds.csv").iloc[1:]
    assert rounds["clients"].min() == 0
    seconds = (rounds["bytes_down"] / 3 + rounds["bytes_up"] / rounds["clients"].clip(1)) / 1e6
    found = read_csv(folder / "summary.csv")["modelled_time_mean"]
    assert found.item() == pytest.approx(seconds.mean())


def test_dropout_reaches_no_reference(lab):
    rows = {"Pooled": "centralized", "Alone": "local"}
    assert (
        lab.plan(strategies=rows, **lasting(2, dropout=0.5)).runs == lab.plan(strategies=rows).runs
    )


def test_a_clients_own_model_that_diverges_marks_its_run(lab):
    row = {"kind": "fedavg", "finetune": {"epochs": 2, "lr": 1e30}}
    folder = lab.draw(strategies={"A": "fedavg", "B": row}, training=SGD, **with_model("mlp"))
    assert read_csv(folder / "summary.csv")["diverged"].tolist() == [0, 1]
