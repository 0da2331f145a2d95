"""What each rule runs: `jobs PLAN RULE [ARGUMENTS]`, from a snapshot of this package.

Each job imports only its own stage, since torch and seaborn take a second each.
"""

import sys
import traceback
from collections.abc import Callable
from pathlib import Path

from fedstudy.core.errors import UserError
from fedstudy.data.store import Dataset, Partition
from fedstudy.planning.code import library_versions
from fedstudy.planning.plan import Plan


def require_planned_versions(plan: Plan) -> None:
    """Keys name the versions that were installed at planning, so no others may fill them."""
    for name, found in library_versions().items():
        if found != plan.versions[name]:
            raise UserError(
                f"this job has {name} {found}, but was planned with {plan.versions[name]}. Run the "
                "command again, from the environment that the jobs use."
            )


def prepare_dataset(plan: Plan, key: str) -> None:
    from fedstudy.data.sources import decode

    decode(plan.grid.sources[key]).save(plan.cache.dataset(key))


def partition(plan: Plan, key: str) -> None:
    from fedstudy.data.partitions import make_partition

    require_planned_versions(plan)
    spec = plan.grid.partitions[key]
    make_partition(spec, Dataset.open(plan.cache.dataset(spec.dataset))).save(
        plan.cache.partition(key)
    )


def federate(plan: Plan, run: str, gpus: str) -> None:
    from fedstudy.running import run as runner

    require_planned_versions(plan)
    spec, cache, device = plan.grid.runs[run], plan.cache, plan.settings["device"]
    if device == "auto" and gpus != "0":  # a job that asked for a GPU must not crawl without one
        device = "cuda"

    def inputs() -> tuple[Dataset, Partition]:
        return Dataset.open(cache.dataset(spec.partition.dataset)), Partition.open(
            cache.partition(spec.partition.key)
        )

    runner.federate(spec, inputs, cache.record(run), device, cache.root / "gpus", plan.commit)


def check(plan: Plan) -> None:
    from fedstudy.planning.trials import try_plugins

    try_plugins(plan)


def stamp(plan: Plan, path: str) -> None:
    for older in Path(path).parent.glob("*"):
        older.unlink()
    Path(path).touch()


def collect(plan: Plan) -> None:
    from fedstudy.analysis.collect import collect_study

    collect_study(
        plan.study, plan.grid, plan.published, plan.folder, plan.cache.record, plan.cache.partition
    )


def draw(plan: Plan, stage: str) -> None:
    from fedstudy.analysis.results import Results
    from fedstudy.running import stages

    stages.draw(Results(plan.folder), stage)


JOBS: dict[str, Callable[..., None]] = {
    job.__name__: job for job in (prepare_dataset, partition, federate, check, stamp, collect, draw)
}


def main() -> None:
    plan, job, *arguments = sys.argv[1:]
    try:
        JOBS[job](Plan.open(Path(plan)), *arguments)
    except UserError as error:
        sys.exit(f"error: {error}")
    except Exception as error:
        traceback.print_exc()
        sys.exit(f"error: {type(error).__name__}: {' '.join(str(error).split())}")
