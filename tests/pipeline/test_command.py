import json
import os
import re
import signal
import subprocess
import sys

import numpy as np
import pytest
from helpers import (
    REAL_PYTHON,
    ROOT,
    SLOW,
    copy_checkout,
    fedstudy,
    finish,
    logs,
    numbers,
    planned_runs,
    reproduce,
    require,
    start,
    study,
    wait_for,
    write_study,
)
from snakemake.cli import get_argument_parser
from warm_python import warm_python

from fedstudy.analysis.results import read_csv
from fedstudy.core.files import lock
from fedstudy.federation.messages import flatten
from fedstudy.running.checkpoints import Checkpoint
from fedstudy.scheduling.command import split_off_study

ONLY_RUNS = ("--until", "collect")


def test_the_paper_plans_192_runs(tmp_path):
    output = reproduce(tmp_path, "-n")
    assert planned_runs(output) == 192
    summary = output.partition("Runs to do: 192 of 192 (6,000 rounds)")[2].splitlines()
    assert "MNIST (96), FMNIST (48), CIFAR-10 (48)" in summary[2]
    assert [line.split()[0] for line in summary[-3:]] == ["Time:", "Memory:", "Disk:"]
    assert not (tmp_path / "data").exists()


def test_plain_snakemake_never_leaks_the_paper_into_a_study(tmp_path):
    command = [
        warm_python(),
        "-m",
        "snakemake",
        "-n",
        "--configfile",
        write_study(tmp_path, study()),
    ]
    checkout = copy_checkout(tmp_path / "checkout")
    done = subprocess.run(command, cwd=checkout, capture_output=True, text=True, check=True)
    assert planned_runs(done.stdout + done.stderr) == 1


def test_a_mistake_is_one_line(tmp_path):
    (tmp_path / "s.yaml").write_text("datasets: {D: {kind: mnst}}\n")
    output = reproduce(tmp_path, "s.yaml", code=2)
    assert output.splitlines()[-1].startswith(
        "error: s.yaml, line 1: datasets > D > kind: unknown kind 'mnst'"
    )
    assert "Traceback" not in output
    assert "Did you mean 'quick'" in reproduce(tmp_path, "quik", code=2)


def test_download_prepares_datasets_and_nothing_else(tmp_path):
    assert "needs no training" in reproduce(tmp_path, "quick", "download", "-n")
    on_a_terminal = {"TTY_COMPATIBLE": "1", "TERM": "xterm"}
    assert "runs done" not in reproduce(tmp_path, "quick", "download", **on_a_terminal)
    assert len(list(tmp_path.glob("results/cache/datasets/*/index.json"))) == 1
    assert not (tmp_path / "results/cache/runs").exists()


def test_runs_side_by_side_in_another_folder_give_what_they_give_one_after_another(lab):
    records = lab.records(lab.plan("in turn", strategies={"A": "fedavg", "B": "dp-fixed"}))
    reproduce(lab.folder, "-d", "new/place", "s.yaml", *ONLY_RUNS, "--cores", 2)
    assert not (lab.folder / "results").exists()
    rounds = read_csv(lab.folder / "new/place/results/s/rounds.csv")
    found = list(rounds[["accuracy", "loss"]].itertuples(index=False))
    assert found == [pair for record in records for pair in numbers(record)]


@pytest.mark.parametrize("victim", ["everything", "snakemake"])
def test_after_a_kill_the_same_command_carries_on(lab, victim):
    folder, keys = (
        lab.folder,
        {
            "strategies": {"S": {"kind": "slow.py:Slow"}},
            "experiments": {"e": {"clients": 3, "rounds": 4}},
        },
    )
    (folder / "slow.py").write_text(SLOW)
    expected = numbers(lab.run("unbroken", **keys))
    (folder / "hold").touch()
    first = start(folder, "s.yaml", *ONLY_RUNS, **REAL_PYTHON)
    try:
        wait_for(lambda: "round 2/4" in logs(folder))
        if victim == "everything":  # checking this once is enough
            assert "already running" in reproduce(folder, "s.yaml", code=2)
            assert "round 2/4" in logs(folder)
        (os.killpg if victim == "everything" else os.kill)(first.pid, signal.SIGKILL)
        second = start(folder, "s.yaml", *ONLY_RUNS)
        wait_for(lambda: "round 0/4" not in logs(folder))
    finally:
        (folder / "hold").unlink()
    finish(second)
    assert ("resuming after round" if victim == "everything" else "already finished") in logs(
        folder
    )
    assert (
        list(
            read_csv(folder / "results/s/rounds.csv")[["accuracy", "loss"]].itertuples(index=False)
        )
        == expected
    )


