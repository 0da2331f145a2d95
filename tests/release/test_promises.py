"""Studies and plug-ins of release 0.1.0 keep working, and what it stored still opens."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import reproduce
from torch import nn

from fedstudy.analysis.results import read_csv
from fedstudy.analysis.study_copy import settings_digest
from fedstudy.core.errors import UserError
from fedstudy.core.locations import REFERENCE
from fedstudy.data.sources import SAMPLE_FILE
from fedstudy.planning.planner import make_plan
from fedstudy.planning.records import parse_record
from fedstudy.running.checkpoints import Checkpoint
from fedstudy.study.strategies import STRATEGIES

HERE = Path(__file__).parent
TRAJECTORIES = json.loads((HERE / "trajectories.json").read_text())


@pytest.mark.parametrize("engine", ["auto", "plain"])
@pytest.mark.parametrize("case", TRAJECTORIES)
def test_trains_as_the_release_did(lab, case, engine):
    shutil.copytree(HERE / "plugins", lab.folder / "plugins")
    pinned = TRAJECTORIES[case]
    rows = lab.run(**pinned["study"], engine=engine)["rounds"]
    # Adam and top-k magnify rounding, which differs between processors. Under plain SGD, strategies
    # differ from one another by ten times the smaller tolerance or more.
    tolerance = 1e-2 if case.startswith(("adam", "example")) else 1e-4
    assert [row["loss"] for row in rows] == pytest.approx(pinned["loss"], abs=tolerance)
    assert [row["update_norm"] for row in rows[1:]] == pytest.approx(
        pinned["update_norm"], rel=1e-2
    )


def test_the_trajectories_tell_the_strategies_apart():
    losses = sorted(TRAJECTORIES[kind]["loss"][-1] for kind in STRATEGIES if kind in TRAJECTORIES)
    assert len(losses) == 17
    assert np.median(np.diff(losses)) > 1e-3


def test_the_releases_example_runs(tmp_path):
    smaller = ("--config", "seeds=[0]", "experiments={main: {rounds: 2}}")
    reproduce(tmp_path, HERE / "example.yaml", *smaller, "--until", "summarise")
    assert (read_csv(tmp_path / "results/example/summary.csv")["accuracy_mean"] > 0.3).all()


def test_a_client_that_applies_the_proximal_term_itself_gets_it_once(lab):
    lab.write(
        "old.py",
        """
        from flwr.serverapp.strategy import FedProx
        from fedstudy.training.proximal import ProximalClient
        """,
    )
    row = {"kind": "old.py:FedProx", "proximal_mu": 1, "client": "old.py:ProximalClient"}
    pinned = TRAJECTORIES["fedprox"]
    rows = lab.run(**pinned["study"] | {"strategies": {"S": row}})["rounds"]
    assert [row["loss"] for row in rows] == pytest.approx(pinned["loss"], abs=1e-4)


def test_a_results_folder_is_drawn_with_the_same_means(tmp_path):
    folder = shutil.copytree(HERE / "small", tmp_path / "small")
    (folder / "tables").mkdir()
    (folder / "tables/mine.tex").write_text("mine")
    reproduce(tmp_path, folder)
    for name in ("rounds.csv", "runs.csv", "partitions.csv", "study.yaml", "provenance.json"):
        assert (folder / name).read_bytes() == (HERE / "small" / name).read_bytes()
    old, new = (read_csv(place / "summary.csv") for place in (HERE / "small", folder))
    for column in ("accuracy_mean", "loss_mean", "bytes_up_mean", "epsilon"):
        np.testing.assert_allclose(new[column], old[column])
    assert set(old) <= set(new)
    assert (folder / "tables/mine.tex").read_text() == "mine"
    assert "Private" in (folder / "report.html").read_text()


def test_a_study_runs_again_in_the_folder_that_the_release_left(tmp_path):
    shutil.copytree(HERE / "small", tmp_path / "results/small")
    reproduce(tmp_path, HERE / "small.yaml", "--until", "summarise")
    old, new = (read_csv(p / "small/rounds.csv") for p in (HERE, tmp_path / "results"))
    np.testing.assert_allclose(new["loss"], old["loss"], atol=1e-4)
    assert not (tmp_path / "results/small/edited").exists()


def test_a_finished_run_opens_and_its_model_scores_what_was_recorded():
    checkpoint = Checkpoint.open(HERE / "run/2.npz")
    record = parse_record((HERE / "run/2.json").read_bytes())
    assert checkpoint.record == record
    assert record["attempts"][0]["commit"].startswith("89a8cb9")
    model = nn.Sequential(nn.Flatten(), nn.Linear(784, 10))
    model.load_state_dict({name: torch.from_numpy(a) for name, a in checkpoint.model.items()})
    with np.load(SAMPLE_FILE) as sample:
        answers = model(torch.from_numpy(sample["x_test"]) / 255).argmax(dim=1).numpy()
        accuracy = np.mean(answers == sample["y_test"])
    assert accuracy == pytest.approx(record["rounds"][-1]["accuracy"], abs=0.002)


def test_a_record_from_a_later_release_is_refused():
    with pytest.raises(UserError, match="upgrade"):
        parse_record(b'{"format": 99}')


def test_a_rerun_of_the_reference_is_recognised_as_having_its_settings(tmp_path):
    without_the_jpeg_copy = {"main": {"datasets": ["MNIST", "FMNIST"]}}
    overrides = {"results_dir": tmp_path, "experiments": without_the_jpeg_copy}
    plan = make_plan(REFERENCE / "study.yaml", overrides).plan
    ours = {settings_digest(plan, entry) for entry in plan.entries}
    assert len(ours) == 48
    assert ours <= set(read_csv(REFERENCE / "summary.csv")["settings"])
