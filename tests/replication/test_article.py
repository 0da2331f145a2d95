import re
import shutil
import subprocess

import pytest
from helpers import ROOT, require
from madeup import PAPER, draw, lines_of, made_up, tables_of
from ruamel.yaml import YAML
from worlds import CONTROLS, as_claimed, opposite

from fedstudy.render.paper import paper_source
from fedstudy.replication.article import search
from fedstudy.replication.article.answers import CLAUSES
from fedstudy.replication.article.document import TEMPLATE, article, outside_checks
from fedstudy.replication.claims import ACCURACY
from fedstudy.running.outputs import declared_outputs
from fedstudy.running.stages import contents_of

pytestmark = pytest.mark.xdist_group("article")
STATED = {
    "main": {"clients": 10, "rounds": 25},
    "scale": {"clients": 20, "rounds": 50, "datasets": ["MNIST"]},
}
WHOLE = PAPER | {"strategies": PAPER["strategies"] | CONTROLS, "experiments": STATED}


@pytest.fixture(scope="module")
def published_search(tmp_path_factory):
    """Under "Slow" and with FedAdam's default rate, the paper is right. Otherwise it is wrong."""

    def row(labels, number):
        is_right = labels["experiment"] == "Slow" and labels["strategy"] != "FedAdam 1"
        labels = labels | {"strategy": labels["strategy"].removesuffix(" 1")}
        return (as_claimed if is_right else opposite)(labels, number)

    settings = PAPER | {
        "seeds": [100, 101],
        "strategies": PAPER["strategies"] | {"FedAdam 1": {"kind": "fedadam", "eta": 1}},
        "experiments": {"Fast": {"rounds": 2, "training": {"lr": 0.5}}, "Slow": {"rounds": 2}},
    }
    return made_up(tmp_path_factory.mktemp("search"), settings, row).folder


@pytest.fixture(autouse=True)
def _with_the_made_up_search(published_search, monkeypatch):
    monkeypatch.setattr(search, "SPECIFICATIONS", published_search)


def prose(folder, settings, row):
    """The article before its appendix, on one line."""
    contents = contents_of(made_up(folder, settings, row, noise=3e-4))
    source = paper_source(contents, article(contents)).partition("\n\\startappendix")[0]
    return " ".join(source.replace("$-$", "-").replace("{[}", "[").split())


def test_the_article_agrees_with_the_paper_where_the_paper_is_right(tmp_path):
    text = prose(tmp_path, WHOLE, as_claimed)
    assert "In paired tests, 33 are confirmed." in text
    assert "we confirm that no strategy is best everywhere," in text
    assert "FedAdam with IID data (97.0\\%) and FedAdam with non-IID data (95.0\\%)" in text
    assert re.search(r"FedAdam leads its best rival by 2\.0.points", text)
    assert "and its first place is confirmed" in text
    assert "This is a successful replication" in text
    # By hand: DP without noise has (85 + 80 + 60) / 3, and FedAvg (92 + 87 + 70) / 3.
    assert "clipping alone changes FedAvg's accuracy by -8.0 points" in text
    assert "the noise changes it by a further -46.7 points" in text
    assert "the original's explanation is confirmed" in text
    assert "is contradicted" not in text
    assert "departs from what the original states" not in text
    assert "played no part in the choice" in text
    assert re.search(r"That is the clients' settings for \d+ claims", text)
    assert re.search(r"Only \\emph\{Slow\} shows [^.]*that skewed data lowers", text)
    assert re.search(r"to 16 under \\emph\{Slow\}", text)


def test_the_article_disagrees_where_the_paper_is_wrong(tmp_path):
    text = prose(tmp_path, WHOLE, opposite)
    assert re.search("We find against the claims [^.]*that FedAdam is best on MNIST", text)
    assert re.search(r"FedAdam trails its best rival by 62\.0.points", text)
    assert "and its first place is contradicted" in text
    assert "the best of the seven are DP with IID data (65.0\\%)" in text
    assert "the original's explanation is contradicted" in text


def test_a_smaller_study_says_what_it_lacks_and_changes(tmp_path):
    settings = PAPER | {
        "seeds": [100],
        "training": {"lr": 0.25},
        "experiments": {"main": {"clients": 4, "rounds": 2}},
    }
    text = prose(tmp_path, settings, as_claimed)
    assert "too few seeds for a test" in text
    assert "the number of clients is 4 in place of 10" in text
    assert "Client learning rate & 0.5; 0.001 & 0.001 & 0.25" in text
    assert "This study has other settings than those that a search found" in text
    assert "This study differs from them, so it is no test of that choice" in text
    assert "this study has none" in text
    for absent in ("is confirmed", "Scale.}", "Adam and SGD", "chosen beforehand", "nan"):
        assert absent not in text.partition("Judging a claim")[0] + text.partition("{Results}")[2]


def test_controls_with_seeds_of_their_own_and_a_tuned_row(tmp_path):
    tuned = {"FedAvgM": {"kind": "fedavgm", "tune": {"lr": [0.1, 0.2]}}}
    experiments = {
        "main": {"rounds": 2, "strategies": list(PAPER["strategies"])},
        "controls": {"rounds": 2, "strategies": list(CONTROLS), "seeds": [8, 9]},
    }
    settings = WHOLE | {"strategies": WHOLE["strategies"] | tuned, "experiments": experiments}
    text = prose(tmp_path, settings, as_claimed)
    assert "this study has none" in text
    assert "Some experiments have seeds of their own" in text
    assert "FedAvgM sets “tune”" in text


