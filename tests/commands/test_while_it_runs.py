"""What a user sees and can do from another shell, while a study runs and after runs have failed."""

import os
import re
import time

import pexpect
import pyte
import pytest
from helpers import (
    REAL_PYTHON,
    ROOT,
    SLOW,
    fedstudy,
    finish,
    lasting,
    logs,
    reproduce,
    start,
    study,
    wait_for,
    with_model,
    write_study,
)

from fedstudy.analysis.results import read_csv
from fedstudy.core.errors import UserError
from fedstudy.planning.jobs import Jobs
from fedstudy.running.status import Status
from fedstudy.scheduling.watch import Outlook, RunState


class Terminal:
    """./reproduce on a terminal, whose screen is worked out by an emulator."""

    def __init__(self, folder, *arguments):
        environment = os.environ | REAL_PYTHON | {"TERM": "xterm"}
        self.process = pexpect.spawn(
            str(ROOT / "reproduce"), list(arguments), cwd=folder, env=environment
        )
        self.screen = pyte.Screen(80, 24)
        self.stream = pyte.ByteStream(self.screen)

    def text(self):
        try:
            while True:
                self.stream.feed(self.process.read_nonblocking(10_000, timeout=0.05))
        except (pexpect.TIMEOUT, pexpect.EOF):
            return "\n".join(line.rstrip() for line in self.screen.display).strip()

    def showing(self, pattern):
        return wait_for(lambda: re.search(pattern, self.text()))


def test_a_study_is_watched_reported_on_and_joined_by_another(tmp_path):
    (tmp_path / "slow.py").write_text(SLOW)
    (tmp_path / "hold").touch()
    rows = {"Fast": "fedavg", "[bold]Slow": "slow.py:Slow"}
    write_study(tmp_path, study(strategies=rows, **lasting(4)))
    terminal = Terminal(tmp_path, "s.yaml", "--cores", "1", "--until", "summarise")
    try:
        terminal.showing(r"1 of 2 runs done, 2 rounds to go, about \d+ .* left")
        terminal.showing(r"main / D / IID / \[bold\]Slow / seed 0 +round 2/4 +[\d.]+% +\d+ s left")

        # The file no longer says what is running.
        write_study(tmp_path, study(strategies={"Other": "slow.py:Slow"}, **lasting(4)))
        status = fedstudy(tmp_path, "status", "s.yaml")
        assert re.search(r"Fast / seed 0 +done +4/4 +[\d.]+%", status)
        assert re.search(r"Slow / seed 0 +running +2/4 +[\d.]+% +\d+ s", status)
        assert "results/s is running: 1 of 2 runs done" in status
        assert fedstudy("/", "status", tmp_path / "results/s").count("seed 0") == 2

        assert "Incomplete" in fedstudy(tmp_path, "report")
        assert read_csv(tmp_path / "results/s/summary.csv")["strategy"].tolist() == ["Fast"]
        assert read_csv(tmp_path / "results/s/missing.csv")["state"].tolist() == ["unfinished"]

        assert "is running" in fedstudy(tmp_path, "clean", "--delete", code=2)
        second = start(tmp_path, "s.yaml", "--config", "name=second", "--until", "collect")
        wait_for(lambda: "waiting for another job" in logs(tmp_path))
    finally:
        (tmp_path / "hold").unlink()
    finish(second)
    wait_for(lambda: terminal.text() and not terminal.process.isalive())
    assert terminal.process.exitstatus == 0
    assert "runs done" not in terminal.text()
    assert logs(tmp_path).count("round 3/4") == 2  # Fast's, and one for both studies' other run
    assert "was already finished" in logs(tmp_path)
    assert len(read_csv(tmp_path / "results/s/summary.csv")) == 2
    assert not (tmp_path / "results/s/missing.csv").exists()


