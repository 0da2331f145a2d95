import gc
import os

os.environ |= {"FLWR_TELEMETRY_ENABLED": "0", "OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}

import pytest
import torch
from helpers import ROOT, Lab
from hypothesis import settings

from fedstudy.planning import isolation

gc.set_threshold(100_000)  # the default's searches for garbage take a twentieth of the time
os.environ.setdefault("FEDSTUDY_KERNELS", str(ROOT / ".pytest_cache" / "kernels"))
if not torch.cuda.is_available():
    os.environ["TRITON_INTERPRET"] = "1"  # Triton reads this as it is imported
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("seeded")
# Few studies need these, but a test process starts hundreds of children that would import them.
isolation.PRELOADED += ["torch._dynamo", "fedstudy.training.engines.fused.blocks"]


@pytest.fixture
def lab(tmp_path):
    return Lab(tmp_path)


def pytest_unconfigure():
    """Runs freeze the collector's objects. Triton would report its own among them as leaks."""
    gc.unfreeze()
