"""Reported metrics, marked rows, and folders of the first format."""

import math

import pytest
from madeup import ROOT, lines_of, made_up, tables_of

from fedstudy.analysis.measures import per_run
from fedstudy.analysis.results import Results
from fedstudy.core.metrics import METRICS, is_reserved
from fedstudy.render.formats.latex_table import table_source
from fedstudy.render.topics import setup
from fedstudy.running import stages
from fedstudy.study.schema import Study

STUDY = {
    "datasets": {"D": {"kind": "mnist"}},
    "strategies": {label: {"kind": "fedavg"} for label in "ABC"},
    "experiments": {"e": {"rounds": 2}},
}
# Among them are names that other files, or our own working columns, use for something else.
ODD_NAMES = ["=drift & $co_1", "class", "value", "broken", "initial", "Index", "largest_fall", "NA"]


def ordered(labels, number):
    return {"accuracy": {"A": 0.5, "B": 0.9, "C": 0.7}[labels["strategy"]] + labels["seed"] / 100}


def test_the_docs_give_every_metric_as_the_table_does():
    page = (ROOT / "docs" / "metrics.md").read_text(encoding="utf-8")
    for name, metric in METRICS.items():
        assert f"| `{name}` | {metric.meaning} | {metric.unit} | {metric.better or ''} |" in page


def test_every_column_of_our_own_is_reserved(tmp_path):
    results = made_up(tmp_path, STUDY | {"network": {"mbps": 1}})
    reference = Results(ROOT / "results" / "reference")
    frames = (results.rounds, results.runs, results.summary, reference.rounds, reference.runs)
    assert [name for frame in frames for name in frame if not is_reserved(name)] == []
    assert not any(map(is_reserved, ["drift", "drift_mean", *ODD_NAMES]))


def test_reported_metrics_reach_the_summary_a_table_and_a_curve(tmp_path):
    def row(labels, number):
        if labels["strategy"] == "A":
            return {}
        share = 0.9 if labels["strategy"] == "B" else 0.2 + 0.3 * labels["seed"]
        return dict.fromkeys(ODD_NAMES, -10.0 * number - labels["seed"]) | {"share": share}

    described = {"share": {"meaning": "Of updates kept", "unit": "fraction", "better": "higher"}}
    results = made_up(tmp_path, STUDY, row, metrics=described)
    summary = results.summary.set_index("strategy")
    for name in ODD_NAMES:
        assert summary.loc["B", [f"{name}_mean", f"{name}_std"]].tolist() == [-21, 1]
        assert math.isnan(summary.loc["A", f"{name}_mean"])
    assert 0 < summary.loc["C", "share_ci_low"] < summary.loc["C", "share_ci_high"] < 1
    assert summary["train_loss_mean"].tolist() == pytest.approx([0.9] * 3)
    assert ",=" not in (tmp_path / "summary.csv").read_text().splitlines()[0]

    table = tables_of(results)["e.metrics"]
    assert table.columns[3:] == ["train_loss", "update_norm", *ODD_NAMES, "share (%) ↑"]
    assert lines_of(table)[1].endswith("−21 ± 1 *90 ± 0")
    assert "share: Of updates kept." in table.notes
    assert table_source(table, "s").count(r"\begin{tabular}") == 2

    [picture] = [one for one in stages.contents_of(results).pictures if "metrics" in one.name]
    titles = [axes.get_title() for axes in picture.draw().axes]
    assert titles == [f"{heading}, D, IID" for heading in table.columns[3:]]


def test_a_collapsed_run_is_counted_and_marked_like_a_diverged_one(tmp_path):
    def run(labels):
        return {"collapsed": (labels["strategy"], labels["seed"]) == ("B", 0)}

    results = made_up(tmp_path, STUDY, ordered, run=run)
    assert results.summary["collapsed"].tolist() == [0, 1, 0]
    table = tables_of(results)["e"]
    assert [line.split()[2] for line in lines_of(table)] == ["51.00", "91.00†", "*71.00"]
    assert "collapsed" in table.as_text()


