"""Against a real SLURM on loopback, with two nodes and accounting, whose GPUs are dummies."""

import json
import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest
from helpers import (
    REAL_PYTHON,
    ROOT,
    SLOW,
    fedstudy,
    finish,
    lasting,
    logs,
    numbers,
    reproduce,
    require,
    start,
    study,
    wait_for,
    write_study,
)

from fedstudy.analysis.results import read_csv

pytestmark = pytest.mark.xdist_group("slurm")
QUICKLY = [
    "--slurm-init-seconds-before-status-checks",
    1,
    "--seconds-between-status-checks",
    1,
    "--latency-wait",
    5,
]


@pytest.fixture(scope="module")
def cluster():
    require("slurmctld", "slurmd", "slurmdbd", "mariadbd", "munged", "ss")
    script, folder = (
        Path(__file__).with_name("local-slurm"),
        tempfile.mkdtemp(prefix="slurm-", dir="/tmp"),
    )
    subprocess.run([script, "up", folder], check=True, stdout=subprocess.DEVNULL)
    yield {"SLURM_CONF": f"{folder}/etc/slurm.conf", "PATH": f"{folder}/bin:{os.environ['PATH']}"}
    subprocess.run([script, "down", folder], check=True)
    shutil.rmtree(folder)


def slurm(cluster, *command, **options):
    return subprocess.check_output(command, env=os.environ | cluster, text=True, **options).strip()


def jobs_in(cluster, folder):
    listing = slurm(cluster, "scontrol", "show", "jobs", "--oneliner").splitlines()
    return [
        dict(field.partition("=")[::2] for field in job.split())
        for job in listing
        if f"WorkDir={folder} " in job
    ]


def results_of(folder):
    return list(
        read_csv(folder / "results/s/rounds.csv")[["accuracy", "loss"]].itertuples(index=False)
    )


def may_use_gpus(folder):
    """If so, runs ask for a GPU run's memory."""
    header = folder / "results/cache/jobs/s/specs/header.json"
    return json.loads(header.read_text())["may_use_gpus"]


def site_profile(folder, *changes):
    profile = (ROOT / "profiles/slurm/config.yaml").read_text()
    for old, new in changes:
        assert old in profile
        profile = profile.replace(old, new)
    (folder / "site").mkdir()
    (folder / "site/config.yaml").write_text(profile)
    return ["--profile", "site", *QUICKLY]


def test_a_run_survives_cancelling_preemption_and_a_time_limit(lab, cluster):
    folder = lab.folder
    (folder / "slow.py").write_text(SLOW)
    keys = {"strategies": {"S": "slow.py:Slow"}, "experiments": {"e": {"clients": 3, "rounds": 4}}}
    expected = numbers(lab.run("local", **keys))
    (folder / "hold").touch()
    profile = site_profile(folder, ("retries: 2", "retries: 3"))
    options = ["--until", "collect", "--config", "device=cpu"]
    running = start(folder, "s.yaml", *profile, *options, **cluster, **REAL_PYTHON)

    def attempt(number):
        """Its id, once it runs."""
        wait_for(lambda: len(jobs_in(cluster, folder)) > number or running.poll() is not None)
        wait_for(lambda: jobs_in(cluster, folder)[number]["JobState"] == "RUNNING")
        return jobs_in(cluster, folder)[number]["JobId"]

    wait_for(lambda: "round 2/4" in logs(folder) or running.poll() is not None)
    assert re.search(r"S / seed 0 +running +2/4", fedstudy(folder, "status", "s.yaml"))
    (folder / "s.yaml").write_text("the retry: must not read this")
    slurm(cluster, "scancel", attempt(0))
    attempt(1)
    urgent = ["--partition=urgent", "--nodes=2", "--exclusive", "--output=/dev/null"]
    slurm(cluster, "sbatch", *urgent, "--wrap", "true", cwd="/")
    third = attempt(2)
    wait_for(lambda: "resuming" in logs(folder))
    slurm(cluster, "scontrol", "update", f"JobId={third}", "EndTime=now+1")
    attempt(3)
    (folder / "hold").unlink()
    finish(running)
    assert "resuming after round" in logs(folder)
    assert results_of(folder) == expected
    attempts = jobs_in(cluster, folder)  # and no light rule
    states = [job["JobState"] for job in attempts]
    assert states == ["CANCELLED", "PREEMPTED", "TIMEOUT", "COMPLETED"]
    first, second = attempts[:2]
    assert (first["Partition"], first["TresPerJob"]) == ("gpu", "gres:gpu:1")
    assert "e.D.IID.S.seed-0" in first["Comment"]
    assert (first["TimeLimit"], second["TimeLimit"]) == ("00:11:00", "00:22:00")
    assert int(second["MinMemoryNode"][:-1]) == 2 * int(first["MinMemoryNode"][:-1]) < 8000


def test_a_job_that_is_killed_on_its_last_attempt_ends_the_command_with_the_reason(lab, cluster):
    lab.write("slow.py", SLOW)
    lab.write("hold", "")
    keys = {"strategies": {"S": "slow.py:Slow"}, **lasting(4)}
    options = ["--profile", "slurm", *QUICKLY, "--retries", 0, "--until", "federate"]
    path = write_study(lab.folder, study(**keys))
    running = start(lab.folder, path, *options, "--config", "device=cpu", **cluster, **REAL_PYTHON)
    wait_for(lambda: "round 2/4" in logs(lab.folder) or running.poll() is not None)
    (job,) = jobs_in(cluster, lab.folder)
    slurm(cluster, "scancel", job["JobId"])
    title, cause, log = finish(running, code=1).splitlines()[-3:]
    assert title == "Failed: run main / D / IID / S / seed 0"
    assert re.match(f"  cause: .*{job['JobId']}.*CANCELLED", cause)
    assert "round 2/4" in (lab.folder / log.removeprefix("  log: ")).read_text()