def test_a_failure_in_tuning_leaves_the_other_rows_their_tables_until_it_is_mended(tmp_path):
    (tmp_path / "slow.py").write_text(SLOW)
    tune = {"lr": [1e-9, 1e-3]}
    rows = {
        "Bad": {"kind": "slow.py:Broken", "tune": tune},
        "Good": {"kind": "fedavg", "tune": tune},
    }
    write_study(tmp_path, study(strategies=rows, tuning_seeds=[9]))
    output = reproduce(tmp_path, "s.yaml", code=1)
    assert "Incomplete" in output
    assert "\x1b" not in output
    assert output.count("Failed: run main / D / IID / Bad") == 2
    folder = tmp_path / "results/s"
    assert read_csv(folder / "runs.csv")["tuned"].tolist() == ['{"lr": 0.001}']
    assert read_csv(folder / "missing.csv")[["strategy", "state"]].values.tolist() == [
        ["Bad", "failed"]
    ]
    assert "Incomplete" in (folder / "report.html").read_text()
    status = fedstudy(tmp_path, "status")
    assert "out of biscuits" in status
    assert "is not running: 3 of 5 runs done, 2 failed" in status

    (tmp_path / "slow.py").write_text(
        SLOW.replace("class Slow", "class Broken", 1).rpartition("class")[0]
    )
    assert "Incomplete" not in reproduce(tmp_path, "s.yaml", "--until", "summarise")
    assert len(read_csv(folder / "summary.csv")) == 2
    assert not (folder / "missing.csv").exists()


def test_a_killed_job_counts_as_failed_everywhere(tmp_path):
    killing = "import signal; os.kill(os.getpid(), signal.SIGKILL)"
    (tmp_path / "slow.py").write_text(SLOW.replace('raise ValueError("out of biscuits")', killing))
    write_study(tmp_path, study(strategies={"S": "slow.py:Broken"}))
    output = reproduce(tmp_path, "s.yaml", "--until", "federate", code=1)
    assert "run main / D / IID / S / seed 0 failed: it was killed" in output
    assert re.search(r"failed +0/2 .* it was killed", fedstudy(tmp_path, "status"))
    assert "--config changes" in fedstudy(tmp_path, "status", "--config", "seeds=[1]", code=2)


def test_a_forgotten_breakpoint_is_named(lab):
    lab.write("m.py", "def net():\n    breakpoint()\n")
    with pytest.raises(UserError, match=r"m\.py, line 2: breakpoint\(\) works only under"):
        lab.plan(**with_model("m.py:net"))


def test_the_time_left_weighs_each_run_by_what_its_rounds_cost(lab):
    plan = lab.plan(seeds=[0, 1, 2], **lasting(10))
    statuses = [
        Status("", "", "done", round=10, seconds=20),
        Status("", "", "running", first_round=2, round=6, seconds=8),
        Status("", "", "waiting"),
    ]
    parts = zip(plan.entries, Jobs(plan).runs.values(), statuses, [1, 1, 10], strict=True)
    runs = [RunState(*part, score="") for part in parts]
    # 14 units of work took 28 seconds, and 4 + 100 units are left.
    outlook = Outlook(runs, began=time.time() - 28)
    assert outlook.line() == "1 of 3 runs done, 14 rounds to go, about 3 min left"
    assert [outlook.time_left(run) for run in runs] == ["", "8 s", "3 min"]
    assert outlook.share_done == pytest.approx(14 / 118)


@pytest.mark.parametrize(
    "command", ["", "run", "status", "report", "debug", "clean", "init", "schema"]
)
def test_each_command_has_its_own_help(command):
    output = fedstudy(ROOT, *command.split(), "--help")
    assert output.startswith(f"usage: fedstudy {command}")
    assert ("--profile slurm" in output) == (command == "run")


def test_the_version_is_the_changelogs_latest():
    latest = re.search(r"(?m)^## (\d\S+)", (ROOT / "CHANGELOG.md").read_text())[1]
    assert f"version: {latest}\n" in (ROOT / "CITATION.cff").read_text()
    assert fedstudy(ROOT, "--version") == reproduce(ROOT, "--version") == f"fedstudy {latest}\n"