@pytest.mark.parametrize(
    ("personalised", "ranks", "verdicts"),
    [("B", [2, 0, 1], ["baseline", "", "better"]), ("A", [0, 1, 2], ["", "baseline", "worse"])],
)
def test_a_personalised_row_is_not_judged_by_the_global_model(
    tmp_path, personalised, ranks, verdicts
):
    def run(labels):
        is_own = labels["strategy"] == personalised
        return {"personalised": is_own, "client_accuracy": 0.95 if is_own else 0.6}

    results = made_up(tmp_path, STUDY, ordered, run=run)
    assert results.summary["rank"].fillna(0).tolist() == ranks
    assert results.summary["verdict"].tolist() == results.pooled["verdict"].tolist() == verdicts
    lines = {line.split()[1]: line.split()[2:4] for line in lines_of(tables_of(results)["e"])}
    accuracy = {"A": "51.00‡", "B": "91.00‡"}[personalised]
    assert lines.pop(personalised) == [accuracy, "*95.00"]
    assert [client for _, client in lines.values()] == ["60.00", "60.00"]
    assert "Client accuracy in %" in (tmp_path / "overview.txt").read_text(encoding="utf-8")


def test_a_row_with_fewer_clients_says_so_under_every_heading(tmp_path):
    study = STUDY | {
        "attacks": {"none": {"kind": "none"}, "flip": {"kind": "sign-flip"}},
        "strategies": {
            "A": {"kind": "fedavg"},
            "B": {"kind": "dp-fixed", "tune": {"clipping_norm": [1, 2]}},
        },
    }
    results = made_up(
        tmp_path, study, lambda labels, _: {"clients": {"A": 10, "B": 3}[labels["strategy"]]}
    )
    headed = [table for table in tables_of(results).values() if "10 clients" in table.caption]
    assert len(headed) == 11
    for table in headed:
        for line in lines_of(table):
            assert ("(3 a round)" in line) == ("B" in line.split())
    assert "(3 a round)" in (tmp_path / "overview.txt").read_text(encoding="utf-8")


def test_tables_say_when_engines_mix(tmp_path):
    def run(labels):
        return {"engine": "plain + fused" if labels["strategy"] == "B" else "plain"}

    assert "(fused; plain)" in tables_of(made_up(tmp_path, STUDY, run=run))["e"].as_text()
    assert "engines" not in tables_of(made_up(tmp_path, STUDY))["e"].as_text()


def test_rounds_without_a_test_are_skipped(tmp_path):
    def row(labels, number):
        return {"accuracy": math.nan if number % 2 else number / 20}

    results = made_up(tmp_path, STUDY | {"experiments": {"e": {"rounds": 12}}}, row)
    assert results.summary["last_accuracy_mean"].tolist() == pytest.approx([0.4] * 3)


def test_the_setup_table_shows_code_that_is_named_by_a_mapping():
    model = {"kind": "net.py:Net", "width": 64, "blocks": [{"kind": "conv"}]}
    rows = {
        "datasets": {"D": {"kind": "data.py:load", "model": model}},
        "distributions": {"Own": {"kind": "split.py:share", "groups": []}},
        "strategies": {"A": {"kind": "fedavg", "client": {"kind": "mine.py:Shifted", "tau": 0.5}}},
    }
    text = setup.table(Study.model_validate({"name": "s", "tuning_seeds": [7]} | rows)).as_text()
    assert "data.py:load; model (net.py:Net; width 64; blocks (conv))" in text
    assert "split.py:share; groups []" in text
    assert "client (mine.py:Shifted; tau 0.5)" in text
    assert "tuning_seeds 7" in text


def test_a_folder_of_the_first_format_gains_what_it_lacks():
    results = Results(ROOT / "results" / "reference")
    assert results.provenance["format"] == 1
    runs = per_run(results)
    # Always answering one class of MNIST scores between 8.9% and 11.35%.
    is_at_chance = (runs["dataset"] == "MNIST") & (runs["accuracy"] <= 0.1135)
    assert runs["collapsed"].sum() == 4
    assert is_at_chance[runs["collapsed"]].all()
    assert results.reported_metrics == {}
    assert not runs["personalised"].any()


def test_a_strategy_without_rivals_is_bold_in_no_table(tmp_path):
    alone = STUDY | {"strategies": {"A": {"kind": "fedavg"}}}
    described = {"share": {"meaning": "Of updates kept", "unit": "fraction", "better": "higher"}}
    tables = tables_of(made_up(tmp_path, alone, lambda *_: {"share": 0.5}, metrics=described))
    for name in ("e", "e.methods", "e.metrics"):
        (line,) = lines_of(tables[name])
        assert "*" not in line