def test_edits_while_jobs_queue_do_not_reach_them(lab):
    keys = {
        "strategies": {"S": {"kind": "slow.py:Slow"}},
        "seeds": [0, 1],
        "experiments": {"e": {"clients": 3, "rounds": 3}},
    }
    folder, checkout = lab.folder, copy_checkout(lab.folder / "checkout")
    (folder / "slow.py").write_text(SLOW)
    plan = lab.plan("unedited", **keys)
    expected = lab.records(plan)
    (folder / "hold").touch()
    running = start(folder, "s.yaml", *ONLY_RUNS, "--cores", 1, root=checkout)
    wait_for(lambda: "round 2/3" in logs(folder))
    for path in (
        folder / "slow.py",
        folder / "s.yaml",
        checkout / "workflow/fedstudy/training/trainer.py",
    ):
        path.write_text("raise SystemExit(1)")
    (folder / "hold").unlink()
    finish(running)
    for entry, record in zip(plan.entries, expected, strict=True):
        assert numbers(
            json.loads((folder / f"results/cache/runs/{entry.run}.json").read_text())
        ) == numbers(record)


def test_one_failed_run_stops_no_other_and_is_named_last(tmp_path):
    (tmp_path / "slow.py").write_text(SLOW)
    path = write_study(
        tmp_path, study(strategies={"Bad": {"kind": "slow.py:Broken"}, "Good": {"kind": "fedavg"}})
    )
    output = reproduce(tmp_path, path, "--cores", 1, "--until", "federate", code=1)
    job, cause, log = output.splitlines()[-3:]
    assert "WorkflowError" not in output
    assert job == "Failed: run main / D / IID / Bad / seed 0"
    assert cause == "  cause: slow.py, line 13: round 1: ValueError: out of biscuits"
    assert "Traceback" in (tmp_path / log.removeprefix("  log: ")).read_text()
    assert len(list(tmp_path.glob("results/cache/runs/*/2.json"))) == 1


