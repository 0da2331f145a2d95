import subprocess
import sys

import pytest
import torch
from helpers import ROOT

from fedstudy.core.errors import UserError
from fedstudy.running.devices import claim_card, claim_device


def test_cuda_without_a_gpu_is_an_error(tmp_path, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    with pytest.raises(UserError, match="no working GPU"), claim_device("cuda", tmp_path):
        pass


def test_a_gpu_is_set_to_repeatable_float32(tmp_path):
    script = f"""
import pathlib, torch
from fedstudy.running.devices import claim_device
from fedstudy.training.engines.choice import repeatable_arithmetic
torch.cuda.is_available, torch.cuda.device_count = lambda: True, lambda: 2
torch.backends.cuda.matmul.allow_tf32 = True
torch.cuda.set_device = lambda card: None
locks = pathlib.Path("{tmp_path}")
with claim_device("auto", locks) as device, repeatable_arithmetic(device, "auto"):
    print(device, torch.are_deterministic_algorithms_enabled(), torch.backends.cudnn.allow_tf32)
    print(torch.backends.cuda.matmul.allow_tf32)
"""
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=ROOT / "workflow")
    assert printed.split() == [b"cuda:0", b"True", b"False", b"False"]


def test_jobs_spread_over_cards_and_take_freed_places(tmp_path):
    claims = [claim_card(3, tmp_path) for _ in range(5)]
    assert [card for card, _ in claims] == [0, 1, 2, 0, 1]
    claims[1][1].close()
    assert claim_card(3, tmp_path)[0] == 1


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
