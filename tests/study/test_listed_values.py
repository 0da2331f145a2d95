"""Experiments that list several values of one key."""

import jsonschema
import pytest
from hypothesis import given
from hypothesis import strategies as st
from madeup import PAPER, lines_of, tables_of

from fedstudy.analysis.results import Results
from fedstudy.core.errors import UserError
from fedstudy.planning.planner import make_plan
from fedstudy.replication.roles import find_roles
from fedstudy.running import stages
from fedstudy.study.reading import StudyFile
from fedstudy.study.reference import json_schema
from fedstudy.study.schema import Study

BASE = {"name": "s", "datasets": {"D": {"kind": "mnist"}}}


@pytest.mark.parametrize(
    ("listed", "plain", "label"),
    [
        ({"clients": [2, 3]}, {"clients": 3}, "e (clients=3)"),
        ({"participation": [0.5, 1]}, {}, "e (participation=1.0)"),
        ({"training": {"lr": [0.1, 0.02]}}, {"training": {"lr": 0.02}}, "e (lr=0.02)"),
        ({"training": {"optimizer": ["sgd", "adam"]}}, {}, "e (optimizer=adam)"),
    ],
)
def test_a_value_shares_its_run_with_a_plain_experiment(lab, listed, plain, label):
    plan = lab.plan(experiments={"e": listed | {"strategies": ["FedAvg"]}, "plain": plain})
    runs = {entry.experiment: entry.run for entry in plan.entries}
    assert len(runs) == 3
    assert len(plan.runs) == 2
    assert runs[label] == runs["plain"]
    jsonschema.validate(BASE | {"experiments": {"e": listed}}, json_schema())


@given(st.lists(st.floats(0, 10), min_size=2, max_size=5, unique=True))
def test_a_study_is_written_as_it_was_typed(rates):
    typed = {"a": {}, "e": {"seeds": [4, 5], "training": {"epochs": 2, "lr": rates}}, "z": {}}
    study = Study.model_validate(BASE | {"experiments": typed})
    assert [one.training.lr for one in study.experiments.values()] == [None, *rates, None]
    assert study.model_dump(exclude_unset=True)["experiments"] == typed
    assert Study.model_validate(study.model_dump()).experiments == study.experiments


def test_a_list_of_one_value_is_that_value():
    one, bare = (
        Study.model_validate(BASE | {"experiments": {"e": {"clients": n}}}) for n in ([5], 5)
    )
    assert one == bare


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("e: {rounds: [1, 2]}", "line 4: experiments > e > rounds: only clients, participation"),
        ("e: {clients: [2, 3], training: {lr: [1, 2]}}", "lr: clients already lists"),
        ("e: {clients: []}", "e > clients: list 1 to 30 values, not 0"),
        (f"e: {{clients: {list(range(1, 32))}}}", "not 31"),
        ("e: {clients: [2, 0]}", "line 4: experiments > e > clients: should be greater"),
        ("e: {participation: [1, 1.0]}", "participation: 1.0 is listed twice"),
        ("e: {participation: [1, null]}", "must be one value"),
        ("e: {training: {rl: [1, 2]}}", "e > training > rl: unknown key"),
        ("e: {clients: [2, 3], datasets: [X]}", "line 4: experiments > e > datasets: no such"),
        ("e: {training: {momentum: [0.5, 0.9]}}", "line 4: experiments > e > training > momentum"),
        ("e: {clients: [2, 3], training: {momentum: 0.9}}", "line 4: experiments > e > training"),
        ("e: {clients: [2, 3]}\n  e (clients=2): {}", "two experiments would be called"),
        ("e: {}\nparticipation: [0.5, 1]", "participation: .* list them in an experiment"),
        ("e: {}\ntraining: {lr: [1, 2]}", "training > lr: .* list them in an experiment"),
        (
            "e: {training: {lr: [1, 2]}}\nstrategies: {A: {kind: fedavg, tune: {lr: [1, 2]}}}",
            "line 4: .* strategy 'A' overrides these values",
        ),
        (
            "e: {training: {epochs: [1, 2]}}\n"
            "strategies: {A: {kind: fedavg, training: {steps: 3}}}",
            "epochs: strategy 'A' overrides these values",
        ),
    ],
)
def test_what_is_not_supported_gets_its_line_and_a_fix(tmp_path, text, message):
    path = tmp_path / "s.yaml"
    path.write_text(f"results_dir: {tmp_path}\ndatasets: {{D: mnist}}\nexperiments:\n  {text}\n")
    with pytest.raises(UserError, match=message):
        make_plan(path, {})


def test_the_command_line_can_list_values(tmp_path):
    (tmp_path / "s.yaml").write_text("datasets: {D: mnist}")
    overrides = {"experiments": {"main": {"clients": ["2", "30"]}}}
    study = StudyFile(tmp_path / "s.yaml", overrides).study
    assert study.typed_experiments() == {"main": ["main (clients=2)", "main (clients=30)"]}


def test_a_list_does_not_stand_in_for_the_papers_experiment():
    listed = {"name": "s", "experiments": {"main": {"clients": [10, 20]}}}
    assert find_roles(Study.model_validate(PAPER | listed)) is None


def test_a_stored_folder_keeps_the_list_and_gets_one_table_and_one_plot(lab):
    folder = lab.draw("tables", experiments={"e": {"clients": [3, 2], "rounds": 1}})
    results = Results(folder)
    assert "clients: [3, 2]" in (folder / "study.yaml").read_text()
    assert results.summary["clients_mean"].tolist() == [3, 2]
    tables = tables_of(results)
    assert list(tables) == ["study.setup", "e"]
    assert "clients 3, 2" in tables["study.setup"].as_text()
    means = " ".join(f"{100 * mean:.2f}" for mean in results.summary["accuracy_mean"])
    assert lines_of(tables["e"])[0].translate(str.maketrans("", "", "*†¶")) == f"FedAvg {means}"
    assert [picture.name for picture in stages.contents_of(results).pictures] == ["values-e"]
    assert "against clients" in (folder / "overview.txt").read_text()


def test_a_files_name_never_depends_on_the_order_of_the_experiments():
    labels = ["规模", "学习率", "a b", "a-b", "A-b", "other"]
    first, second = (
        Study.model_validate(
            {"name": "s", "datasets": {"D": "mnist"}, "experiments": {one: {} for one in order}}
        ).file_names()
        for order in (labels, labels[::-1])
    )
    assert first == second
    assert len({name.lower() for name in first.values()}) == len(labels)
    assert (first["a-b"], first["other"]) == ("a-b", "other")