def test_a_job_that_can_never_start_fails_with_the_reason(tmp_path, cluster):
    """It also asks for a card whose name has a hyphen."""
    named = [("gpu: 1", "gpu: 0"), ("# slurm_extra", "slurm_extra"), ("a100-80gb", "dummy-1gb")]
    profile = site_profile(tmp_path, ("partition: gpu", "partition: short"), *named)
    path = write_study(tmp_path, study())
    output = reproduce(tmp_path, path, *profile, "--until", "collect", code=1, **cluster)
    (job,) = jobs_in(cluster, tmp_path)  # and no retry
    assert (job["JobState"], job["TresPerJob"]) == ("CANCELLED", "gres:gpu:dummy-1gb:1")
    assert may_use_gpus(tmp_path)
    cause = r"SLURM job \d+ can never start: Partition(TimeLimit|Config)\."
    assert re.search(f"Failed: run main / D / IID / FedAvg / seed 0\n  cause: {cause}$", output)
    assert "Reason:" not in output
    status = fedstudy(tmp_path, "status")
    assert re.search(f"seed 0 +failed .*{cause}", status)
    assert "so_far" not in status


def test_what_sbatch_refuses_is_named_for_a_run_and_for_a_users_rule(tmp_path, cluster):
    (tmp_path / "mine.smk").write_text(
        'rule mine:\n    output: "mine.txt"\n    resources: slurm_partition="nowhere"\n'
        '    shell: "touch {output}"\n'
    )
    profile = site_profile(tmp_path, ("partition: gpu", "partition: nowhere"))
    path = write_study(tmp_path, study(rules="mine.smk"))
    options = ["collect", "mine", *profile, "--retries", 0]
    output = reproduce(tmp_path, path, *options, code=1, **cluster)
    assert re.search("(?i)rule mine failed: .*invalid partition", output)
    assert re.search("(?i)cause: SLURM sbatch failed.*invalid partition", output.splitlines()[-1])


def test_a_failed_query_or_a_forgotten_job_hangs_nothing(tmp_path, cluster):
    """This squeue fails twice, and lists a job only until it has ended."""
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/squeue").write_text(
        f"#!/bin/sh\necho >> {tmp_path}/asked; [ $(wc -l < {tmp_path}/asked) -gt 2 ] || exit 1\n"
        f'{shutil.which("squeue")} "$@" | grep -v COMPLETED; exit 0\n'
    )
    (tmp_path / "bin/squeue").chmod(0o755)
    variables = cluster | {"PATH": f"{tmp_path}/bin:{cluster['PATH']}"}
    options = ["--profile", "slurm", *QUICKLY, "--until", "collect", "--config", "device=cpu"]
    output = reproduce(tmp_path, write_study(tmp_path, study()), *options, **variables)
    assert "will be asked again" in output
    assert len(results_of(tmp_path)) == 3


def test_the_gpu_profile_fails_without_a_working_gpu(tmp_path, cluster):
    options = ["--profile", "slurm", *QUICKLY, "--retries", 0, "--config", "data_dir=elsewhere"]
    options += ["--until", "federate"]
    output = reproduce(tmp_path, write_study(tmp_path, study()), *options, code=1, **cluster)
    assert "no working GPU" in output


def test_two_nodes_without_gpus_under_an_account(tmp_path, cluster):
    profile = site_profile(
        tmp_path,
        ("partition: gpu", "partition: cpu"),
        ("gpu: 1", "mem_mb: 40000\n    gpu: 0"),  # so that a node holds one job
        ("# slurm_account: my-account", "slurm_account: test"),
    )
    path = write_study(tmp_path, study(seeds=[0, 1]))
    reproduce(tmp_path, path, *profile, "--until", "collect", **cluster)
    jobs = jobs_in(cluster, tmp_path)
    assert {job["NodeList"] for job in jobs} == {"node1", "node2"}
    assert {(job["Partition"], job.get("TresPerJob")) for job in jobs} == {("cpu", None)}
    assert not may_use_gpus(tmp_path)
    billed = ["sacct", "--allocations", "--noheader", "--format=Account", "--jobs"]
    assert slurm(cluster, *billed, jobs[0]["JobId"]) == "test"
    assert len(results_of(tmp_path)) == 6


def test_a_whole_study_inside_one_allocation(tmp_path, cluster):
    path = write_study(tmp_path, study(seeds=[0, 1]))
    command = f"{ROOT}/reproduce {path} --profile gpu -p --until collect --config device=cpu"
    request = [
        "sbatch",
        "--wait",
        "--partition=gpu",
        "--gpus=1",
        "--cpus-per-task=2",
        "--mem=8000",
        "--wrap",
        command,
    ]
    slurm(cluster | REAL_PYTHON, *request, cwd=tmp_path, timeout=300)
    assert len(jobs_in(cluster, tmp_path)) == 1
    output = next(tmp_path.glob("slurm-*.out")).read_text()
    assert "Provided cores: 2" in output
    assert re.search("Provided resources: mem_mb.*7200", output)
    assert len(results_of(tmp_path)) == 6
