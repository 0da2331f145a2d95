import json
import shutil
from dataclasses import dataclass

import numpy as np
import pytest
import torch
from helpers import MODELS, only, write_npz

from fedstudy.analysis import study_copy
from fedstudy.analysis.results import Results, read_csv
from fedstudy.core.errors import UserError
from fedstudy.core.settings import TrainingSettings
from fedstudy.data.store import Partition
from fedstudy.planning.tuning import chosen_entries
from fedstudy.render.formats.canvas import Picture
from fedstudy.render.outline import figure_file
from fedstudy.replication import reference
from fedstudy.running import jobs
from fedstudy.training.models.mnist_cnn import mnist_cnn


def test_tuning_picks_by_mean_holdout_and_never_by_test_accuracy(lab):
    plan = lab.plan(seeds=[0, 1], **only("fedavg", tune={"lr": [0.1, 0.2]}))
    records = {
        entry.run: {
            "rounds": [{"accuracy": 1 - holdout}],
            "final": {"holdout_accuracy": [holdout, None], "holdout_size": [5, 0]},
        }
        for entry, holdout in zip(plan.entries, [0.9, 0.1, 0.6, 0.6], strict=True)
    }
    assert [entry.tuned for entry in chosen_entries(plan, records)] == [{"lr": 0.2}] * 2


def test_with_tuning_seeds_only_the_chosen_point_runs_on_the_studys_seeds(lab):
    folder = lab.draw(tuning_seeds=[7], seeds=[0, 1], **only("fedavg", tune={"lr": [1e-9, 0.001]}))
    tuning, runs = (read_csv(folder / name) for name in ("tuning.csv", "runs.csv"))
    assert tuning[["seed", "chosen"]].values.tolist() == [[7, False], [7, True]]
    assert runs[["seed", "tuned"]].values.tolist() == [[0, '{"lr": 0.001}'], [1, '{"lr": 0.001}']]
    assert len(list(lab.folder.glob("results/cache/runs/*"))) == 4


def test_final_measures_are_those_of_the_saved_model(lab):
    """Recomputed with plain torch from the stored arrays, on classes of unequal size."""
    noisy = np.random.default_rng(0).integers(3, size=210)
    y_train = np.where(np.arange(210) % 4 == 0, noisy, np.arange(210) % 3)
    y_test = np.where(np.arange(60) < 21, 0, np.arange(60) % 3)
    arrays = dict(np.load(write_npz(lab.folder / "d.npz", y_train=y_train, y_test=y_test)))
    keys = {"distributions": {"P": {"kind": "quantity"}}}
    (run,) = read_csv(lab.draw(**keys) / "runs.csv").itertuples()
    model = mnist_cnn((1, 28, 28), 3)
    model.load_state_dict({name: torch.tensor(a) for name, a in lab.model(**keys).items()})

    def is_right(split):
        inputs = (torch.tensor(arrays[f"x_{split}"])[:, None] / 255 - 0.5) / 0.2
        return model(inputs).argmax(dim=1).numpy() == arrays[f"y_{split}"]

    recalls = [is_right("test")[y_test == label].mean() for label in range(3)]
    assert run.balanced_accuracy == pytest.approx(np.mean(recalls))
    assert abs(np.mean(recalls) - is_right("test").mean()) > 0.05
    partition = Partition.open(*lab.folder.glob("results/cache/partitions/*"))
    each = [
        is_right("train")[partition.held_out & (partition.client == n)].mean() for n in range(3)
    ]
    assert run.worst_client_accuracy == pytest.approx(min(each))
    assert run.holdout_accuracy == pytest.approx(is_right("train")[partition.held_out].mean())
    assert min(each) < run.holdout_accuracy < max(each)
    clients = read_csv(lab.folder / "results/s/per_client.csv")
    overall = np.average(clients["client_accuracy"], weights=clients["test_examples"])
    assert overall == pytest.approx(is_right("test").mean())
    assert run.client_accuracy == pytest.approx(clients["client_accuracy"].mean())


def test_a_run_that_gives_one_answer_is_counted_as_collapsed(lab):
    lab.write(
        "dead.py",
        """
        from fedstudy.training.client import Client

        class Dead(Client):
            def update(self, weights):
                return {name: 0 * weight for name, weight in weights.items()}
        """,
    )
    folder = lab.draw(strategies={"A": "fedavg", "B": {"kind": "fedavg", "client": "dead.py:Dead"}})
    assert read_csv(folder / "runs.csv")["collapsed"].tolist() == [False, True]
    assert read_csv(folder / "summary.csv")["collapsed"].tolist() == [0, 1]


