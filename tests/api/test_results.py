"""A loaded model must score what its run recorded, on data prepared here by hand."""

import shutil

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import ROOT, images, lasting, only, with_model

import fedstudy
from fedstudy.analysis.results import read_csv
from fedstudy.data.sources import SAMPLE_FILE

HEART = ROOT / "studies/hospitals/heart.csv"
NET = """
import torch
from torch import nn

class Net(nn.Module):
    def __init__(self, num_classes, width):
        super().__init__()
        self.register_buffer("mixing", torch.randn(784, width), persistent=False)
        self.norm = nn.BatchNorm1d(width)
        self.last = nn.LazyLinear(num_classes)

    def forward(self, images):
        return self.last(self.norm(images.flatten(1) @ self.mixing))
"""


def test_frames_and_a_plugins_model_as_it_was_trained(lab):
    lab.write("net.py", NET)
    keys = with_model({"kind": "net.py:Net", "width": 8})
    folder = lab.draw(seeds=[0, 1], strategies={"1": "fedavg", "B": "fedmedian"}, **keys)
    (lab.folder / "net.py").unlink()
    results = fedstudy.load(folder)
    assert (len(results.rounds), len(results.runs), len(results.per_client)) == (12, 4, 12)
    stored = read_csv(folder / "summary.csv")
    assert list(results.summary) == list(stored)
    np.testing.assert_allclose(results.summary["accuracy_mean"], stored["accuracy_mean"])

    torch.manual_seed(3)
    expected_draw = torch.rand(1)
    torch.manual_seed(3)
    model = results.model(strategy="1", seed=1)
    assert torch.rand(1) == expected_draw
    raw, labels = images(60, seed=1)
    by_hand = (torch.from_numpy(raw)[:, None] / 255 - 0.5) / 0.2
    loss = torch.nn.functional.cross_entropy(model(by_hand), torch.from_numpy(labels))
    assert loss.item() == pytest.approx(results.runs["loss"][1], rel=1e-4)
    torch.testing.assert_close(results.inputs(raw), by_hand)
    torch.testing.assert_close(results.test_set(), (by_hand, torch.from_numpy(labels)))
    answers = results.predict(raw, strategy="B", seed=0)
    assert np.mean(answers == labels) == results.runs["accuracy"][2]

    for call, message in [
        (lambda: results.model(seed=0), r"2 runs fit. Also give strategy= one of \['1', 'B'\]"),
        (lambda: results.model(strategy="C"), "no run has the strategy 'C'"),
        (lambda: results.model(strategy="B", seed=0, client=3), "has no client '3'"),
        (lambda: results.model(stratgy="B"), "Did you mean 'strategy'"),
        (lambda: results.inputs(raw / 255), "whole numbers from 0 to 255"),
        (lambda: results.inputs(raw[:, :20]), r"shaped \(example, 28, 28, 1\)"),
    ]:
        with pytest.raises(fedstudy.UserError, match=message):
            call()


@pytest.mark.parametrize(
    "row", [only("local"), only("fedavg", personal=["last-layer"]), only("ditto")]
)
def test_each_clients_own_model_on_new_rows_of_a_table(lab, row):
    heart = {"kind": "table", "path": str(HEART), "label": "disease", "client": "hospital"}
    heart |= {"split": "split", "standardize": "client", "model": "mlp"}
    keys = {"datasets": {"Heart": heart}, "experiments": {"main": {"rounds": 2}}} | row
    results = fedstudy.load(lab.draw(**keys))
    table = pd.read_csv(HEART).query("split == 'test'")
    recorded = results.per_client.set_index("client")["client_accuracy"]
    for hospital, rows in table.groupby("hospital"):
        answers = results.predict(rows, client=hospital)
        assert np.mean(answers == rows["disease"]) == pytest.approx(recorded[hospital])
    with pytest.raises(fedstudy.UserError, match="give client="):
        results.inputs(table)
    if row != only("ditto"):
        with pytest.raises(fedstudy.UserError, match="no global model is whole"):
            results.model()


