"""What each of Snakemake's rules runs, from a snapshot of this package.

A job imports only what it needs, since torch and seaborn take a second each.
"""

import argparse
import gc
import io
import json
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from fedstudy.core.errors import UserError, explain
from fedstudy.core.files import link, lock, write
from fedstudy.core.plugins import Plugins
from fedstudy.core.preloading import preload
from fedstudy.core.reads import require_unchanged
from fedstudy.core.source import package_version
from fedstudy.data.store import Dataset, Partition
from fedstudy.planning.jobs import DatasetJob, EstimateJob, Job, PartitionJob, RunJob
from fedstudy.planning.layout import Layout
from fedstudy.planning.needs import memory_here_mb
from fedstudy.planning.plan import Plan
from fedstudy.planning.tuning import needed_entries
from fedstudy.running.folder import COLLECT, StudyFolder
from fedstudy.running.status import StatusFile
from fedstudy.running.warm_start import serve

SO_FAR = "so_far"  # no rule, but what follows the workflow when runs have failed
CACHED_JOBS = {cls.rule: cls for cls in (DatasetJob, PartitionJob, EstimateJob, RunJob)}


def prepare_dataset(job: DatasetJob, plugins: Plugins, status: StatusFile) -> None:
    from fedstudy.data.sources import decode
    from fedstudy.planning.datasets import load_plugin_dataset, source_of

    if job.reader:
        dataset = load_plugin_dataset(job.reader, job.source.options, plugins)
        if source_of(dataset, job.source.options).key != job.source.key:
            raise UserError(
                "the dataset changed after the study was planned. Run the command again."
            )
    else:
        dataset = decode(job.source, status.report)
    dataset.save(job.layout.cache.dataset(job.source.key))


def partition(job: PartitionJob, plugins: Plugins, dataset: Path) -> None:
    from fedstudy.data.partitions import make_partition

    _require_versions({"numpy": job.spec.numpy})
    distribution = plugins.load(job.spec.distribution)
    made = make_partition(job.spec, Dataset.open(dataset.resolve()), distribution)
    require_unchanged(job.reads, plugins.reads())
    made.save(job.layout.cache.partition(job.spec.key))


def estimate(job: EstimateJob, plugins: Plugins, dataset: Path) -> None:
    from fedstudy.running import estimating

    measured = estimating.estimate(job.spec, Dataset.open(dataset.resolve()), plugins)
    write(job.layout.cache.estimate(job.key), measured.model_dump_json().encode())


def federate(
    job: RunJob, plugins: Plugins, status: StatusFile, data: list[Path], gpus: int = 0
) -> None:
    """`data` starts with the dataset and the partition, which a finished run does without."""
    from fedstudy.running import run

    def open_data() -> tuple[Dataset, Partition]:
        return Dataset.open(data[0].resolve()), Partition.open(data[1])

    _require_versions(job.spec.versions)
    # A job that asked for a GPU must fail without one, and not crawl on the CPU.
    device = "cuda" if gpus and job.device == "auto" else job.device
    needs = job.needs(on_gpu=device == "cuda")
    if needs and needs.least_mb > (available := memory_here_mb()):
        raise UserError(
            f"this run needs at least {needs.least_mb:,} MB of memory, and has {available:,} MB. "
            f"Sample fewer than {job.spec.sampled} clients a round, use a smaller model or batch, "
            "or give it more memory"
        )
    run.federate(job, open_data, device, needs.card_mb if needs else 0, plugins, status)


def tune(plan: Plan, output: Path) -> None:
    """List the runs that a strategy needs, now that its runs on the tuning seeds have finished."""
    strategy = list(plan.study.strategies)[int(output.stem)]
    runs = [entry.run for entry in needed_entries(plan) if entry.strategy == strategy]
    write(output, json.dumps(runs).encode())


def collect(plan: Plan) -> None:
    from fedstudy.analysis.collect import collect_study

    folder = StudyFolder(plan.layout.folder)
    with lock(plan.layout.publishing_lock, wait=True):
        folder.publish(COLLECT, collect_study(plan), plan.key)
        folder.publish("paper", {}, plan=None)  # without LaTeX, an outdated PDF would stay


