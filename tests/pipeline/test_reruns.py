"""Each change, and the `federate` jobs that Snakemake then plans."""

import os
import re
import shutil
from collections import Counter
from copy import deepcopy

import pytest
from helpers import copy_checkout, logs, planned_runs, reproduce, study, write_folder, write_study
from PIL import Image

from fedstudy.analysis.results import read_csv

pytestmark = pytest.mark.xdist_group("reruns")
STUDY = study(
    training={"lr": 0.001, "batch_size": 16},
    datasets={
        "D": {"kind": "npz", "path": "d.npz"},
        "F": {"kind": "folder", "path": "f"},
    },
    distributions={"IID": {"kind": "iid"}, "Skew": {"kind": "dirichlet", "alpha": 0.5}},
    strategies={"Avg": {"kind": "fedavg"}, "Adam": {"kind": "fedadam", "eta": 0.01}},
    experiments={
        "main": {"clients": 3, "rounds": 2, "datasets": ["D"]},
        "other": {
            "clients": 2,
            "rounds": 1,
            "datasets": ["F"],
            "distributions": ["IID"],
            "strategies": ["Avg"],
        },
    },
)


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    work = copy_checkout(tmp_path_factory.mktemp("finished") / "work")
    write_folder(work / "f")
    output = reproduce(work, write_study(work, STUDY), root=work)
    assert "Avg" in output.rpartition("Final accuracy")[2]
    assert "Results are in results/s" in output
    return work


@pytest.fixture
def work(finished, tmp_path):
    """A copy, so every test here has also moved the checkout, the data and the results."""
    return shutil.copytree(finished, tmp_path / "moved here")


def planned(work, *arguments, **variables):
    return planned_runs(reproduce(work, "s.yaml", "-n", *arguments, root=work, **variables))


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def append(work, name, text="CHANGED = 1\n"):
    with (work / "workflow" / "fedstudy" / name).open("a") as file:
        file.write(text)


def test_nothing(finished):
    assert "Nothing to be done" in reproduce(finished, "s.yaml", root=finished)


def test_touched_and_without_snakemakes_metadata(work):
    shutil.rmtree(work / ".snakemake")
    shutil.rmtree(work / "results" / "cache" / "datasets")
    for path in sorted(work.rglob("*"), reverse=True):
        os.utime(path)
    (work / "results").rename(work / "elsewhere")
    options = ["--config", "results_dir=elsewhere", "device=cpu"]
    output = reproduce(work, "s.yaml", "-n", *options, root=work)
    assert planned_runs(output) == 0
    assert "missing provenance" not in output


@pytest.mark.parametrize(
    ("old", "new", "runs"),
    [
        ('"Adam"', '"Renamed"', 0),
        ('"lr": 0.001,\n  "batch_size": 16', '"batch_size": 16, "epochs": 1, "lr": 1e-3', 0),
        ('"name": "s"', '"name": "another", "network": {"mbps": 10}', 0),
        ("[\n  0\n ]", "[0, 1]", 5),
        ('"Adam": {', '"New": {"kind": "fedmedian"}, "Adam": {', 2),
        ('"eta": 0.01', '"eta": 0.02', 2),
        ('"rounds": 2', '"rounds": 3', 4),
        ('"alpha": 0.5', '"alpha": 0.6', 2),
    ],
)
def test_an_edit_to_the_study(work, old, new, runs):
    edit(work / "s.yaml", old, new)
    assert planned(work) == runs


def test_changes_that_cannot_move_a_number(work):
    package = work / "workflow" / "fedstudy"
    append(work, "training/trainer.py", "# a comment\n")
    edit(package / "training/models/mnist_cnn.py", "A CNN", "A network")
    edit(work / "workflow/rules/federate.smk", "2>&1", "2>&1 ")
    for name in ("render/formats/latex.py", "analysis/statistics.py"):
        append(work, name)
    # An unused model, changed or new
    append(work, "training/models/lenet.py")
    append(work, "training/models/new.py")
    edit(package / "study/models.py", '"lenet": LeNet,', '"lenet": LeNet, "new": LeNet,')
    # A reworded log line, and a reworded error
    edit(package / "running/run.py", "resuming after round", "carrying on from round")
    edit(package / "federation/server.py", "chose no clients", "picked nobody")
    # A new key, left at its default
    edit(
        package / "core/settings.py",
        "    epochs: int = 1\n",
        "    epochs: int = 1\n    novel: int = 0\n",
    )
    edit(
        package / "study/training.py",
        "    holdout: Below",
        "    novel: Count | None = None\n    holdout: Below",
    )
    # Code that only a GPU runs
    append(work, "training/engines/gpu/engine.py")
    append(work, "training/engines/gpu/graphs.py")
    output = reproduce(work, "s.yaml", "-n", root=work)
    assert planned_runs(output) == 0
    assert "rule tables" in output
    assert planned(work, "--config", "training={novel: 1}") == 5


