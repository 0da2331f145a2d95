import shutil

import pytest
from helpers import ROOT, lasting, only, with_model

from fedstudy.commands.clean import clean
from fedstudy.core.errors import UserError
from fedstudy.core.files import write
from fedstudy.planning.jobs import Jobs
from fedstudy.scheduling.links import is_finished

SMALL = with_model("linear")
LATE_READER = """
from pathlib import Path
from flwr.serverapp.strategy import FedAvg

class Late(FedAvg):
    def aggregate_train(self, number, replies):
        Path(__file__).with_name("late.txt").read_text()
        return super().aggregate_train(number, replies)
"""


def files(lab):
    return {path for path in (lab.folder / "results").rglob("*") if path.is_file()}


def needs_nothing(plan):
    return all(is_finished(job) for job in Jobs(plan).all() if job.rule != "estimate")


def test_only_what_no_folder_needs_goes_and_only_when_told(lab):
    results = lab.folder / "results"
    old = lab.plan(seeds=[7], **SMALL)
    lab.draw(seeds=[7], **SMALL)
    tuned = SMALL | only("fedavg", tune={"lr": [0.1, 0.01]})
    lab.draw(**tuned)
    (results / "archive").mkdir()
    (results / "s").rename(results / "archive/before review")
    lab.draw(seeds=[1], **SMALL)
    write(results / "cache/notes.txt", b"mine")
    write(results / "cache/runs/mine/notes.txt", b"mine")
    before = files(lab)

    shown = clean(results, delete=False)
    assert files(lab) == before
    assert "archive/before review" in shown
    assert "add --delete" in shown

    size = sum(path.stat().st_size for path in before)
    assert "Deleted" in clean(results, delete=True)
    spec = old.runs[old.entries[0].run]
    assert {path.parent.name for path in before - files(lab)} == {spec.key, "partitions"}
    assert sum(path.stat().st_size for path in files(lab)) < size
    assert needs_nothing(lab.plan(**tuned))
    assert needs_nothing(lab.plan(seeds=[1], **SMALL))
    assert "nothing to delete" in clean(results, delete=False)


def test_an_interrupted_study_keeps_its_runs_until_its_folder_is_deleted(lab):
    plan = lab.plan(**SMALL)
    lab.records(plan)
    write(plan.layout.plan_file, plan.model_dump_json().encode())
    plan.layout.folder.mkdir()
    clean(lab.folder / "results", delete=True)
    assert needs_nothing(plan)
    plan.layout.folder.rmdir()
    clean(lab.folder / "results", delete=True)
    assert files(lab) == {plan.cache.lock}


def test_a_run_is_still_found_after_a_file_that_it_read_late_has_changed(lab):
    lab.write("late.py", LATE_READER)
    keys = SMALL | only("late.py:Late") | lasting(1)
    for text in ("first", "second"):
        lab.write("late.txt", text)
        lab.draw(**keys)
    clean(lab.folder / "results", delete=True)
    assert needs_nothing(lab.plan(**keys))


def test_the_first_releases_folder_keeps_its_run(tmp_path):
    release = ROOT / "tests/release"
    shutil.copytree(release / "small", tmp_path / "small")
    for key in ("3f7b3ef9d637f96b467e", "0" * 20):
        shutil.copytree(release / "run", tmp_path / "cache/runs" / key)
    clean(tmp_path, delete=True)
    assert [path.name for path in (tmp_path / "cache/runs").iterdir()] == ["3f7b3ef9d637f96b467e"]


@pytest.mark.parametrize("text", ["", "strategy,seed\nFedAvg,0\n"])
def test_nothing_is_deleted_while_a_folders_needs_are_unknown(lab, text):
    (lab.draw(**SMALL) / "runs.csv").write_text(text)
    before = files(lab)
    with pytest.raises(UserError, match=r"runs\.csv"):
        clean(lab.folder / "results", delete=True)
    assert before <= files(lab)
