"""Follow SLURM jobs so that no state of one can hang the workflow.

Snakemake's SLURM plug-in waits for ever for a job that was preempted, that is no longer listed or
that can never start, and it forgets all its jobs when one query fails. This replaces its check,
and is the only file that touches its internals.
"""

import re
import subprocess
from collections.abc import AsyncIterator
from typing import Any

FAILED = re.compile(
    "BOOT_FAIL|CANCELLED|DEADLINE|FAILED|NODE_FAIL|OUT_OF_MEMORY|PREEMPTED|SPECIAL_EXIT|TIMEOUT"
)
# Reasons for pending that no amount of waiting will lift
HOPELESS = re.compile(
    r"BadConstraints|Invalid(Account|QOS)|(Account|QOS)NotAllowed|PartitionConfig|PartitionTimeLimit"
    r"|MaxMemPerLimit|(Assoc|QOS)(Max\w+PerJob|Min)\w*"
)
HELD = "launch failed requeued held"  # nor this one, but a new job may get a sounder node
BEYOND_THE_CAUSE = re.compile("sbatch call:|For further error details")
QUERY_SECONDS = 60


def follow_jobs_our_way() -> None:
    from snakemake_executor_plugin_slurm import Executor  # it imports pandas, which is slow

    Executor.check_active_jobs = check_active_jobs


async def check_active_jobs(executor: Any, jobs: list[Any]) -> AsyncIterator[Any]:
    """Yields the jobs that are still queued or running, and reports the others."""
    if not jobs:
        return
    names = ",".join(executor._submitted_job_clusters)
    clusters = [f"--clusters={names}"] if names else []
    try:
        listed = _states(executor.run_uuid, clusters)
    except (subprocess.SubprocessError, OSError) as error:
        executor.logger.warning(f"squeue failed, and will be asked again: {error}")
        listed = {job.external_jobid: ("UNKNOWN", "") for job in jobs}
    for job in jobs:
        log = job.aux["slurm_logfile"]
        # SLURM forgets a job a few minutes after its end. Its outputs then show how it went.
        state, reason = listed.get(job.external_jobid, ("FORGOTTEN", ""))
        can_never_start = state == "PENDING" and (reason == HELD or HOPELESS.fullmatch(reason))
        if can_never_start:
            subprocess.run(["scancel", *clusters, job.external_jobid], check=False)
            if reason != HELD:
                _rule_out_retries(job.job)
        if can_never_start or FAILED.fullmatch(state):
            outcome = f"can never start: {reason}" if can_never_start else f"ended as {state}"
            message = f"SLURM job {job.external_jobid} {outcome}. "
            executor.report_job_error(job, msg=message, aux_logs=[str(log)])
        elif state in ("COMPLETED", "FORGOTTEN"):
            executor.report_job_success(job)
            keeps_logs = executor.workflow.executor_settings.keep_successful_logs
            if state == "COMPLETED" and not keeps_logs:
                log.unlink(missing_ok=True)
        else:
            yield job


def _rule_out_retries(job: Any) -> None:
    """They would only ask for more. Setting `attempt` would also change what the job holds."""
    job._attempt = job.restart_times + 1


def cause_in(report: str) -> str:
    """An executor's report of a failed job on one line, without its command and general advice."""
    return " ".join(BEYOND_THE_CAUSE.split(report)[0].split())


def _states(name: str, clusters: list[str]) -> dict[str, tuple[str, str]]:
    """The state of each job of this name, and its reason. --all includes hidden partitions."""
    options = ["--all", "--array", "--noheader", "--states=all", "--format=%i|%T|%r"]
    listing = subprocess.check_output(
        ["squeue", *options, *clusters, f"--name={name}"], text=True, timeout=QUERY_SECONDS
    )
    rows = (line.split("|", 2) for line in listing.splitlines() if "|" in line)
    return {number: (state, reason) for number, state, reason in rows}
