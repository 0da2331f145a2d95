"""Carry a run from its furthest checkpoint to its last round."""

import gc
import json
from collections.abc import Callable
from pathlib import Path
from time import perf_counter
from typing import Any

import torch

from fedstudy.core.files import PARTIAL, lock, write
from fedstudy.core.specs import RunSpec
from fedstudy.data.store import Dataset, Partition
from fedstudy.federation.simulation import Simulation
from fedstudy.running import checkpoints
from fedstudy.running.devices import claim_device, hardware_name

CHECKPOINT_SHARE = 0.05  # of a run's time, at most


def federate(
    spec: RunSpec,
    inputs: Callable[[], tuple[Dataset, Partition]],
    output: Path,
    device: str,
    locks: Path,
    commit: str | None,
) -> None:
    """Write the finished run's record to `output`, and keep its checkpoints beside it."""
    # A job can outlive a killed Snakemake, so its successor waits for it and takes over its work.
    with lock(output.parent / "lock", wait=True):
        for leftover in output.parent.glob(f".*{PARTIAL}"):
            leftover.unlink()
        found = checkpoints.furthest(output.parent, spec.rounds)
        if found and found.rounds_done == spec.rounds and "final" in found.record:
            record = found.record
            print(f"round {spec.rounds}/{spec.rounds} was already finished", flush=True)
        else:
            began = perf_counter()
            with claim_device(device, locks) as claimed:
                simulation = Simulation(spec, *inputs(), claimed)
                record = _begin(simulation, found, commit)
                _finish(simulation, record, output.with_suffix(".npz"), began)
        write(output, json.dumps(record).encode())


def _begin(
    simulation: Simulation, found: checkpoints.Checkpoint | None, commit: str | None
) -> dict[str, Any]:
    spec = simulation.spec
    record: dict[str, Any] = {"rounds": [], "sittings": []}
    if found:
        record, simulation.state = found.record, found.restore()
        record.pop("final", None)
        print(f"resuming after round {found.rounds_done}/{spec.rounds}", flush=True)
    sitting = {
        "first_round": len(record["rounds"]),
        "hardware": hardware_name(simulation.device),
        "torch": torch.__version__,
        "commit": commit,
    }
    record["sittings"].append(sitting)
    return record | {"format": checkpoints.FORMAT, "key": spec.key, "spec": spec.model_dump()}


def _finish(simulation: Simulation, record: dict[str, Any], path: Path, began: float) -> None:
    rows, last = record["rounds"], simulation.spec.rounds
    gc.collect()  # what compiling left behind
    gc.freeze()  # spares each collection the libraries' many objects

    def save() -> None:
        record["sittings"][-1]["seconds"] = perf_counter() - began
        checkpoints.save(path, record, simulation.model, simulation.state)

    next_save = 0.0
    for number in range(len(rows), last + 1):
        if rows and rows[-1]["diverged"]:  # nothing can come back from NaN, so the result stands
            kept = {name: rows[-1][name] for name in ("accuracy", "loss", "diverged")}
            rows.append({"round": number, **kept})
        else:
            rows.append(simulation.play_round(number))
        if number < last and (now := perf_counter()) >= next_save:
            save()
            next_save = now + (perf_counter() - now) / CHECKPOINT_SHARE
        print(_log_line(rows[-1], last), flush=True)
    record["final"] = simulation.final_measures()
    save()


def _log_line(row: dict[str, Any], last: int) -> str:
    times = "".join(f"  {name} {row[name]:.4f} s" for name in row if name.endswith("_time"))
    outcome = "diverged" if row["diverged"] else f"loss {row['loss']:.4f}"
    return f"round {row['round']}/{last}  accuracy {row['accuracy']:.2%}  {outcome}{times}"
