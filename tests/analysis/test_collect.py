import json
import shutil

import pandas as pd
import pytest
from fedstudy.analysis.tuning import choose

from fedstudy.analysis.results import CELL, Results
from fedstudy.core.errors import UserError
from fedstudy.render import study_tables
from fedstudy.running import jobs


def test_tuning_picks_by_mean_holdout_and_never_by_test_accuracy():
    candidates = pd.DataFrame(
        {
            "tuned": ["a", "a", "b", "b"],
            "holdout_accuracy": [0.9, 0.1, 0.6, 0.6],
            "accuracy": [1, 1, 0, 0],
        }
    ).assign(**dict.fromkeys(CELL, "x"))
    assert choose(candidates).tolist() == [False, False, True, True]


def test_a_tuned_row_reports_its_chosen_run(lab):
    strategies = {
        "T": {"kind": "fedavg", "tune": {"lr": [1e-9, 0.001]}},
        "Fixed": {"kind": "fedavg"},
    }
    folder = lab.draw("tables", "figures", strategies=strategies)
    tuned, fixed = (
        rows["loss"].tolist() for _, rows in Results(folder).rounds.groupby("strategy", sort=False)
    )
    assert tuned == fixed
    assert len(list(lab.folder.glob("results/cache/runs/*"))) == 2
    assert "lr = 0.001" in (folder / "tables/main.tuning.tex").read_text()
    assert (folder / "figures/tuning-main.png").exists()
    assert not list(lab.draw("tables", "figures").rglob("*tuning*"))


def test_a_table_says_when_it_mixes_hardware(lab):
    plan = lab.plan(seeds=[0, 1])
    record, _ = lab.records(plan)
    record["sittings"][0]["hardware"] = "Abacus"
    plan.cache.record(plan.grid.entries[0].run).write_text(json.dumps(record))
    for job, *arguments in [(jobs.collect,), (jobs.draw, "summary"), (jobs.draw, "tables")]:
        job(plan, *arguments)
    assert all("Abacus" in table.read_text() for table in plan.folder.glob("tables/main*.tex"))


@pytest.mark.parametrize(
    "text",
    [
        "dataset,distribution,strategy,accuracy,loss,remarks\nD,IID,FedAvg,97.5,0.25,page 4\n",
        "\ufeffTable I;;\r\n\r\nDataset; Distribution ;Strategy;Accuracy;Loss\r\n"
        "d;iid;fedavg;97,5 %;0,25\r\n;;;;\r\n",
    ],
)
def test_published_values_stand_beside_ours(lab, text):
    (lab.folder / "p.csv").write_text(text, encoding="utf-8")
    folder = lab.draw("tables", published="p.csv")
    ours = 100 * Results(folder).summary["accuracy_mean"][0]
    assert (
        f"{ours:.2f} & 97.50 & {ours - 97.5:+.2f}".replace("-", "$-$")
        in (folder / "tables/main.published.tex").read_text()
    )


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("D,IID,FedAvg,0.975", "Give percentages"),
        ("D,IID,Fed,97", "line 2: .*no strategy 'Fed'"),
        ("D,IID,FedAvg,97,5", "decimal comma"),
    ],
)
def test_ambiguous_published_values_are_refused(lab, row, message):
    (lab.folder / "p.csv").write_text(f"dataset,distribution,strategy,accuracy\n{row}\n")
    with pytest.raises(UserError, match=message):
        lab.plan(published="p.csv")


def test_the_reference_is_shown_only_where_settings_and_data_agree(lab, monkeypatch):
    rows = {"A": {"kind": "fedavg"}, "B": {"kind": "fedavgm"}}
    monkeypatch.setattr(
        study_tables,
        "REFERENCE",
        shutil.copytree(lab.draw(strategies=rows), lab.folder / "reference"),
    )
    rows = {"Renamed": {"kind": "fedavg"}, "Changed": {"kind": "fedavgm", "server_momentum": 0.5}}
    table = (
        lab.draw("tables", strategies=rows, seeds=[0, 1]) / "tables/main.reference.tex"
    ).read_text()
    assert "Renamed" in table
    assert "Changed" not in table


def test_a_results_folder_holds_no_place_or_address(lab):
    datasets = {
        "D": {"kind": "npz", "path": "d.npz"},
        "M": {"kind": "mnist", "url": "http://user:secret@localhost/"},
    }
    folder = lab.draw(
        "tables", datasets=datasets, experiments={"e": {"rounds": 1, "datasets": ["D"]}}
    )
    text = "".join(path.read_text() for path in folder.rglob("*.*"))
    assert "secret" not in text
    assert str(lab.folder) not in text
