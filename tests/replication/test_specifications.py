import shutil

import numpy as np
import pandas as pd
import pytest
from madeup import ROOT, made_up, write_csv
from ruamel.yaml import YAML

from fedstudy.analysis.results import Results
from fedstudy.core.errors import UserError
from fedstudy.replication.specifications import best_first, specifications
from fedstudy.running import stages
from fedstudy.running.export import export
from fedstudy.running.outputs import declared_outputs
from fedstudy.study.schema import Study

pytestmark = pytest.mark.xdist_group("specifications")
MEGABYTE = 1_000_000


def bundled_with_jpeg_folders():
    """The labels are then the longest that the study is run with."""
    text = (ROOT / "studies" / "specifications.yaml").read_text(encoding="utf-8")
    text = text.replace("CIFAR-10", "CIFAR-10 (JPEG)")
    return YAML(typ="safe").load(text.replace("kind: cifar10", "kind: folder, path: images"))


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    """Numbers as long as real ones. Only one row, in one experiment, makes FedAdam the best."""
    rng = np.random.default_rng(0)

    def row(labels, number):
        accuracy = {"M": 0.9, "F": 0.8, "C": 0.5}[labels["dataset"][0]]
        accuracy -= 0.03 * (labels["distribution"] == "non-IID")
        accuracy -= 0.3 * labels["strategy"].startswith("DP")
        if (labels["experiment"], labels["strategy"]) == ("Template", "FedAdam 0.01"):
            accuracy += {"M": 0.05, "F": -0.02, "C": -0.1}[labels["dataset"][0]]
        elif labels["strategy"].startswith("FedAdam"):
            accuracy -= 0.02
        loss, train_loss, norm, agg_time, train_time, comm_time = rng.random(6)
        return {
            "accuracy": round(accuracy + rng.normal(0, 0.002), 4),
            "loss": loss,
            "train_loss": train_loss,
            "update_norm": 10 * norm,
            "agg_time": agg_time / 100,
            "train_time": 10 * train_time,
            "comm_time": comm_time / 30,
            "bytes_down": 3248790,
            "bytes_up": 3249060,
        }

    def run(labels):
        means = dict(zip(["balanced_accuracy", "holdout_accuracy"], rng.random(2), strict=True))
        digests = {"key": "e" * 20, "settings": "d" * 20, "commit": "c" * 40}
        return means | digests | {"worst_client_accuracy": rng.random(), "hardware": "h" * 20}

    folder = tmp_path_factory.mktemp("specifications")
    return made_up(folder, bundled_with_jpeg_folders(), row, run=run)


def test_departures_are_those_that_the_docs_list():
    study = Study.model_validate(bundled_with_jpeg_folders())
    departures = {one.name: one.departures for one in specifications(study)}
    assert len(departures) == 4 * (2 * 3 * 2 * 3) + 2
    defaults = "FedAvgM 0.9, FedAdam 0.1, FedAdagrad 0.1, FedProx 0"
    assert departures[f"First guess: {defaults}"] == 0
    for experiment in ("torch defaults", "Template", "Step by step"):
        assert departures[f"{experiment}: {defaults}"] == 1
    assert (
        departures["First guess: FedAvgM 0.5, FedAdam 0.1 tau 1e-3, FedAdagrad 0.1, FedProx 1"] == 1
    )
    assert departures["Five epochs: FedAvgM 0.9, FedAdam 0.01, FedAdagrad 0.01, FedProx 0.01"] == 4


def test_most_claims_win_then_fewest_departures_then_the_first():
    judged = pd.DataFrame(
        {"specification": list("abcd"), "claims_shown": [8, 9, 9, 9], "departures": [0, 2, 1, 1]}
    )
    assert best_first(judged)["specification"].tolist() == list("cdba")


def test_the_planted_specification_is_chosen(results):
    judged = results.read("specifications")
    assert len(judged) == 146 * 16
    assert not judged.duplicated(["specification", "claim"]).any()
    is_planted = judged["specification"].str.contains("Template: .*FedAdam 0.01,")
    for claim in ("fedadam-best-on-mnist", "fedadam-deteriorates-on-cifar"):
        rows = judged["claim"] == claim
        assert ((judged["pattern"] == "shown") == is_planted)[rows].all()
    assert judged["chosen"].sum() == 16
    assert is_planted[judged["chosen"]].all()
    assert results.optional("claims") is None


def test_the_report_names_the_choice_and_sorts_the_claims(results):
    contents = stages.contents_of(results)
    [(headline, (always, sometimes, never))] = contents.additions.findings
    assert "Template: " in headline
    assert "dp-far-behind" in always
    assert "fedadam-best-on-mnist" in sometimes
    assert "fedadagrad-behind-elsewhere" in never
    declared = declared_outputs(results.study)
    assert {f"figures/{one.name}.png" for one in contents.pictures} == {
        path for path in declared["figures"] if path.endswith(".png")
    }
    assert set(declared["summary"]) <= {path.name for path in results.folder.iterdir()}


def test_an_export_is_under_three_megabytes_and_gives_the_same_answers(results, tmp_path):
    source = shutil.copytree(results.folder, tmp_path / "source")
    splits = results.partitions.drop_duplicates(["experiment", "dataset", "distribution", "seed"])
    counts = pd.MultiIndex.from_product([range(10)] * 2, names=["client", "class"]).to_frame()
    full = splits.iloc[:, :4].merge(counts.astype({"class": str}), how="cross")
    full["examples"] = np.random.default_rng(0).integers(3000, size=len(full))
    write_csv(source / "partitions.csv", full)

    target = tmp_path / "exported"
    export(source, target)
    assert sum(path.stat().st_size for path in target.rglob("*.*")) < 3 * MEGABYTE
    exported = Results(target)
    assert len(exported.rounds) == 618 * 26
    assert len(exported.partitions) == len(full)
    assert exported.summary["accuracy_mean"].tolist() == pytest.approx(
        results.summary["accuracy_mean"].tolist()
    )
    redrawn = stages.summary(exported)["specifications.csv"]
    assert redrawn == (source / "specifications.csv").read_bytes()
    assert redrawn == (target / "specifications.csv").read_bytes()
    with pytest.raises(UserError, match="not empty"):
        export(source, target)
