import re

import numpy as np
import pytest
from madeup import PAPER, ROOT, made_up, tables_of
from ruamel.yaml import YAML
from worlds import CONTROLS, WITH_CONTROLS, as_claimed, opposite

from fedstudy.analysis.contrast import Contrast
from fedstudy.analysis.results import Results
from fedstudy.replication.claims import TOPICS
from fedstudy.replication.roles import find_roles
from fedstudy.replication.verdicts import verdict_of
from fedstudy.running.export import export
from fedstudy.running.stages import STAGES
from fedstudy.study.schema import Study


def judged(folder, row, noise=3e-4, **keys):
    return made_up(folder, PAPER | keys, row, noise=noise).read("claims").set_index("claim")


@pytest.fixture(scope="module")
def true_world(tmp_path_factory):
    return judged(tmp_path_factory.mktemp("world"), as_claimed, **WITH_CONTROLS)


def test_every_claim_is_shown_and_holds_in_a_world_where_it_is_true(true_world):
    tested = true_world.drop("other-times-alike")
    assert tested["pattern"].to_dict() == dict.fromkeys(tested.index, "shown")
    assert tested["verdict"].to_dict() == dict.fromkeys(tested.index, "holds")


@pytest.mark.parametrize(
    ("claim", "effect"),
    [
        ("fedadam-deteriorates-on-cifar", (70 - 58) - (92 - 97)),
        ("fedavgm-drops-most-on-mnist", 12 - (5 + 9) / 2),
        ("fedmedian-best-on-fmnist", 90 - 87),
        ("adam-ahead-of-sgd", 2),
        ("noise-causes-dp-loss", (85 + 80 + 60) / 3 - (92 + 87 + 70 + 35 + 30 + 20) / 6),
        ("fedmedian-slower", 2),
    ],
)
def test_effects_worked_by_hand(true_world, claim, effect):
    row = true_world.loc[claim]
    assert row["effect"] == pytest.approx(effect, abs=0.05)
    assert row["ci_low"] < row["effect"] < row["ci_high"]


def test_the_docs_give_every_claim_with_its_number_of_cells(true_world):
    page = (ROOT / "docs" / "claims.md").read_text(encoding="utf-8")
    for topic, claims in TOPICS.items():
        for claim in claims:
            line = re.search(rf"(?m)^\| `{claim.name}` .*", page)[0]
            cells = true_world.loc[claim.name, "cells"]
            if topic != "controls" and cells > 0:
                most = "most of " if claim.quantifier == "most" else ""
                assert line.endswith(f"| {most}{cells:.0f} |")


def test_claims_fail_in_the_opposite_world(tmp_path):
    claims = judged(tmp_path, opposite, **WITH_CONTROLS)
    # Turning accuracy upside down leaves these true, or has no clear effect on them.
    unmoved = {
        "fedavgm-good-on-iid", "fedprox-mid-ranked", "no-strategy-dominates", "other-times-alike",
        "sgd-only-slightly-behind", "scale-keeps-ranking", "scale-fedmedian-good-on-non-iid",
        "scale-fedavgm-good-on-iid",
    }  # fmt: skip
    assert set(claims.index[claims["verdict"] != "fails"]) <= unmoved


def test_an_equal_deficit_everywhere_is_no_deterioration(tmp_path):
    def row(labels, number):
        return {"accuracy": 0.6 if labels["strategy"] == "FedAdam" else 0.8}

    claims = judged(tmp_path, row)
    assert claims.loc["fedadam-deteriorates-on-cifar", "verdict"] == "fails"
    assert claims.loc["non-iid-lowers-accuracy", "verdict"] == "tied"


def test_noise_does_not_hide_that_one_strategy_dominates(tmp_path):
    def row(labels, number):
        return {"accuracy": 0.8 if labels["strategy"] == "FedProx" else 0.7}

    claim = judged(tmp_path, row, noise=0.01).loc["no-strategy-dominates"]
    assert claim[["pattern", "cells_shown", "verdict"]].tolist() == ["not shown", 6, "fails"]


def test_one_contrary_cell_breaks_the_pattern_but_not_the_verdict(tmp_path):
    def row(labels, number):
        is_odd = (labels["strategy"], labels["dataset"]) == ("FedProx", "MNIST")
        return {"accuracy": 0.8 if (labels["distribution"] == "IID") != is_odd else 0.75}

    claim = judged(tmp_path, row).loc["non-iid-lowers-accuracy"]
    assert claim[["pattern", "cells_shown", "verdict"]].tolist() == ["not shown", 20, "holds"]


