"""Each change, and the `federate` jobs that Snakemake then plans."""

import os
import shutil
from copy import deepcopy

import pytest
from helpers import copy_checkout, planned_runs, reproduce, study, write_folder, write_study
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
    assert planned(work, "--config", "results_dir=elsewhere", "device=cpu") == 0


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


def test_comments_docstrings_and_drawing_code(work):
    append(work, "training/trainer.py", "# a comment\n")
    edit(work / "workflow/fedstudy/training/models.py", "The paper's two", "Both")
    edit(work / "workflow/rules/federate.smk", "2>&1", "2>&1 ")
    for name in ("render/latex.py", "render/main_figures.py", "analysis/statistics.py"):
        append(work, name)
    output = reproduce(work, "s.yaml", "-n", root=work)
    assert planned_runs(output) == 0
    assert "rule tables" in output


@pytest.mark.parametrize(
    ("name", "runs"),
    [("strategies/fedopt.py", 2), ("strategies/krum.py", 0), ("training/optimiser.py", 5)],
)
def test_an_edit_to_the_code(work, name, runs):
    append(work, name)
    assert planned(work) == runs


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
    changed["strategies"] = {"Fed_Avg 50% & co": {"kind": "fedavg"}}
    del changed["experiments"]["other"]
    reproduce(work, write_study(work, changed), root=work)
    assert set(read_csv(work / "results/s/summary.csv")["strategy"]) == {"Fed_Avg 50% & co"}
    assert not list(work.glob("results/s/*/*other*"))
    assert not any("Adam" in table.read_text() for table in work.glob("results/s/tables/*"))
    write_study(work, STUDY)
    output = reproduce(work, "s.yaml", "-n", root=work)
    assert planned_runs(output) == 0
    assert "rule tables" in output


def test_a_co_author_draws_the_folder_again_with_nothing_else(finished, tmp_path):
    sent = shutil.copytree(finished / "results/s", tmp_path / "from Ana")
    shutil.rmtree(sent / "tables")
    reproduce(tmp_path, sent.name)
    for name in ("tables/main.tex", "summary.csv", "report.html"):
        assert (sent / name).read_bytes() == (finished / "results/s" / name).read_bytes()


def test_snakemakes_own_report_has_captions(finished, tmp_path):
    reproduce(finished, "s.yaml", "--report", tmp_path / "report.html", root=finished)
    assert "dots are seeds" in (tmp_path / "report.html").read_text()
