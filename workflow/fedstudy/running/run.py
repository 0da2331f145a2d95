"""Carry a run from its furthest checkpoint to its last round."""

import gc
import json
import shutil
from collections.abc import Callable
from pathlib import Path
from time import perf_counter
from typing import Any

import torch

from fedstudy.core.files import PARTIAL, is_locked, lock, write
from fedstudy.core.plugins import Plugins
from fedstudy.core.reads import Reads, require_unchanged
from fedstudy.data.store import Dataset, Partition
from fedstudy.federation.simulation import Simulation
from fedstudy.planning.jobs import RunJob
from fedstudy.planning.records import FORMAT, Record, finished_record, latest_score, present_reads
from fedstudy.running import checkpoints
from fedstudy.running.devices import claim_device, hardware_name
from fedstudy.running.status import StatusFile
from fedstudy.running.trained_code import TrainedCode
from fedstudy.training.engines.choice import GPU_MODULE, repeatable_arithmetic

CHECKPOINT_SHARE = 0.05  # of a run's time, at most
REDO = "redo-"
# In a record: the last round's row as a longer run has it, if `eval_every` gives that no test.
UNTESTED = "untested_last_round"


def federate(
    job: RunJob,
    open_data: Callable[[], tuple[Dataset, Partition]],
    device: str,
    card_mb: int,
    plugins: Plugins,
    status: StatusFile,
) -> None:
    """Put the finished run's record and checkpoint into the cache."""
    cache, spec = job.layout.cache, job.spec
    result = cache.checkpoint(spec.name)
    client_files = cache.client_files(spec.name)
    # A forced run trains in a folder of its own, so the old result stays until it has ended.
    working = (
        result.parent / f"{REDO}{job.redo}-{spec.rounds}" / result.name if job.redo else result
    )

    def is_current(record: Record) -> bool:
        return present_reads(record, plugins.fingerprints) == record["reads"]

    # Another study may be training this run, or a job that outlived a killed Snakemake.
    if is_locked(cache.run_lock(spec.name)):
        status.report("waiting for another job that trains this run")
    with lock(cache.run_lock(spec.name), wait=True):
        status.update(message="")
        for leftover in result.parent.glob(f".*{PARTIAL}"):
            leftover.unlink()
        found = checkpoints.furthest(working.parent, spec.rounds, is_current, client_files)
        if found and found.rounds_done == spec.rounds and found.is_final:
            record = found.record
            print(f"round {spec.rounds}/{spec.rounds} was already finished", flush=True)
            status.update(first_round=spec.rounds, round=spec.rounds, score=latest_score(record))
        else:
            began = perf_counter()
            with (
                claim_device(device, card_mb, cache.root / "gpus", status.notify) as claimed,
                repeatable_arithmetic(claimed, spec.engine),
            ):
                simulation = Simulation(spec, *open_data(), claimed, plugins)
                record = Attempt(job, simulation, found, began).finish(working, status)
        working.replace(result)
        # A new time on the file would make other studies collect their results again.
        if finished_record(cache, spec.name) != record:
            write(cache.record(spec.name), json.dumps(record).encode())
        for abandoned in result.parent.glob(f"{REDO}*-{spec.rounds}"):
            shutil.rmtree(abandoned)
        checkpoints.remove_unused_client_files(client_files)


class Attempt:
    """One job's part of a run, which ends at the last round or when the job is stopped."""

    def __init__(
        self,
        job: RunJob,
        simulation: Simulation,
        found: checkpoints.Checkpoint | None,
        began: float,
    ) -> None:
        self.job = job
        self.simulation = simulation
        self.began = began
        self.client_files = job.layout.cache.client_files(job.spec.name)
        self.record: Record = {"rounds": [], "attempts": [], "reads": {}}
        if found:
            self.record = {key: value for key, value in found.record.items() if key != "final"}
            if untested := self.record.pop(UNTESTED, None):
                self.record["rounds"] = [*self.record["rounds"][:-1], untested]
            simulation.state = found.restore()
            print(f"resuming after round {found.rounds_done}/{job.spec.rounds}", flush=True)
        simulation.grid.states.folder = self.client_files
        self.record |= {"format": FORMAT, "key": job.spec.key, "spec": job.spec.model_dump()}
        self.facts: dict[str, Any] = {
            "first_round": len(self.record["rounds"]),
            "hardware": hardware_name(simulation.device),
            "torch": torch.__version__,
            "commit": job.commit,
        }
        self.record["attempts"].append(self.facts)

    def finish(self, path: Path, status: StatusFile) -> Record:
        rows, last = self.record["rounds"], self.job.spec.rounds
        reached = max(0, len(rows) - 1)
        status.update(first_round=reached, round=reached, score=latest_score(self.record))
        gc.collect()  # frees what compiling left behind
        gc.freeze()  # so that later collections skip the libraries' many objects
        next_save = 0.0
        began = perf_counter()
        for number in range(len(rows), last + 1):
            rows.append(self.simulation.play_round(number, rows[-1] if rows else None))
            if number < last and (before_saving := perf_counter()) >= next_save:
                self._save(path)
                next_save = before_saving + (perf_counter() - before_saving) / CHECKPOINT_SHARE
            print(log_line(rows[-1], last), flush=True)
            seconds = perf_counter() - began
            status.update(round=number, seconds=seconds, score=latest_score(self.record))
            gc.collect()  # only this frees the round's messages, which refer to themselves
        if (tested := self.simulation.with_test(rows[-1])) is not rows[-1]:
            self.record[UNTESTED], rows[-1] = rows[-1], tested
            print(log_line(tested, last), flush=True)
            status.update(score=latest_score(self.record))
        simulation = self.simulation
        needs_client = bool(simulation.trainer.personal) or self.job.spec.reference == "local"
        self.record["final"] = simulation.final_measures() | {"needs_client": needs_client}
        if simulation.plugins.modules:
            code = TrainedCode.of(simulation.plugins).model_dump_json()
            write(self.job.layout.cache.trained_code(self.job.spec.name), code.encode())
        self._save(path)
        return self.record

    def _save(self, path: Path) -> None:
        simulation = self.simulation
        self.facts |= {
            "engine": simulation.trainer.engine.name,
            "seconds": perf_counter() - self.began,
        }
        self.record["reads"] |= self._reads_beyond_the_key()
        files = simulation.grid.states.files_for_checkpoint()
        checkpoints.save(path, self.record, simulation.global_model, simulation.state, files)
        checkpoints.remove_unused_client_files(self.client_files)

    def _reads_beyond_the_key(self) -> Reads:
        plugins = self.simulation.plugins
        reads = plugins.reads()
        if self.simulation.device.type != "cpu":
            name = f"fedstudy:{GPU_MODULE}"
            reads[name] = plugins.fingerprints.now(name)
        require_unchanged(self.job.reads | self.record["reads"], reads)
        return {name: found for name, found in reads.items() if name not in self.job.reads}


def log_line(row: dict[str, Any], last: int) -> str:
    times = "".join(f"  {name} {row[name]:.4f} s" for name in row if name.endswith("_time"))
    if "loss" not in row:
        return f"round {row['round']}/{last}{times}"
    outcome = "diverged" if row["diverged"] else f"loss {row['loss']:.4f}"
    accuracy = f"  accuracy {row['accuracy']:.2%}" if "accuracy" in row else ""
    score = f"  score {row['score']:.4g}" if "score" in row else ""
    return f"round {row['round']}/{last}{accuracy}{score}  {outcome}{times}"
