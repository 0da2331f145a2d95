import re

import pytest
from helpers import ROOT, fedstudy, write_npz

from fedstudy.core.errors import UserError
from fedstudy.core.locations import bundled_studies
from fedstudy.planning.jobs import Jobs
from fedstudy.planning.planner import make_plan
from fedstudy.study.reading import StudyFile

BASE = "datasets:\n  D: {kind: npz, path: d.npz}\n"


@pytest.fixture
def plan(tmp_path):
    write_npz(tmp_path / "d.npz")

    def plan(content, **overrides):
        (tmp_path / "s.yaml").write_bytes(content.encode() if isinstance(content, str) else content)
        return make_plan(
            tmp_path / "s.yaml", {"results_dir": tmp_path / "results"} | overrides
        ).plan

    return plan


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("sedes: [0]", "line 3: sedes: unknown key. Did you mean 'seeds'?"),
        ("seeds: [0]\nseeds: [1]", "line 4: seeds: duplicate of the key on line 3"),
        ("seeds: [1, 1]", "1 is listed twice"),
        ("seeds: []", "at least one value"),
        ("seeds: [0, 1", "line 4: expected ',' or ']'"),
        ("training:\n\tlr: 1", "line 4: .*Indent with spaces"),
        ("training:\n  lr: fast", "line 4: training > lr: should be a valid number.*'fast'"),
        ("training: {lr: .nan}", "lr: should be a finite number"),
        ("training: {lr: 0,001}", "training > 001: unknown key"),
        ("training: {epochs: true}", "epochs: expected a number, not true"),
        ("training: {batch_size: 1.5}", "batch_size: should be a valid integer"),
        ("training: {momentum: 0.9}", "training > momentum: only sgd"),
        ("training: 3", "should hold 'key: value' pairs"),
        ("name: ../up", "becomes a folder"),
        ("name: Reference", "reserved"),
        ("strategies: {A: {eta: 1}}", "A: give a kind"),
        ("seeds: 5", r"list the seeds: \[0, 1, 2, 3, 4\] for 5 of them, or \[5\] for that one"),
        ("experiments: {e: {seeds: 30}}", r"e > seeds: list the seeds: \[0, 1, ..., 29\]"),
        ("tuning_seeds: [2, 3]", "2 is also a seed of experiment 'main'"),
        ("metrics: {loss: m.py:f}", "metrics > loss: fedstudy has a column of this name"),
        ("rules: mine.smk", "rules: there is no file mine.smk"),
        ("strategies: {A: {kind: fedavg, tune: {model.width: [1]}}}", "no arguments to tune"),
        (
            "strategies: {A: {kind: fedavgg}}",
            "A > kind: unknown kind 'fedavgg'. Did you mean 'fedavg'?",
        ),
        ("strategies: {A: {kind: fedadam, eta_l: 1}}", "A > eta_l: unknown key"),
        ("strategies: {A: {kind: no.py:X}}", "strategies > A: there is no file"),
        (
            "strategies: {A: {kind: krum, num_malicious_nodes: 4}}",
            r"2f \+ 3 = 11 clients a round, not 10",
        ),
        (
            "strategies: {A: {kind: bulyan}}\nparticipation: 0.6",
            r"4f \+ 3 = 7 clients a round, not 6",
        ),
        ("strategies: {A: {kind: scaffold}}", "defined for SGD"),
        ("strategies: {A: {kind: fednova}}", "defined for SGD"),
        ("strategies: {A: {kind: fedprox, client: B}}", "A > client > kind: unknown kind 'B'"),
        (
            "strategies: {A: {kind: dp-adaptive, noise_multiplier: 1}}",
            "set 'clipped_count_stddev: 1'",
        ),
        ("strategies: {A: {kind: fedavg, tune: {eta: [1]}}}", "tune > eta: cannot be tuned"),
        ("strategies: {A: {kind: fedadam, tune: {eta: [1, -1]}}}", "tune > eta: -1 will not do"),
        (
            "strategies: {A: {kind: fedavg, tune: {lr: [1]}}}\ntraining: {holdout: 0}",
            "Set holdout above 0",
        ),
        ("attacks: {A: {kind: alie, fraction: 0.01}}", "0.01 of 10 clients is none"),
        ("distributions: {P: {kind: given}}", "names no clients"),
        (
            "distributions: {P: {kind: dirichlet, min_size: 30}}",
            "Lower clients to 7, or lower min_size",
        ),
        ("experiments: {e: {datasets: [E]}}", "no such label as 'E'"),
        ("experiments: {e: {clients: 10001}}", "less than or equal to 10000"),
        ("experiments: {e: {rounds: 1000000000}}", "less than or equal to 10000"),
        (
            f"seeds: {list(range(201))}\n"
            f"strategies: {{A: {{kind: fedavg, tune: {{epochs: {list(range(1, 101))}}}}}}}",
            "20,100 runs",
        ),
        (
            "  E: {kind: mnist, model: cifar-cnn}",
            "line 3: datasets > E > model: cifar-cnn takes 32x32.*use mnist-cnn",
        ),
        ("  E: {kind: mnist, mean: [1, 2]}", "one per channel"),
        ("  E: {kind: mnist, mean: []}", "line 3: datasets > E > mean: .*at least 1"),
        ("  E: {kind: npz, path: d.npz, std: []}", "line 3: datasets > E > std: .*at least 1"),
        ("  E: {kind: folder}", "E > path: this key is required"),
        ("  E: {kind: folder, path: nowhere}", "nowhere does not exist"),
        ("a: &a [*a]", "cannot be read"),
        ("# " + "x" * 300_000, "over the limit"),
    ],
    ids=lambda value: value[:40],
)
def test_a_mistake_names_its_place_and_the_fix(plan, text, message):
    with pytest.raises(UserError) as caught:
        plan(f"{BASE}{text}\n")
    assert re.search(message, str(caught.value)), caught.value
    assert "s.yaml" in str(caught.value)


