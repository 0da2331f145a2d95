"""Against a real slurmctld and slurmd on loopback, whose two GPUs are dummies."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from helpers import (
    ROOT,
    SLOW,
    finish,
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
    require("slurmctld", "slurmd", "munged", "ss")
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


def test_a_cancelled_job_is_retried_resumes_and_equals_the_local_run(lab, cluster):
    folder = lab.folder
    (folder / "slow.py").write_text(SLOW)
    strategies = {"S": {"kind": "slow.py:Slow"}}
    expected = numbers(
        lab.run("local", strategies=strategies, experiments={"e": {"clients": 3, "rounds": 4}})
    )
    (folder / "hold").touch()
    running = start(
        folder, "s.yaml", "--profile", "slurm", *QUICKLY, "--config", "device=cpu", **cluster
    )
    wait_for(lambda: "round 2/4" in logs(folder) or running.poll() is not None)
    (folder / "s.yaml").write_text("the retry: must not read this")
    slurm(cluster, "scancel", jobs_in(cluster, folder)[0]["JobId"])
    wait_for(lambda: jobs_in(cluster, folder)[0]["JobState"] == "CANCELLED")
    (folder / "hold").unlink()
    assert "Results are in" in finish(running)
    assert "resuming after round" in logs(folder)
    assert results_of(folder) == expected
    first, second = jobs_in(cluster, folder)  # and no light rule
    assert (first["Partition"], first["TresPerJob"]) == ("gpu", "gres:gpu:1")
    assert "e.D.IID.S.seed-0" in first["Comment"]
    assert second["TimeLimit"] > first["TimeLimit"]
    assert int(second["MinMemoryNode"][:-1]) > int(first["MinMemoryNode"][:-1])


def test_the_gpu_profile_fails_without_a_working_gpu(tmp_path, cluster):
    arguments = ["--profile", "slurm", *QUICKLY, "--retries", 0, "--config", "data_dir=elsewhere"]
    assert "no working GPU" in reproduce(
        tmp_path, write_study(tmp_path, study()), *arguments, code=1, **cluster
    )


def test_a_cluster_without_gpus(tmp_path, cluster):
    site = (
        (ROOT / "profiles/slurm/config.yaml")
        .read_text()
        .replace("partition: gpu", "partition: cpu")
    )
    (tmp_path / "site").mkdir()
    (tmp_path / "site/config.yaml").write_text(site.replace("gpu: 1", "gpu: 0"))
    reproduce(
        tmp_path,
        write_study(tmp_path, study()),
        "--profile",
        "site",
        *QUICKLY,
        "--until",
        "collect",
        **cluster,
    )
    (job,) = jobs_in(cluster, tmp_path)
    assert (job["Partition"], job.get("TresPerJob")) == ("cpu", None)
    assert len(results_of(tmp_path)) == 3


def test_a_whole_study_inside_one_allocation(tmp_path, cluster):
    path = write_study(tmp_path, study(seeds=[0, 1]))
    command = f"{ROOT}/reproduce {path} --profile gpu --until collect --config device=cpu"
    request = [
        "sbatch",
        "--wait",
        "--partition=gpu",
        "--gpus=1",
        "--cpus-per-task=2",
        "--wrap",
        command,
    ]
    slurm(cluster | {"FEDSTUDY_PYTHON": sys.executable}, *request, cwd=tmp_path, timeout=300)
    assert len(jobs_in(cluster, tmp_path)) == 1
    assert "Provided cores: 2" in next(tmp_path.glob("slurm-*.out")).read_text()
    assert len(results_of(tmp_path)) == 6