def draw(plan: Plan, stage: str, cores: int = 1) -> None:
    from fedstudy.analysis.results import Results
    from fedstudy.running.stages import STAGES, figures

    results = Results(plan.layout.folder)
    files = figures(results, cores) if stage == "figures" else STAGES[stage](results)
    StudyFolder(plan.layout.folder).publish(stage, files, plan.key)


def _require_versions(planned: dict[str, str]) -> None:
    """Keys name the versions that were installed at planning, so no others may fill them."""
    for name, version in planned.items():
        if (found := package_version(name)) != version:
            raise UserError(
                f"this job has {name} {found}, but was planned with {version}. Run the command "
                "again, from the environment that the jobs use."
            )


@contextmanager
def _reporting(
    layout: Layout, rule: str, name: str, title: str
) -> Iterator[tuple[Plugins, StatusFile]]:
    """Keep the job's status file, and end the process with one clear line if the job fails."""
    print(title, flush=True)
    status = StatusFile(layout.status(rule, name), title, layout.log(rule, name))
    frozen = json.loads(layout.plugin_sources.read_bytes())
    # A job can outlive its command, so it holds the cache's lock itself.
    with (
        lock(layout.cache.lock, wait=True, shared=True),
        Plugins(layout.study_folder, frozen) as plugins,
    ):
        try:
            yield plugins, status
        except (Exception, SystemExit) as error:
            if not isinstance(error, UserError):
                traceback.print_exc()
            cause = plugins.explain(error) if plugins.modules else explain(error, {})
            print(f"error: {cause}", file=sys.stderr, flush=True)
            status.update(state="failed", message=cause)
            raise SystemExit(1) from None
        finally:
            if plugins.wrote_files:
                _flush_open_files()
    status.update(state="done")


def _flush_open_files() -> None:
    """A plug-in may leave its own file open, and a warm job ends without Python's usual exit."""
    gc.unfreeze()  # or `get_objects` would leave out what the run has frozen
    for file in gc.get_objects():
        if issubclass(type(file), io.IOBase):
            with suppress(OSError, ValueError):
                file.flush()


def _run_cached_job(options: argparse.Namespace) -> None:
    spec = options.specs / options.rule / f"{options.output[0].stem}.json"
    job: Job = CACHED_JOBS[options.rule].model_validate(json.loads(spec.read_bytes()))
    with _reporting(job.layout, job.rule, job.name, job.title) as (plugins, status):
        if isinstance(job, DatasetJob):
            prepare_dataset(job, plugins, status)
        elif isinstance(job, PartitionJob):
            partition(job, plugins, *options.input)
        elif isinstance(job, EstimateJob):
            estimate(job, plugins, *options.input)
        elif isinstance(job, RunJob):
            federate(job, plugins, status, options.input, options.gpus)
        for output, target in job.links().items():
            link(output, target)


def _run_study_job(options: argparse.Namespace) -> None:
    plan = Plan.open(options.specs / "plan.json")
    name = options.output[0].stem if options.rule == "tune" else "study"
    with _reporting(plan.layout, options.rule, name, f"rule {options.rule}"):
        if options.rule == "tune":
            tune(plan, *options.output)
        elif options.rule == COLLECT:
            collect(plan)
        elif options.rule == SO_FAR:
            from fedstudy.running.so_far import draw_so_far

            draw_so_far(plan, is_running=False)
        else:
            draw(plan, "summary" if options.rule == "summarise" else options.rule, options.cores)
        if missing := [path for path in options.output if not path.exists()]:
            raise RuntimeError(f"{missing[0]} was declared as an output, but not written")


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser(description="Run one job of a planned study.")
    parser.add_argument("specs", type=Path, help="the folder with the plan and the jobs' specs")
    parser.add_argument("rule")
    parser.add_argument("--input", type=Path, nargs="*", default=[])
    parser.add_argument(
        "--output", type=Path, nargs="+", default=[], help="the first names the job"
    )
    parser.add_argument("--gpus", type=int, default=0, help="how many Snakemake has reserved")
    parser.add_argument("--cores", type=int, default=1, help="likewise")
    parser.add_argument("--socket", type=int, help="for `serve`, the descriptor that it listens on")
    parser.add_argument("--preload", nargs="*", help="for `serve`, the modules that it imports")
    options = parser.parse_args(arguments)
    if options.rule == "serve":
        serve(options.socket, lambda: preload(options.preload), main)
    elif options.rule in CACHED_JOBS:
        _run_cached_job(options)
    else:
        _run_study_job(options)
