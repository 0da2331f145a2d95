"""A dataset's metric drives tables, verdicts and tuning, and every client has a score."""

import json

import numpy as np
import pandas as pd
import pytest
from helpers import ROOT, write_npz
from madeup import lines_of, made_up, tables_of

from fedstudy.analysis.results import Results
from fedstudy.analysis.scores import across_clients
from fedstudy.render.findings import findings
from fedstudy.render.topics.overview import overview
from fedstudy.running import stages

HEART = {"kind": "table", "path": str(ROOT / "studies/hospitals/heart.csv"), "client": "hospital"}
HEART |= {"label": "disease", "split": "split"}
PRICES = {"kind": "table", "path": "p.csv", "label": "price", "task": "regression"}
THREE = {label: {"kind": "fedavg"} for label in "ABC"}
SGD = {"optimizer": "sgd", "lr": 0.05}


def scored(folder, datasets, value, constant, **keys):
    """Made-up results whose final score is `value(labels)`."""

    def row(labels, number):
        return {"score": value(labels) if number else constant(labels)}

    def run(labels):
        return {"constant_score": constant(labels), "client_score": value(labels)}

    study = {"datasets": datasets, "strategies": THREE, "experiments": {"e": {"rounds": 2}}}
    return made_up(folder, study | keys, row, run=run)


def error_of(labels):
    seed = labels["seed"]
    return {"A": 200 + seed, "B": 150 + 2 * seed, "C": 310 + 3 * seed}[labels["strategy"]]


def test_the_lowest_error_leads_and_one_above_the_constant_answers_is_flagged(tmp_path):
    results = scored(tmp_path, {"P": PRICES}, error_of, lambda _: 300)
    summary = results.summary
    assert summary["rank"].tolist() == [2, 1, 3]
    assert summary["verdict"].tolist() == ["baseline", "better", "worse"]
    assert summary["client_verdict"].tolist() == ["baseline", "better", "worse"]
    assert summary["seeds_won"].tolist()[1:] == [3, 0]
    assert summary["target"][0] == pytest.approx(300 - 0.95 * 99)
    assert summary["reached_target"].tolist() == [3, 3, 0]
    main = tables_of(results)["e"]
    assert [line.split()[2] for line in lines_of(main)] == ["201.0", "*152.0", "313.0¶"]
    assert "RMSE" in main.columns
    assert "which scores 300.0 on P" in overview(results)
    said = str(list(findings(stages.contents_of(results))))
    assert "the lowest mean RMSE of the rows without a mark is 152.0, by B" in said


def test_datasets_with_different_metrics_are_ranked_apart_and_never_pooled(tmp_path):
    def value(labels):
        return error_of(labels) / (1 if labels["dataset"] == "P" else 400)

    datasets = {"P": PRICES, "H": HEART | {"metric": "auc"}}
    attacks = {"none": "none", "flip": {"kind": "sign-flip", "fraction": 0.2}}
    results = scored(
        tmp_path, datasets, value, lambda at: 999 * (at["dataset"] == "P"), attacks=attacks
    )
    assert results.summary["rank"].tolist() == [2, 1, 3] * 2 + [2, 3, 1] * 2
    assert results.pooled["difference"].isna().all()
    tables = tables_of(results)
    assert "e.pooled" not in tables
    worst_cases = [line.split()[-2] for line in lines_of(tables["e.attacks"])]
    assert worst_cases == ["*152.0", "201.0", "313.0", "*78.25", "50.25", "38.00"]
    assert "P, RMSE (lower is better); H, AUC in %" in " ".join(tables["e"].notes)


def test_a_row_without_a_score_ranks_last(tmp_path):
    def value(labels):
        return np.nan if labels["strategy"] == "B" else error_of(labels)

    assert scored(tmp_path, {"P": PRICES}, value, lambda _: 300).summary["rank"].tolist() == [
        1,
        3,
        2,
    ]


def test_the_worst_tenth_and_the_spread_worked_by_hand():
    scores = [None, *range(1, 12)]  # a tenth of eleven clients is two
    expected = {"client_score": 6, "client_spread": 10**0.5}
    assert across_clients(scores, 1) == pytest.approx(expected | {"worst_tenth": 1.5})
    assert across_clients(scores, -1) == pytest.approx(expected | {"worst_tenth": 10.5})