@pytest.mark.parametrize(
    ("name", "runs"),
    [
        ("strategies/fedadam.py", 2),
        ("strategies/krum.py", 0),
        ("data/distributions/dirichlet.py", 2),
        ("data/readers/npz.py", 0),  # the key follows the arrays that it gives
        ("data/partitions.py", 5),
        ("training/engines/optimizer.py", 5),
    ],
)
def test_an_edit_to_the_code(work, name, runs):
    append(work, name)
    assert planned(work) == runs


def test_a_changed_default(work):
    edit(work / "workflow/fedstudy/core/settings.py", "epochs: int = 1", "epochs: int = 2")
    assert planned(work) == 5


def test_an_image(work):
    Image.new("L", (28, 28)).save(work / "f/train/c0/000.png")
    assert planned(work) == 1


@pytest.mark.parametrize("library", ["torch", "flwr", "numpy"])
def test_another_version(work, library):
    (work / "site" / f"{library}-99.dist-info").mkdir(parents=True)
    (work / "site" / f"{library}-99.dist-info" / "METADATA").write_text(
        f"Name: {library}\nVersion: 99\n"
    )
    assert planned(work, PYTHONPATH=str(work / "site")) == 5


def test_outputs_follow_the_study_and_changing_back_costs_nothing(work):
    changed = deepcopy(STUDY)
    for name in ("tables/mine.tex", "figures/mine.png", "claims.csv"):
        (work / "results/s" / name).write_text("mine")
    edit(work / "results/s/tables/main.tex", "Avg", "My own words")
    changed["strategies"] = {"Fed_Avg 50% & co": {"kind": "fedavg"}}
    del changed["experiments"]["other"]
    reproduce(work, write_study(work, changed), root=work)
    assert set(read_csv(work / "results/s/summary.csv")["strategy"]) == {"Fed_Avg 50% & co"}
    assert not list(work.glob("results/s/*/*other*"))
    assert not any("Adam" in table.read_text() for table in work.glob("results/s/tables/*"))
    assert [path.read_text() for path in work.glob("results/s/*/mine.*")] == ["mine"] * 2
    assert (work / "results/s/claims.csv").read_text() == "mine"
    assert "My own words" in next(work.glob("results/s/edited/tables/main.*.tex")).read_text()
    write_study(work, STUDY)
    output = reproduce(work, "s.yaml", "-n", root=work)
    assert planned_runs(output) == 0
    assert "rule tables" in output


def test_a_co_author_draws_the_folder_again_with_nothing_else(finished, tmp_path):
    sent = shutil.copytree(finished / "results/s", tmp_path / "from Ana")
    shutil.rmtree(sent / "tables")
    reproduce(tmp_path, sent.name)
    for name in ("tables/main.tex", "figures/accuracy-main.png", "summary.csv", "report.html"):
        assert (sent / name).read_bytes() == (finished / "results/s" / name).read_bytes()


def test_snakemakes_own_report_has_captions(finished, tmp_path):
    reproduce(finished, "s.yaml", "--report", tmp_path / "report.html", root=finished)
    assert "dots are seeds" in (tmp_path / "report.html").read_text()


def test_jobs_are_named_by_their_labels_and_finished_ones_keep_their_edges(finished):
    output = reproduce(finished, "s.yaml", "-npR", "federate", root=finished)
    assert planned_runs(output) == 5
    assert "Runs to do: 5 of 5 (9 rounds)" in output
    assert "run main / D / Skew / Adam / seed 0" in output
    (log,) = finished.glob("results/cache/logs/federate/s/main.D.Skew.Adam.seed-0.*.log")
    assert log.read_text().startswith("run main / D / Skew / Adam / seed 0\n")
    graph = reproduce(finished, "s.yaml", "--dag", root=finished)
    rule_of = dict(re.findall(r'(\d+)\[label = "(\w+)', graph))
    edges = Counter((rule_of[a], rule_of[b]) for a, b in re.findall(r"(\d+) -> (\d+)", graph))
    assert (edges["prepare_dataset", "partition"], edges["partition", "federate"]) == (3, 5)