def test_the_worked_example_without_latex(tmp_path):
    tools = tmp_path / "bin"
    tools.mkdir()
    for name in ("bash", "sh", "env", "dirname", "which"):
        (tools / name).symlink_to(subprocess.check_output(["which", name], text=True).strip())
    output = reproduce(
        tmp_path,
        "example",
        "--config",
        "seeds=[0]",
        "experiments={main: {rounds: 2}}",
        PATH=str(tools),
    )
    assert "install latexmk" in output.splitlines()[-1]
    assert (read_csv(tmp_path / "results/example/summary.csv")["accuracy_mean"] > 0.3).all()
    assert (tmp_path / "results/example/report.html").exists()


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_an_installed_copy_works_in_an_empty_folder_with_a_space(tmp_path, origin):
    checkout, site, work = (
        copy_checkout(tmp_path / "checkout"),
        tmp_path / "my site",
        tmp_path / "my work",
    )
    pip = [sys.executable, "-m", "pip", "--quiet"]
    options = ["--no-deps", "--no-build-isolation", "--no-index"]
    if origin == "git":
        script = (
            "git init -q && git add -A && git -c user.name=t -c user.email=t@localhost commit -qm t"
        )
        subprocess.run(script, shell=True, cwd=checkout, check=True)
        source = f"git+file://{checkout}"
    else:
        subprocess.run([*pip, "wheel", *options, "--wheel-dir", tmp_path, checkout], check=True)
        (source,) = tmp_path.glob("*.whl")
    subprocess.run([*pip, "install", *options, "--target", site, source], check=True)
    work.mkdir()

    def installed(*arguments):
        environment = os.environ | {"PYTHONPATH": str(site)}
        done = subprocess.run(
            [site / "bin/fedstudy", *arguments],
            cwd=work,
            env=environment,
            capture_output=True,
            text=True,
            check=False,
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    assert installed("init") == (ROOT / "studies/quick.yaml").read_text().replace(
        "name: quick\n", ""
    )
    assert "tuning_seeds" in json.loads(installed("schema"))["properties"]
    smaller = "experiments={main: {rounds: 1, strategies: [FedAvg], distributions: [IID]}}"
    # pip builds the same wheel from a git address, so drawing with one of the two is enough.
    last_rule = "collect" if origin == "git" else "all"
    output = installed("run", "quick", last_rule, "--config", "seeds=[0]", smaller)
    assert ("Results are in" in output) == (last_rule == "all")
    commits = json.loads((work / "results/quick/provenance.json").read_text())["commits"]
    assert len(commits) == (origin == "git")


@pytest.mark.parametrize(
    ("typed", "found"),
    [
        ("-n my.yaml", "my.yaml"),
        ("--cores 2 quick -n", "quick"),
        ("-nc 2 quick", "quick"),
        ("--config a=1 b=x.yaml my.yaml", "my.yaml"),
        ("-R federate my.yaml", "my.yaml"),
        ("--profile slurm paper download", "paper"),
        ("download my.yaml", "my.yaml"),
        ("-d quick", None),
        ("--until paper", None),
        ("--configfile my.yaml", None),
        ("--report quick", "quick"),
        ("--report mine.html", None),
    ],
)
def test_the_study_may_stand_anywhere_among_the_options(typed, found):
    study, others = split_off_study(typed.split(), get_argument_parser())
    assert (study, others) == (found, [word for word in typed.split() if word != found])


def test_a_read_only_checkout(tmp_path):
    require("unshare")
    checkout = copy_checkout(tmp_path / "checkout")
    script = f"""
        mount --bind {checkout} {checkout} && mount -o remount,bind,ro {checkout} && cd {checkout}
        ./reproduce quick -n; ./reproduce quick download -d {tmp_path}
    """
    done = subprocess.run(
        ["unshare", "--mount", "--map-root-user", "sh", "-c", script],
        env=os.environ | REAL_PYTHON,
        capture_output=True,
        text=True,
        check=True,
    )
    assert f"error: cannot write in {checkout}" in done.stderr
    assert "Traceback" not in done.stderr
    assert "runs done" not in done.stderr
    assert list(tmp_path.glob("results/cache/datasets/*/index.json"))


def test_an_early_ctrl_c_is_quiet(tmp_path):
    (tmp_path / "p.py").write_text("import time\nopen('began', 'w').close()\ntime.sleep(600)")
    path = write_study(tmp_path, study(strategies={"S": "p.py:S"}))
    running = start(tmp_path, path, **REAL_PYTHON)
    wait_for((tmp_path / "began").exists)
    os.killpg(running.pid, signal.SIGINT)
    assert "Traceback" not in finish(running, code=-signal.SIGINT)


def test_a_users_own_rule_over_each_final_model(tmp_path):
    """The rule is the one in the docs."""
    page = (ROOT / "docs/rules.md").read_text()
    (tmp_path / "norms.smk").write_text(re.search(r"```python\n(.*?)```", page, re.S)[1])
    rows = {"Tuned / é": {"kind": "fedavg", "tune": {"lr": [1e-9, 1e-3]}}}
    write_study(tmp_path, study(rules="norms.smk", strategies=rows))
    reproduce(tmp_path, "s.yaml", "norms")
    written = sorted(path.read_text() for path in tmp_path.glob("norms/*.txt"))
    expected = []
    for path in tmp_path.glob("results/cache/runs/*/2.npz"):
        norm = np.linalg.norm(flatten(Checkpoint.open(path).model))
        expected.append(f"Tuned / é, seed 0: {norm:.3f}\n")
    assert written == sorted(expected)
    assert len(written) == 2


def test_tuning_on_its_own_seeds_runs_only_the_chosen_point_on_the_others(tmp_path):
    rows = {"T": {"kind": "fedavg", "tune": {"lr": [1e-9, 1e-3]}}}
    write_study(tmp_path, study(tuning_seeds=[9], strategies=rows))
    reproduce(tmp_path, "s.yaml", *ONLY_RUNS)
    assert len(list(tmp_path.glob("results/cache/runs/*/2.json"))) == 3
    assert read_csv(tmp_path / "results/s/runs.csv")["tuned"].tolist() == ['{"lr": 0.001}']
    assert planned_runs(reproduce(tmp_path, "s.yaml", "-n")) == 0


def test_ctrl_c_stops_the_jobs_and_says_only_that(tmp_path):
    (tmp_path / "slow.py").write_text(SLOW)
    (tmp_path / "hold").touch()
    keys = {"strategies": {"S": "slow.py:Slow"}, "experiments": {"e": {"clients": 3, "rounds": 4}}}
    running = start(tmp_path, write_study(tmp_path, study(**keys)), **REAL_PYTHON)
    wait_for(lambda: "round 2/4" in logs(tmp_path))
    os.killpg(running.pid, signal.SIGINT)
    output = finish(running, code=1)
    assert output.splitlines()[-1].startswith("Interrupted. Finished work is kept")
    assert "Exception" not in output
    lock(next(tmp_path.glob("results/cache/runs/*/lock")), wait=True).close()  # the job has gone
    assert "There is nothing to delete" in fedstudy(tmp_path, "clean")
    assert re.search(r"to do +[012]/4 .* was stopped", fedstudy(tmp_path, "status", "results/s"))


def test_a_file_that_a_plugin_leaves_open_is_written(tmp_path):
    (tmp_path / "p.py").write_text(
        "from flwr.serverapp.strategy import FedAvg\n"
        "LOG = open('mine.log', 'a')\n"
        "class Logging(FedAvg):\n"
        "    def aggregate_train(self, number, replies):\n"
        "        LOG.write(str(number))\n"
        "        return super().aggregate_train(number, replies)\n"
    )
    path = write_study(tmp_path, study(strategies={"S": "p.py:Logging"}))
    reproduce(tmp_path, path, "--until", "federate")
    assert (tmp_path / "mine.log").read_text() == "12"