def test_always_saying_healthy_does_not_head_the_table(lab):
    labels = (np.arange(400) % 20 == 0).astype(int)
    noise = np.random.default_rng(0).normal(size=(400, 2))
    np.savez(lab.folder / "a.npz", x=noise, y=labels)
    results = Results(
        lab.draw(datasets={"D": {"kind": "npz", "path": "a.npz"}}, training=SGD | {"lr": 1})
    )
    assert results.summary[["accuracy_mean", "constant_score"]].iloc[0].tolist() == [0.95, 0.95]
    assert lines_of(tables_of(results)["main"])[0].split()[2] == "95.00†¶"
    assert "score" not in results.read("rounds")  # it would only repeat the accuracy


def test_real_clients_are_scored_under_their_names(lab):
    study = {"datasets": {"H": HEART | {"metric": "auc"}}, "experiments": {"main": {"rounds": 1}}}
    results = Results(lab.draw(**study, training=SGD))
    model = lab.model(**study, training=SGD)
    with lab.simulation(**study, training=SGD) as simulation:
        dataset = simulation.dataset
    risks = dataset.test_inputs @ (model["1.weight"][1] - model["1.weight"][0])
    expected = {}
    for client, name in enumerate(dataset.client_names):
        ill, well = (
            risks[(dataset.test_owners == client) & (dataset.test_labels == y)] for y in (1, 0)
        )
        expected[name] = np.mean(ill[:, None] > well)
    clients = results.per_client.set_index("client")
    assert clients["client_score"].to_dict() == pytest.approx(expected)
    run = results.runs.iloc[0]
    assert (run["worst_tenth"], run["constant_score"]) == pytest.approx(
        (min(expected.values()), 0.5)
    )
    assert results.partitions.groupby("client_name")["examples"].sum()["Cleveland"] == 199


def test_tuning_follows_a_plugins_direction_and_a_diverged_run_loses(lab):
    lab.write(
        "m.py", "def mae(predictions, targets):\n    return (predictions - targets).abs().mean()"
    )
    sizes = np.random.default_rng(0).normal(size=90)
    pd.DataFrame({"size": sizes, "price": 50 + 9 * sizes}).to_csv(lab.folder / "p.csv", index=False)
    datasets = {"P": PRICES | {"metric": {"kind": "m.py:mae", "better": "lower"}}}
    strategies = {"S": {"kind": "fedavg", "tune": {"lr": [1e30, 0.001, 0.3, 0.01]}}}
    results = Results(
        lab.draw(datasets=datasets, strategies=strategies, training=SGD | {"epochs": 3})
    )
    assert json.loads(results.summary["tuned"][0]) == {"lr": 0.3}
    assert results.summary["score_mean"][0] < 0.1
    assert results.read("tuning")["diverged"].tolist() == [True, False, False, False]
    assert lines_of(tables_of(results)["main.tuning"])[0].startswith("P IID S lr = 0.3")


def test_a_personalised_row_is_tuned_and_shown_by_its_clients_own_models(lab):
    """The global model is the same at both points, so only the clients' own can tell them apart."""
    lab.write(
        "own.py",
        """
        from fedstudy.training.client import Client

        class Own(Client):
            by: float = 1.0

            def personalize(self, model, batches):
                model[-1].weight.data *= self.by
        """,
    )
    write_npz(lab.folder / "d.npz")
    strategies = {"G": "fedavg", "P": {"kind": "fedavg", "client": "own.py:Own"}}
    strategies["P"]["tune"] = {"by": [-1, 1]}
    results = Results(lab.draw(strategies=strategies))
    own = results.summary.iloc[1]
    assert json.loads(own["tuned"]) == {"by": 1}
    assert np.isnan([own["rank"], own["target"]]).all()
    assert (own["verdict"], own["client_difference"]) == ("", 0)
    assert lines_of(tables_of(results)["main.tuning"])[0].endswith("100.00 0.00 100.00")