def test_every_file_in_the_folder_is_a_declared_output(finished):
    listed = reproduce(finished, "s.yaml", "--summary", root=finished)
    files = {str(p.relative_to(finished)) for p in (finished / "results/s").rglob("*.*")}
    assert files - set(re.findall(r"(?m)^results/\S+", listed)) == {"results/s/manifest.json"}


def times_of_runs(work):
    return {path: path.stat().st_mtime_ns for path in work.glob("results/cache/runs/*/*.npz")}


def test_a_forced_run_trains_again_and_no_other_does(work):
    reproduce(work, "s.yaml", "-n", root=work)
    before = times_of_runs(work)
    (output,) = work.glob("results/cache/jobs/s/runs/other*.json")
    reproduce(work, "s.yaml", "--force", output.relative_to(work), root=work)
    assert sum(time != before[path] for path, time in times_of_runs(work).items()) == 1
    assert "round 0/1" in next(work.glob("results/cache/logs/federate/s/other*")).read_text()


@pytest.mark.parametrize("force", [["--forceall"], ["-R", "federate"]])
def test_forcing_trains_from_the_first_round_and_makes_lost_inputs_again(work, force):
    shutil.rmtree(work / "results/cache/datasets")
    shutil.rmtree(work / "results/cache/partitions")
    for log in work.glob("results/cache/logs/federate/s/*"):
        log.unlink()
    reproduce(work, "s.yaml", "--until", "federate", *force, root=work)
    assert logs(work).count("round 0/") == 5
    assert "already" not in logs(work)


def test_deleting_all_output_deletes_the_runs_and_spares_the_users_files(work):
    (work / "results/s/tables/mine.tex").write_text("mine")
    reproduce(work, "s.yaml", "--delete-all-output", "-n", root=work)
    assert len(times_of_runs(work)) == 5
    reproduce(work, "s.yaml", "--delete-all-output", root=work)
    assert not list(work.glob("results/cache/[rdp]*/**/*.np[yz]"))
    assert {path.name for path in (work / "results/s").rglob("*.*")} == {
        "mine.tex",
        "manifest.json",
    }
    assert planned(work) == 5


def test_a_purged_cache_and_folder_mend_themselves(work):
    expected = read_csv(work / "results/s/rounds.csv")[["accuracy", "loss"]]
    first, second, *_ = sorted(work.glob("results/cache/runs/*/2.json"))
    lost = [
        first,
        second.with_suffix(".npz"),
        *work.glob("results/cache/datasets/*/train_labels.npy"),
        next(work.glob("results/cache/partitions/*")),
        *work.glob("results/cache/code/*/fedstudy/training/client.py"),
        work / "results/s/tables/main.statistics.tex",
        work / "results/s/figures/partitions-main.pdf",
    ]
    for path in lost:
        path.unlink()
    assert planned(work) == 2
    reproduce(work, "s.yaml", root=work)
    assert all(path.exists() for path in lost if "datasets" not in path.parts)
    assert read_csv(work / "results/s/rounds.csv")[["accuracy", "loss"]].equals(expected)


def test_a_restored_backup_is_never_shown_as_current(work):
    backup = shutil.copytree(work / "results/s", work / "backup")
    edit(work / "s.yaml", '"Adam"', '"Renamed"')
    reproduce(work, "s.yaml", "--until", "summarise", root=work)
    shutil.copytree(backup, work / "results/s", dirs_exist_ok=True, copy_function=shutil.copy)
    assert "Adam" not in reproduce(work, "s.yaml", "download", root=work)
    reproduce(work, "s.yaml", "--until", "summarise", root=work)
    assert "Renamed" in (work / "results/s/overview.txt").read_text()


def test_another_study_file_of_the_same_name_is_refused(work):
    shutil.copy(work / "s.yaml", work / "second.yaml")
    assert "holds the results of" in reproduce(work, "second.yaml", code=2, root=work)
    (work / "s.yaml").unlink()
    assert planned_runs(reproduce(work, "second.yaml", "-n", root=work)) == 0


@pytest.mark.parametrize("name", ["summary.csv", "published.csv", "tables/main.tex"])
def test_a_file_of_the_users_is_never_replaced(tmp_path, name):
    text = "dataset,distribution,strategy,accuracy\nD,IID,FedAvg,97\n"
    (tmp_path / "s" / name).parent.mkdir(parents=True)
    (tmp_path / "s" / name).write_text(text)
    published = {"published": "s/published.csv"} if name == "published.csv" else {}
    write_study(tmp_path, study(results_dir=".", **published))
    for arguments in ([], ["--delete-all-output"]):
        assert f"would replace: {name}" in reproduce(tmp_path, "s.yaml", *arguments, code=2)
    assert (tmp_path / "s" / name).read_text() == text
