"""What a trial says of a run's memory and time, and what follows from that."""

import pytest
from helpers import lasting, reproduce, study, with_model, write_study

from fedstudy.core.errors import UserError
from fedstudy.planning.jobs import Jobs
from fedstudy.planning.needs import Estimate, memory_here_mb, needs_of
from fedstudy.running import jobs

WIDE = """
from torch import nn
def wide(): return nn.Sequential(nn.Flatten(), nn.Linear(784, 8192), nn.ReLU(), nn.Linear(8192, 3))
"""


def estimated(lab, **keys):
    plan = lab.prepare(lab.plan(**keys))
    planned = Jobs(plan)
    (job,) = planned.estimates.values()
    with lab.plugins(plan) as plugins:
        jobs.estimate(job, plugins, plan.cache.dataset(job.spec.partition.dataset))
    ((output, path),) = job.links().items()
    jobs.link(output, path)
    return plan, Estimate.model_validate_json(path.read_bytes())


def test_a_trial_measures_the_real_model_and_serves_every_strategy_and_seed(lab):
    lab.write("m.py", WIDE)
    rows = {"A": "fedavg", "B": "fedprox"}
    _, estimate = estimated(lab, **with_model("m.py:wide"), strategies=rows, seeds=[0, 1])
    assert estimate.model_mb == 4 * (785 * 8192 + 8193 * 3) / 2**20
    assert estimate.activations_mb == 4 * (784 + 8192) / 2**20
    assert estimate.data_mb == 270 * 784 / 2**20
    assert estimate.example_seconds > 0


def test_the_needs_of_a_large_run_by_hand(lab):
    (spec,) = lab.plan(**lasting(100, clients=100)).runs.values()
    estimate = Estimate(
        process_mb=1000,
        data_mb=200,
        model_mb=40,
        activations_mb=4,
        most_at_once=2048,
        example_seconds=0.001,
        test_seconds=10,
    )
    needs = needs_of(spec, 50_000, 1, estimate, on_gpu=False)
    assert needs.round_seconds == 40 + 10  # a fifth of the examples is held out
    assert (needs.least_mb, needs.minutes) == (1200 + 100 * 40, 10 + 167)
    assert needs.least_mb < needs.memory_mb < 8000


def test_a_run_that_cannot_fit_is_refused_with_the_figure(lab, monkeypatch):
    plan, _ = estimated(lab)
    monkeypatch.setenv("SLURM_MEM_PER_NODE", "100")
    with pytest.raises(UserError, match=r"at least [\d,]+ MB of memory, and has 100 MB"):
        lab.records(plan)


def test_an_allocation_by_cpu_limits_the_memory(monkeypatch):
    monkeypatch.setenv("SLURM_MEM_PER_CPU", "50")
    monkeypatch.setenv("SLURM_CPUS_ON_NODE", "4")
    assert memory_here_mb() == 200


def test_no_more_jobs_start_than_memory_holds(tmp_path):
    """Each job makes a folder that only one can hold at a time."""
    (tmp_path / "p.py").write_text(
        "import os, time\nfrom flwr.serverapp.strategy import FedAvg\n"
        "class Alone(FedAvg):\n"
        "    def aggregate_train(self, *arguments):\n"
        "        os.mkdir('busy'); time.sleep(2); os.rmdir('busy')\n"
        "        return super().aggregate_train(*arguments)\n"
    )
    path = write_study(tmp_path, study(seeds=[0, 1], strategies={"S": "p.py:Alone"}, **lasting(1)))
    reproduce(tmp_path, path, "--until", "federate", "--cores", 2, SLURM_MEM_PER_NODE="1500")
    assert len(list(tmp_path.glob("results/cache/runs/*/1.json"))) == 2
