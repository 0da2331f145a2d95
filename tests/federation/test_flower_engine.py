"""Our round loop and grid against Flower's own, with the same strategies and clients."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
from helpers import ROOT, SGD, lasting, only, require

from fedstudy.federation.messages import flatten, from_record, to_record
from fedstudy.running.checkpoints import Checkpoint

HERE = Path(__file__).parent
CLIENT_SIDE_DP = """
from flwr.serverapp.strategy import DifferentialPrivacyClientSideFixedClipping, FedAvg

def clipping(num_sampled_clients):
    return DifferentialPrivacyClientSideFixedClipping(FedAvg(), 0.0, 0.02, num_sampled_clients)
"""
ROWS = {
    "FedAvg": "fedavg",
    "FedAvgM": "fedavgm",
    "FedAdam": {"kind": "fedadam", "eta": 0.003},
    "FedAdagrad": {"kind": "fedadagrad", "eta": 0.003},
    "FedMedian": "fedmedian",
    "FedProx": {"kind": "fedprox", "proximal_mu": 2},
    "SCAFFOLD": "scaffold",  # whose clients keep state in their Context
    "Clipped": "dp.py:clipping",  # whose clients run Flower's mod
}


def test_flowers_simulation_engine_reaches_the_same_weights(lab):
    require("unshare", "ip")
    lab.write("dp.py", CLIENT_SIDE_DP)
    keys = {"training": SGD, "distributions": {"P": "dirichlet"}, "engine": "plain", **lasting(3)}
    with lab.simulation(**keys) as simulation:
        start = flatten(simulation.global_model)
    plan = lab.plan(**keys, strategies=ROWS)
    lab.records(plan)
    lab.write("plan.json", plan.model_dump_json())
    command = [sys.executable, HERE / "flower_engine.py", lab.folder / "plan.json"]
    done = subprocess.run(
        [ROOT / "benchmarks" / "isolated", *command],
        env=os.environ | {"PYTHONPATH": f"{ROOT / 'workflow'}:{HERE}"},
        capture_output=True,
        text=True,
        timeout=500,
        check=False,
    )
    assert done.returncode == 0, done.stderr[-4000:]
    theirs = np.load(lab.folder / "flower.npy")
    ours = np.array([flatten(Checkpoint.open(plan.cache.checkpoint(r)).model) for r in plan.runs])
    moved = np.linalg.norm(theirs - start, axis=1)
    # Flower sums the replies in another order.
    assert (np.linalg.norm(ours - theirs, axis=1) < 2e-3 * moved).all()
    assert (np.linalg.norm(ours[1:] - theirs[0], axis=1) > 2e-2 * moved[0]).all()


def test_flowers_own_loop_runs_on_our_grid(lab):
    keys = {"training": SGD, **only("fedavgm")}
    with lab.simulation(**keys) as simulation:
        server = simulation.server
        result = server.strategy.start(simulation.grid, to_record(server.parameters), 2)
    np.testing.assert_allclose(
        flatten(from_record(result.arrays)), flatten(lab.model(**keys)), atol=1e-5
    )
    assert result.evaluate_metrics_clientapp[2]["eval_loss"] < 1.1