def test_files_as_people_save_them_give_the_same_runs(plan):
    clean = f"{BASE}training: {{lr: 0.001}}\nstrategies: {{é: {{kind: fedadam, eta: 1.0}}}}\n"
    for variant in [
        clean.replace("0.001", "1e-3").replace("1.0", "1"),
        clean.replace("0.001", "'0.001'"),
        clean.replace("\n", "\r\n").encode("utf-8-sig"),
        clean.encode("utf-16"),
        f"---\n{BASE}strategies: {{x: {{tau: 1E-3, eta: 1, kind: fedadam}}}}\nseeds: [2, 1, 0]",
        f"{BASE}strategies:\n  a: &a {{kind: fedadam, eta: 1}}\n  b: {{<<: *a, eta: 1.0}}",
    ]:
        assert plan(variant).runs == plan(clean).runs
    with pytest.raises(UserError, match="not UTF-8"):
        plan(clean.encode("cp1252"))


def test_labels_stay_as_typed(plan):
    labels = ["0.10", "no", "null", "2024-01-01", "Fed_Avg 50% & co"]
    rows = "".join(f"  {label}: {{kind: fedavg}}\n" for label in labels)
    entries = plan(
        f"{BASE}seeds: 0\nstrategies:\n{rows}"
        "experiments: {1: {strategies: [0.10, no]}, 2: {}}"
    ).entries
    assert [entry.strategy for entry in entries] == labels[:2] + labels


def test_training_is_overridden_by_dataset_then_experiment_then_strategy(plan):
    (spec,) = plan(
        "seeds: [0]\ntraining: {optimizer: sgd, momentum: 0.9, lr: 1, epochs: 1, batch_size: 1}\n"
        "datasets: {D: {kind: npz, path: d.npz, training: {lr: 2, epochs: 2, batch_size: 2}}}\n"
        "experiments: {e: {training: {epochs: 3, batch_size: 3}}}\n"
        "strategies: {S: {kind: fedavg, training: {batch_size: 4, optimizer: adam}}}"
    ).runs.values()
    assert list(spec.training.values())[:6] == ["adam", 2, 0, 0, 4, 3]


def test_overrides_from_the_command_line_arrive_as_text(plan):
    (spec,) = plan(BASE, seeds=["4"], experiments={"main": {"rounds": "7"}}).runs.values()
    assert (spec.seed, spec.rounds) == (4, 7)


@pytest.mark.parametrize("null", [None, "null"])
def test_an_override_of_null_is_no_name(plan, tmp_path, null):
    text = BASE + "  E: {kind: npz, path: d.npz}\nexperiments: {e: {datasets: [D]}}"
    assert list(plan(text, experiments={"e": {"datasets": null}}).sources) == ["D", "E"]
    with pytest.raises(UserError, match=r"data_dir: .*found nothing"):
        plan(BASE, data_dir=null)


def test_overrides_give_a_plugin_the_types_that_a_file_would(plan, tmp_path):
    (tmp_path / "m.py").write_text("def M(): ...")
    row = {"kind": "m.py:M", "on": "false", "rate": "1e-3", "sizes": ["2"], "word": "no"}
    spec, *_ = plan(BASE, strategies={"M": row}).runs.values()
    assert spec.strategy.arguments == {"on": False, "rate": 0.001, "sizes": [2], "word": "no"}


def test_a_mirror_given_by_one_row_serves_all_rows_of_that_data(plan):
    jobs = Jobs(plan("datasets: {A: {kind: mnist}, B: {kind: mnist, url: 'http://localhost/'}}"))
    assert [job.source.url for job in jobs.datasets.values()] == ["http://localhost/"]


def test_results_never_land_on_the_reference(plan):
    with pytest.raises(UserError, match="never written to"):
        plan(BASE, results_dir=ROOT / "results" / "reference")


def test_a_bare_name_is_a_kind(plan):
    bare = plan(f"{BASE}strategies: {{A: fedadam}}\ndistributions: {{P: dirichlet}}")
    long = plan(
        f"{BASE}strategies: {{A: {{kind: fedadam}}}}\ndistributions: {{P: {{kind: dirichlet}}}}"
    )
    assert bare.runs == long.runs


@pytest.mark.parametrize("name", bundled_studies())
def test_bundled_studies_are_valid(name, tmp_path):
    overrides = {"results_dir": tmp_path}
    if name == "check-karimireddy":  # planning tries its own distribution, and must not download
        overrides["datasets"] = {"MNIST": {"kind": "fashion-mnist-sample"}}
    plan = make_plan(bundled_studies()[name], overrides).plan
    assert plan.study.name == name
    assert name != "paper" or len(plan.runs) == 192


def test_the_specification_study_is_run_beside_its_published_results(monkeypatch, tmp_path):
    path = ROOT / "studies" / "specifications.yaml"
    monkeypatch.chdir(ROOT)
    assert StudyFile(path).study.name == "specifications-rerun"
    assert StudyFile(path, {"results_dir": str(tmp_path)}).study.name == "specifications"


@pytest.mark.parametrize("name", ["hospitals", "check-niid-bench"])
def test_a_copy_from_init_finds_the_bundled_files(name, tmp_path):
    copy = tmp_path / "copy.yaml"
    copy.write_text(fedstudy(tmp_path, "init", name))
    assert make_plan(copy, {"results_dir": tmp_path}).plan.study.name == "copy"