def test_new_rows_are_prepared_as_the_tables_own_however_they_come(lab):
    rng = np.random.default_rng(0)
    count = 90
    table = pd.DataFrame(
        {
            "weight": rng.normal(70, 9, count).round(1),
            "ward = room": rng.choice(["a = b", "c", ""], count),
            "grade": rng.choice(["1", "2", "3", ""], count),
            "smokes": rng.choice(["true", "false"], count),
            "days": rng.normal(100, 20, count).round(2),
            "part": ["train", "train", "test"] * (count // 3),
        }
    )
    table.loc[::7, "weight"] = np.nan
    table.to_csv(lab.folder / "t.csv", index=False)
    row = {"kind": "table", "path": "t.csv", "label": "days", "task": "regression"}
    row |= {"split": "part", "categorical": ["grade"], "model": "linear"}
    results = fedstudy.load(lab.draw(datasets={"T": row}))

    new = table.query("part == 'test'").drop(columns=["days", "part"]).iloc[:, ::-1]
    new.to_csv(lab.folder / "new.csv", index=False, sep=";", decimal=",")
    expected, _ = results.test_set()
    for given in (new, lab.folder / "new.csv", pd.read_csv(lab.folder / "t.csv")[2::3]):
        torch.testing.assert_close(results.inputs(given), expected)
    errors = results.predict(new) - table.query("part == 'test'")["days"]
    assert np.sqrt(np.mean(errors**2)) == pytest.approx(results.runs["score"][0], rel=1e-5)
    with pytest.raises(fedstudy.UserError, match="lack the column 'grade'"):
        results.inputs(new.drop(columns="grade"))


def test_the_first_releases_folder_gives_frames_figures_and_a_model(tmp_path):
    release = ROOT / "tests/release"
    folder = shutil.copytree(release / "small", tmp_path / "results/small")
    results = fedstudy.load(folder)
    np.testing.assert_allclose(
        results.summary["accuracy_mean"], read_csv(folder / "summary.csv")["accuracy_mean"]
    )
    figure = results.figures["curves-accuracy-main"]
    assert {text.get_text() for text in figure.legends[0].texts} == {"FedAvg", "Private"}
    with pytest.raises(fedstudy.UserError, match="models are kept in the cache"):
        results.model(strategy="FedAvg", seed=0)

    shutil.copytree(release / "run", tmp_path / "results/cache/runs/3f7b3ef9d637f96b467e")
    shutil.copytree(release / "plugins", tmp_path, dirs_exist_ok=True)
    text = (release / "small.yaml").read_text() + f"results_dir: {tmp_path / 'results'}\n"
    (tmp_path / "small.yaml").write_text(text)
    model = fedstudy.load(tmp_path / "small.yaml").model(strategy="FedAvg", seed=0)
    with np.load(SAMPLE_FILE) as sample:
        answers = model(torch.from_numpy(sample["x_test"])[:, None] / 255).argmax(dim=1).numpy()
        accuracy = np.mean(answers == sample["y_test"])
    assert accuracy == pytest.approx(results.runs["accuracy"][0], abs=0.002)
    assert sorted(folder.iterdir()) == [folder / p.name for p in sorted(release.glob("small/*"))]


def test_loaded_results_stay_as_they_were_when_the_study_runs_again(lab):
    results = fedstudy.load(lab.draw(**with_model("linear")))
    lab.draw(**with_model("linear"), **lasting(3))
    assert results.summary["seeds"].tolist() == [1]
    assert results.rounds["round"].max() == 2
    inputs, targets = results.test_set()
    loss = torch.nn.functional.cross_entropy(results.model()(inputs), targets)
    assert loss.item() == pytest.approx(results.runs["loss"][0], rel=1e-4)
