"""Devices, with torch's view of the cards replaced. Locks need other processes to hold them."""

import subprocess
import sys
from contextlib import ExitStack
from types import SimpleNamespace

import pytest
import torch
from helpers import ROOT

from fedstudy.core.errors import UserError
from fedstudy.running import devices

HOLDER = """
import fcntl, sys
files = [open(path, "ab") for path in sys.argv[1:]]
for file in files:
    fcntl.lockf(file, fcntl.LOCK_EX)
print(flush=True)
sys.stdin.read()
"""


@pytest.fixture(params=["old card", "old driver"])
def broken_gpu(request, monkeypatch, tmp_path):
    def fail(_):
        raise RuntimeError("CUDA error: no kernel image is available\nFor debugging ...")

    card = SimpleNamespace(uuid="a", total_memory=2**34)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: request.param == "old card")
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda _: card)
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda _: "V100")
    monkeypatch.setattr(torch.cuda, "set_device", fail)
    monkeypatch.setattr(torch.version, "cuda", "13.0")
    monkeypatch.setattr(devices, "GPU_DRIVER", tmp_path)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    return "V100 gave: CUDA error: no kernel" if request.param == "old card" else "CUDA 13.0"


def test_auto_says_why_it_cannot_use_a_gpu_and_takes_the_cpu(tmp_path, broken_gpu):
    notices = []
    with devices.claim_device("auto", 1000, tmp_path, notices.append) as device:
        assert device.type == "cpu"
    (notice,) = notices
    assert broken_gpu in notice
    assert "Install a build of torch" in notice


def test_cuda_without_a_working_gpu_is_an_error(tmp_path, broken_gpu):
    with (
        pytest.raises(UserError, match=f"no working GPU.*{broken_gpu}"),
        devices.claim_device("cuda", 1000, tmp_path, print),
    ):
        pass


def test_a_gpu_is_set_to_repeatable_float32_without_importing_the_compiler():
    script = """
import sys, torch
from fedstudy.training.engines.choice import repeatable_arithmetic
torch.backends.cuda.matmul.allow_tf32 = True
with repeatable_arithmetic(torch.device("cuda"), "auto"):
    print(torch.are_deterministic_algorithms_enabled(), torch.backends.cudnn.allow_tf32)
    print(torch.backends.cuda.matmul.allow_tf32, "torch._dynamo" in sys.modules)
"""
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=ROOT / "workflow")
    assert printed.split() == [b"True", b"False", b"False", b"False"]


def test_a_job_takes_the_emptiest_card_or_waits_for_room(tmp_path, monkeypatch):
    sizes = {"a": 4096, "b": 2048}
    (tmp_path / "a").mkdir()
    command = [sys.executable, "-c", HOLDER, *(tmp_path / "a" / str(n) for n in range(5))]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as other_job:
        other_job.stdout.readline()  # it now holds 2,560 MB of card a
        monkeypatch.setattr(devices.time, "sleep", lambda _: other_job.communicate())
        with ExitStack() as held:
            assert devices.claim_card(sizes, 1000, tmp_path, held) == 1
        assert other_job.poll() is None
        with ExitStack() as held:
            assert devices.claim_card(sizes, 9000, tmp_path, held) == 0
        assert other_job.poll() is not None


def test_the_gpu_script_passes_on_whatever_device_there_is():
    device = "cuda" if torch.cuda.is_available() else "cpu"
    command = [
        sys.executable,
        ROOT / "benchmarks" / "gpu.py",
        "--device",
        device,
        "--scale",
        "0.005",
    ]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    assert done.stdout.count("ok ") == 6


def test_training_needs_only_torch_and_numpy_and_planning_no_torch():
    for module, unwanted in [
        (
            "training.trainer, fedstudy.training.engines.gpu.engine",
            {"flwr", "snakemake", "pydantic", "numba"},
        ),
        ("scheduling.invocation", {"torch", "flwr", "pandas"}),
    ]:
        script = f"import sys, fedstudy.{module}; print(*sys.modules)"
        loaded = subprocess.check_output(
            [sys.executable, "-c", script], cwd=ROOT / "workflow", text=True
        ).split()
        assert not unwanted & set(loaded)