def test_a_study_on_the_seeds_of_the_search_is_called_no_test_of_it(tmp_path):
    text = prose(tmp_path, WHOLE | {"seeds": [0, 100]}, as_claimed)
    assert "no independent test of the choice" in text
    assert "with this study's seeds" not in text


def test_tables_one_and_two_show_three_seeds_and_verdicts_use_all(tmp_path):
    def row(labels, _):
        return {"accuracy": 0.5 if labels["seed"] in (7, 8, 9) else 0.9}

    results = made_up(tmp_path, PAPER | {"seeds": [7, 8, 9, 0]}, row)
    tables = tables_of(results)
    assert lines_of(tables["study.table-1"])[0].startswith("MNIST FedAvg *50.00")
    assert lines_of(tables["study.table-2"])[0].startswith("MNIST IID FedAvg *50.00")
    assert tables["study.table-1"].notes[0].startswith("Means of 3 seeds.")
    assert lines_of(tables["main"])[0].startswith("MNIST FedAvg *60.00")
    assert results.read("claims")["seeds"].max() == 4
    assert "tables/study.table-2.tex" in declared_outputs(results.study)["tables"]


def test_the_article_is_typeset_cleanly_with_odd_labels(tmp_path, capsys):
    require("latexmk", "pdftotext")
    odd = "Quiet_50% & <<x>> {#1}"
    strategies = PAPER["strategies"] | {"SGD": CONTROLS["SGD"], odd: CONTROLS["Quiet"]}
    strategies["Corrected"] = {"kind": "dp-adaptive"}

    def row(labels, number):
        known = {odd: "Quiet", "Corrected": "DP"}.get(labels["strategy"], labels["strategy"])
        return as_claimed(labels | {"strategy": known}, number)

    settings = PAPER | {"name": "my_study", "seeds": [0, 1, 2, 3], "strategies": strategies}
    results = made_up(tmp_path, settings, row, noise=0.01)
    (tmp_path / "figures").mkdir()
    for picture in contents_of(results).pictures:  # other tests draw the appendix's figures
        stand_in = ROOT / "results/reference/figures/accuracy-main.pdf"
        shutil.copy(stand_in, tmp_path / f"figures/{picture.name}.pdf")
    draw(results, "paper")
    assert capsys.readouterr().out == ""  # nothing overfull, too tall or undefined
    text = subprocess.check_output(["pdftotext", tmp_path / "paper.pdf", "-"], text=True)
    body = text.partition("\fAppendix")[0]
    assert 7 <= body.count("\f") + 1 <= 9
    assert odd in body
    assert re.findall(r"Table (I+): (\w+)", body)[:2] == [("I", "Aggregation"), ("II", "Two")]
    assert re.findall(r"Figure (\d): (\w+)", body)[:2] == [("1", "Examples"), ("2", "Final")]


@pytest.mark.parametrize("path", sorted(TEMPLATE.parent.glob("*.tex")), ids=lambda path: path.name)
def test_the_prose_has_no_typed_number_and_cites_only_what_is_listed(path):
    source = path.read_text(encoding="utf-8")
    listed = re.findall(r"\\bibitem\{(\w+)\}", (path.parent / "references.tex").read_text())
    assert set(re.findall(r"\\cite\{(\w+)\}", source)) <= set(listed)
    if path.name not in ("layout.tex", "references.tex"):
        text = re.sub(r"(?s)<<.*?>>|<%.*?%>|CIFAR-10|a4paper|[\d.]+(pt|mm|em)", "", source)
        assert not re.findall(r"\d.*", text)


def test_every_accuracy_claim_has_its_clause():
    assert list(CLAUSES) == [claim.name for claim in ACCURACY]


def test_the_outside_checks_are_those_of_the_docs():
    docs = (ROOT / "docs/checks.md").read_text(encoding="utf-8")
    rows = re.findall(r"\| ([\d.]+) ± ([\d.]+) \| ([\d.]+)[ ±\d.]* \| [+−]", docs)
    checks = outside_checks()
    in_article = checks[["theirs", "theirs_std", "ours"]].itertuples(index=False, name=None)
    assert sorted(tuple(map(float, row)) for row in rows) == sorted(in_article)
    # The text explains these two, in this order.
    assert checks.loc[~checks["agrees"], "strategy"].tolist() == ["FedAvg", "Krum"]


def test_the_replication_is_the_default_study_with_more_seeds_and_controls():
    default, full = (
        YAML(typ="safe").load(ROOT / name) for name in ("config.yaml", "studies/replication.yaml")
    )
    assert full["seeds"][:3] == default["seeds"]
    for key in ("training", "datasets", "distributions"):
        assert full[key] == default[key]
    for label, experiment in default["experiments"].items():
        compared = full["experiments"][label].pop("strategies")
        assert {row: full["strategies"][row] for row in compared} == default["strategies"]
        assert full["experiments"][label] == experiment