def test_every_reported_number_reaches_the_outputs(lab):
    lab.write(
        "mine.py",
        """
        from flwr.serverapp.strategy import FedAvg
        from fedstudy.training.client import Client

        class Talking(Client):
            def update(self, weights):
                self.metrics |= {"my number": self.number * self.round, "accuracy": -1}
                if self.number:
                    self.metrics["some"] = 10 * self.number
                return weights

        class Server(FedAvg):
            def aggregate_train(self, number, replies):
                arrays, metrics = super().aggregate_train(number, replies)
                metrics["=heard"] = len(replies) + number
                return arrays, metrics

        def top(scores, targets, k):
            return (scores.topk(k).indices == targets[:, None]).any(dim=1).double().mean()
        """,
    )
    folder = lab.draw(
        "tables",
        strategies={"A": "fedavg", "B": {"kind": "mine.py:Server", "client": "mine.py:Talking"}},
        metrics={"Top-1": {"kind": "mine.py:top", "k": 1, "unit": "fraction", "better": "higher"}},
    )
    rounds = Results(folder).rounds
    last = rounds.iloc[-1]
    assert last[["my number", "some", "=heard", "reported_accuracy"]].tolist() == [2, 15, 5, -1]
    assert rounds["Top-1"].equals(rounds["accuracy"])
    assert rounds["train_loss"].iloc[-1] < rounds["train_loss"].iloc[-2] < 1.2
    assert rounds.loc[rounds["strategy"] == "A", "some"].isna().all()
    assert Results(folder).summary["my number_mean"].iloc[-1] == 2


def empty_files(picture):
    return {figure_file(picture.name, kind): b"" for kind in picture.formats}


def test_a_tuned_row_reports_its_chosen_run(lab, monkeypatch):
    monkeypatch.setattr(Picture, "files", empty_files)  # only their names matter here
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
    record["attempts"][0]["hardware"] = "Abacus"
    plan.cache.record(plan.entries[0].run).write_text(json.dumps(record))
    for job, *arguments in [(jobs.collect,), (jobs.draw, "summary"), (jobs.draw, "tables")]:
        job(plan, *arguments)
    for table in plan.layout.folder.glob("tables/main*.tex"):  # the methods table has no times
        assert ("Abacus" in table.read_text()) == ("methods" not in table.name)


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
        reference,
        "REFERENCE",
        shutil.copytree(lab.draw(strategies=rows), lab.folder / "reference"),
    )
    rows = {"Renamed": {"kind": "fedavg"}, "Changed": {"kind": "fedavgm", "server_momentum": 0.5}}
    table = (
        lab.draw("tables", strategies=rows, seeds=[0, 1]) / "tables/main.reference.tex"
    ).read_text()
    assert "Renamed" in table
    assert "Changed" not in table


def test_a_new_training_key_keeps_the_match_with_stored_results(lab, monkeypatch):
    @dataclass(frozen=True)
    class Later(TrainingSettings):
        warm_up: int = 0

    plan = lab.plan()
    before = study_copy.settings_digest(plan, plan.entries[0])
    monkeypatch.setattr(study_copy, "TrainingSettings", Later)
    for warm_up, matches in [(0, True), (1, False)]:
        next(iter(plan.runs.values())).training["warm_up"] = warm_up
        assert (study_copy.settings_digest(plan, plan.entries[0]) == before) == matches


def test_a_results_folder_holds_no_place_or_address(lab):
    here = lab.folder
    lab.write("mine.py", "from flwr.serverapp.strategy import FedAvg\ndef f(**_): return FedAvg()")
    strategy = {
        "kind": f"{here}/mine.py:f",
        "files": {"a": ["~/secret/x.pt", "../../secret/y.pt"]},
        "server": "https://user:secret@secret.example/z.pt?secret",
        "tune": {"file": [f"{here}/a/x.pt", f"{here}/b/x.pt"]},
    }
    datasets = {
        "D": {"kind": "npz", "path": str(here / "d.npz"), "model": f"{MODELS}:linear"},
        "M": {"kind": "mnist", "url": "http://user:secret@localhost/"},
    }
    folder = lab.draw(
        "tables",
        "figures",
        "page",
        datasets=datasets,
        strategies={"S": strategy},
        experiments={"e": {"rounds": 1, "datasets": ["D"]}},
    )
    text = "".join(path.read_text(errors="replace") for path in folder.rglob("*.*"))
    for private in ("secret", here.name, str(MODELS.parent)):
        assert private not in text
    assert "models.py:linear" in text
