import json
import os
import signal
import subprocess
import sys

import pytest
from helpers import (
    ROOT,
    SLOW,
    copy_checkout,
    finish,
    logs,
    numbers,
    planned_runs,
    reproduce,
    start,
    study,
    wait_for,
    write_study,
)

from fedstudy.analysis.results import read_csv

ONLY_RUNS = ("--until", "collect")


def test_the_paper_plans_192_runs(tmp_path):
    assert planned_runs(reproduce(tmp_path, "-n")) == 192


def test_plain_snakemake_never_leaks_the_paper_into_a_study(tmp_path):
    command = [
        sys.executable,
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
    reproduce(tmp_path, "quick", "download")
    assert len(list(tmp_path.glob("results/cache/datasets/*/index.json"))) == 1
    assert not (tmp_path / "results/cache/runs").exists()


def test_the_number_of_cores_changes_no_result(tmp_path):
    path, found = (
        write_study(
            tmp_path, study(strategies={"A": {"kind": "fedavg"}, "B": {"kind": "dp-fixed"}})
        ),
        [],
    )
    for cores in (1, 2):
        reproduce(tmp_path, path, *ONLY_RUNS, "--cores", cores, "--config", f"results_dir={cores}")
        found.append(read_csv(tmp_path / f"{cores}/s/rounds.csv")[["accuracy", "loss"]])
    assert found[0].equals(found[1])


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
    first = start(folder, "s.yaml", *ONLY_RUNS)
    try:
        wait_for(lambda: "round 2/4" in logs(folder))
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
    for entry, record in zip(plan.grid.entries, expected, strict=True):
        assert numbers(
            json.loads((folder / f"results/cache/runs/{entry.run}.json").read_text())
        ) == numbers(record)


def test_one_failed_run_stops_no_other_and_is_named_last(tmp_path):
    (tmp_path / "slow.py").write_text(SLOW)
    path = write_study(
        tmp_path, study(strategies={"Bad": {"kind": "slow.py:Broken"}, "Good": {"kind": "fedavg"}})
    )
    job, cause, log = reproduce(tmp_path, path, "--cores", 1, code=1).splitlines()[-3:]
    assert job == "Failed: run main / D / IID / Bad / seed 0"
    assert cause == "  cause: ValueError: out of biscuits"
    assert "Traceback" in (tmp_path / log.removeprefix("  log: ")).read_text()
    assert len(list(tmp_path.glob("results/cache/runs/*/2.json"))) == 1


def test_the_worked_example_without_latex(tmp_path):
    tools = tmp_path / "bin"
    tools.mkdir()
    for name in ("bash", "env", "dirname", "which"):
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

    def fedstudy(*arguments):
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

    assert fedstudy("init") == (ROOT / "studies/quick.yaml").read_text()
    smaller = "experiments={main: {rounds: 1, strategies: [FedAvg], distributions: [IID]}}"
    assert "Results are in" in fedstudy("run", "quick", "--config", "seeds=[0]", smaller)
    commits = json.loads((work / "results/quick/provenance.json").read_text())["commits"]
    assert len(commits) == (origin == "git")
