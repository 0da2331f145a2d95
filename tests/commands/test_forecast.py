import re

import numpy as np
import pytest
from helpers import lasting, with_model

from fedstudy.core.files import write
from fedstudy.data.store import Dataset
from fedstudy.planning.jobs import Jobs
from fedstudy.planning.needs import Estimate
from fedstudy.running import estimating
from fedstudy.scheduling.forecast import Forecast
from fedstudy.scheduling.links import link_finished

MEASURED = Estimate(
    process_mb=500,
    data_mb=100,
    model_mb=10,
    activations_mb=0,
    most_at_once=1,
    example_seconds=1,
    test_seconds=12,
)


def forecast(plan, estimate):
    jobs = Jobs(plan)
    for job in jobs.estimates.values():
        write(plan.cache.estimate(job.key), estimate.model_dump_json().encode())
    return Forecast(jobs, link_finished(jobs)).text(cores=3, on_gpu=False)


def test_the_summary_counts_what_is_left_by_label(lab):
    keys = with_model("linear") | lasting(10)
    lab.run(**keys)
    plan = lab.plan(seeds=[0, 1], strategies={"A": "fedavg", "B": "fedmedian"}, **keys)
    text = forecast(plan, MEASURED)
    assert text.startswith("Runs to do: 3 of 4 (30 rounds)")
    assert re.search(r"strategy +A \(1\), B \(2\)", text)
    # A round trains on 168 of 210 examples at a second each, and tests for 12 seconds.
    assert "about 1 h 30 min of training on one CPU core, or 30 min on 3" in text
    assert "about 94.4 MB more" in text  # three runs, each with three copies of 10 MiB
    assert "cannot fit" not in text
    assert "3 cannot fit" in forecast(plan, MEASURED.model_copy(update={"model_mb": 1e9}))
    assert forecast(lab.plan(**keys), MEASURED) == "Runs to do: none. The cache has all 1."


@pytest.mark.parametrize(("rounds", "left"), [(5, 2), (2, 2)])
def test_a_shorter_run_counts_towards_a_longer_one_and_not_the_reverse(lab, rounds, left):
    lab.run(**with_model("linear"), **lasting(3))
    plan = lab.plan(**with_model("linear"), **lasting(rounds))
    assert forecast(plan, MEASURED).startswith(f"Runs to do: 1 of 1 ({left} rounds)")


@pytest.mark.parametrize("task", ["images", "regression", "next-token"])
def test_a_trial_without_data_finds_the_sizes_of_one_with_it(lab, task):
    rng = np.random.default_rng(0)
    row = {"kind": "npz", "path": "d.npz"}
    if task == "regression":
        np.savez(lab.folder / "d.npz", x=rng.random((60, 4)), y=rng.random(60))
    elif task == "next-token":
        np.savez(lab.folder / "d.npz", x=rng.integers(9, size=(60, 6)))
    plan = lab.plan(datasets={"D": row | ({} if task == "images" else {"task": task})})
    (spec,) = lab.prepare(plan).runs.values()
    with lab.plugins(plan) as plugins:
        dataset = Dataset.open(plan.cache.dataset(spec.partition.dataset))
        real = estimating.estimate(spec, dataset, plugins)
    (made_up,) = estimating.without_data(plan.layout, [(spec, plan.sources["D"])])
    assert (made_up.model_mb, made_up.activations_mb) == (real.model_mb, real.activations_mb)
    assert made_up.data_mb == pytest.approx(real.data_mb, rel=0.1)