def test_what_a_study_cannot_test_is_said_plainly(tmp_path):
    settings = PAPER | {"experiments": {"main": {"rounds": 1}}, "seeds": [0]}
    results = made_up(tmp_path, settings, as_claimed)
    claims = results.read("claims").set_index("claim")
    assert set(claims["verdict"]) == {"inconclusive"}
    assert set(claims.loc[claims["topic"].isin(["controls", "scale"]), "pattern"]) == {"not tested"}
    assert "SGD" in claims.loc["adam-ahead-of-sgd", "note"]
    assert claims.loc["dp-far-behind", "pattern"] == "shown"
    assert "not tested" in tables_of(results)["study.claims"].as_text()


def test_the_papers_rows_are_found_among_others():
    paper_rows = list(PAPER["strategies"])
    settings = PAPER | WITH_CONTROLS
    settings["distributions"] = {"mild": {"kind": "dirichlet", "alpha": 100}} | PAPER[
        "distributions"
    ]
    settings["experiments"] = {
        "controls": {"datasets": ["MNIST"], "strategies": list(CONTROLS)},
        "large": {"clients": 20, "datasets": ["MNIST"]},
        "whole": {"strategies": paper_rows},
    }
    roles = find_roles(Study.model_validate({"name": "s"} | settings))
    assert (roles.main, roles.scale, roles.labels["dirichlet"]) == ("whole", "large", "non-IID")
    assert set(roles.controls.values()) == {("controls", "SGD"), ("controls", "Quiet")}


def test_the_default_study_has_the_papers_grid_and_a_small_one_does_not():
    default = YAML(typ="safe").load(ROOT / "config.yaml")
    assert find_roles(Study.model_validate(default)).scale == "scale"
    assert find_roles(Study.model_validate({"name": "s", "datasets": PAPER["datasets"]})) is None


@pytest.mark.parametrize(
    ("gaps", "verdict"),
    [
        ([7.5, 8, 8.5], "holds"),
        ([1, 2, 3], "fails"),
        ([2, 6, 13], "inconclusive"),
        ([8, 8, 8], "inconclusive"),
        ([8, 8.01], "inconclusive"),
    ],
)
def test_a_margin_must_be_cleared_beyond_the_seeds_spread(gaps, verdict):
    second = np.full(len(gaps), 0.5)
    contrast = Contrast.of_accuracies(second + np.array(gaps) / 100, second, has_broken_run=False)
    assert verdict_of(contrast, 0.05) == verdict


def test_dp_is_not_the_slowest_if_one_rival_is_slower_and_the_rest_are_quick(tmp_path):
    def row(labels, _):
        return {"agg_time": {"DP": 0.012, "FedMedian": 0.014}.get(labels["strategy"], 0.003)}

    claim = judged(tmp_path, row).loc["dp-slowest"]
    assert (claim["pattern"], claim["verdict"]) == ("not shown", "fails")
    assert claim["effect"] == pytest.approx(-2, abs=0.01)


def test_an_exported_replication_keeps_what_is_published_and_draws_the_same(tmp_path, monkeypatch):
    figures = [
        "accuracy-main.png",
        "accuracy-main.svg",
        "accuracy-main.column.pdf",
        "ranks-main.png",
    ]
    monkeypatch.setitem(STAGES, "figures", lambda _: {f"figures/{name}": b"" for name in figures})
    for stage in ("page", "paper"):
        monkeypatch.delitem(STAGES, stage)
    source = made_up(tmp_path / "source", PAPER, as_claimed, noise=3e-4)
    export(source.folder, tmp_path / "copy")
    copy = Results(tmp_path / "copy")
    assert [path.name for path in (copy.folder / "figures").iterdir()] == ["accuracy-main.png"]
    assert copy.rounds["accuracy"].tolist() == pytest.approx(
        source.rounds["accuracy"].tolist(), 1e-12
    )
    assert copy.read("claims")["verdict"].equals(source.read("claims")["verdict"])
    assert len(copy.per_client) == len(source.per_client)
    for name, content in (STAGES["summary"](copy) | STAGES["tables"](copy)).items():
        assert (copy.folder / name).read_bytes() == content, name
