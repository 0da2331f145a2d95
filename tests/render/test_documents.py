import html
import json
import re
import shutil
import subprocess

import pytest
from helpers import ROOT, require
from madeup import draw, lines_of, made_up, tables_of

from fedstudy.analysis.results import FORMAT, Results
from fedstudy.core.errors import UserError
from fedstudy.render.findings import findings
from fedstudy.running.redraw import redraw
from fedstudy.running.stages import contents_of

ODD = ["Fed_Avg 50% & co", '#1 $x$ \\bad <b>"é"', "_ñ~^{ü}--x", "[a]*"]


def rising(labels, number):
    if labels["strategy"] == ODD[2] and number:
        return {"accuracy": 0.1, "loss": float("inf"), "diverged": True}
    return {
        "accuracy": 0.1 + number * (len(labels["strategy"]) % 20) / 60,
        "loss": 2 / (1 + number),
    }


def pdf_text(results, capsys):
    for stage in ("tables", "figures", "page", "paper"):
        draw(results, stage)
    assert capsys.readouterr().out == ""  # nothing overfull, too tall or undefined
    return subprocess.check_output(["pdftotext", results.folder / "paper.pdf", "-"], text=True)


def test_twenty_strategies_with_odd_labels_fit_and_read_as_typed(tmp_path, capsys):
    require("latexmk", "pdftotext")
    labels = [*ODD, "α=0.1 ϝ名", "A long label, " * 4, *(f"Strategy {n}" for n in range(14))]
    settings = {
        "seeds": [0, 1],
        "datasets": {ODD[1]: {"kind": "mnist"}, "NA": {"kind": "mnist"}},
        "distributions": {ODD[0]: {"kind": "dirichlet"}, "0.10": {"kind": "dirichlet", "alpha": 3}},
        "strategies": {label: {"kind": "fedavg"} for label in labels},
        "experiments": {"../a & b": {"rounds": 2}},
    }
    text = pdf_text(made_up(tmp_path, settings, rising, noise=0.01), capsys)
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    for label in ODD:
        assert label in text
        assert f"<td>{label}</td>" in html.unescape(page)
    assert '<b>"é"' not in page
    assert not re.search(r'(src|href)="(?!data:|#)', page)
    assert (tmp_path / "tables" / "a-b.tex").exists()


def test_tables_one_and_two_have_the_papers_shape(tmp_path):
    def row(labels, number):
        best = (labels["strategy"] == "B") == (labels["distribution"] == "I")
        return {
            "accuracy": 0.5 + 0.1 * best + 0.01 * (labels["experiment"] == "large"),
            "loss": 1.0 + best,
        }

    settings = {
        "datasets": {"D": {"kind": "mnist"}, "E": {"kind": "mnist"}},
        "distributions": {"I": {"kind": "iid"}, "N": {"kind": "dirichlet"}},
        "strategies": {"A": {"kind": "fedavg"}, "B": {"kind": "fedavg"}},
        "experiments": {
            "small": {"rounds": 1},
            "large": {"clients": 20, "rounds": 2, "datasets": ["D"]},
        },
    }
    one, two = contents_of(made_up(tmp_path, settings, row)).main_tables

    assert lines_of(one)[1] == "D B *60.00 2.000 0.0100 1.00 0.1000 50.00 *1.000 0.0100 1.00 0.1000"
    assert (
        lines_of(two)[1] == "D I B *61.00 2.000 0.0100 1.00 0.1000 *60.00 2.000 0.0100 1.00 0.1000"
    )
    assert [heading for heading, _ in two.groups] == [
        "large: 20 clients, 2 rounds",
        "small: 10 clients, 1 round",
    ]


def test_attacks_get_a_worst_case_and_privacy_an_epsilon(tmp_path):
    settings = {
        "datasets": {"D": {"kind": "mnist"}},
        "attacks": {"none": {"kind": "none"}, "flip": {"kind": "sign-flip"}},
        "strategies": {
            "A": {"kind": "dp-fixed", "noise_multiplier": 3},
            "B": {"kind": "dp-adaptive"},
            "C": {"kind": "dp-adaptive-flower"},
        },
    }
    results = made_up(
        tmp_path,
        settings,
        lambda labels, _: {"accuracy": 0.9 if labels["attack"] == "none" else 0.2},
    )
    tables = tables_of(results)
    scores_and_rank = [entry.text for entry in tables["main.attacks"].blocks[0][0][3:]]
    assert scores_and_rank == ["90.00", "20.00", "20.00", "1"]
    assert [row[5].text for row in tables["main.privacy"].blocks[0][1:]] == ["91.9", "none"]
    assert [row[6].text for row in tables["main.privacy"].blocks[0]] == ["3", "0.5", "0.5"]
    assert "enormous" in tables["main.privacy"].as_text()


def test_a_table_gives_the_share_of_rounds_that_a_rule_skipped(tmp_path):
    def row(labels, number):
        return {"round_skipped": float(labels["strategy"] == "B" and number == 2)}

    settings = {
        "datasets": {"D": {"kind": "mnist"}},
        "strategies": {"A": {"kind": "median"}, "B": {"kind": "bulyan"}},
        "experiments": {"main": {"rounds": 4}},
    }
    notes = tables_of(made_up(tmp_path, settings, row))["main.methods"].notes
    assert "Rounds skipped for having fewer replies than the rule needs: B 25%." in notes


def test_a_fedprox_without_its_term_is_said_to_be_fedavg(tmp_path):
    settings = {
        "datasets": {"D": {"kind": "mnist"}},
        "strategies": {
            "Off": {"kind": "fedprox", "proximal_mu": 0},
            "On": {"kind": "fedprox", "proximal_mu": 0.01},
        },
        "experiments": {"main": {"rounds": 2}},
    }
    results = made_up(tmp_path, settings)
    tables = tables_of(results)
    headlines = [headline for headline, _ in findings(contents_of(results))]
    for notes in (tables["main"].notes, tables["main.methods"].notes, headlines):
        assert [note for note in notes if "μ" in note] == [
            "Off has μ = 0, and so no proximal term: its rule is FedAvg's."
        ]


def test_a_folder_from_a_later_release_or_cut_short_is_refused(tmp_path):
    made_up(tmp_path, {"datasets": {"D": {"kind": "mnist"}}}, rising)
    (tmp_path / "rounds.csv").write_text((tmp_path / "rounds.csv").read_text()[:2000])
    with pytest.raises(UserError, match="get a whole copy"):
        redraw(tmp_path)
    (tmp_path / "provenance.json").write_text(json.dumps({"format": FORMAT + 1}))
    with pytest.raises(UserError, match="later fedstudy"):
        redraw(tmp_path)


def test_the_reference_tables_are_what_its_rounds_give(tmp_path):
    reference = ROOT / "results" / "reference"
    copy = shutil.copytree(
        reference,
        tmp_path / "copy",
        ignore=shutil.ignore_patterns("tables", "summary.csv", "pooled.csv", "claims.csv"),
    )
    draw(Results(copy), "summary")
    draw(Results(copy), "tables")
    drawn, committed = (
        {p.name: p.read_text() for p in folder.glob("tables/*.tex")} for folder in (copy, reference)
    )
    assert drawn == committed
    assert "main.tex" in committed
    assert not any(re.search(r"CIFAR-10(?! \(JPEG\))", table) for table in committed.values())
