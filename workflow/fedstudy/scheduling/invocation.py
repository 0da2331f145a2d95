"""One command's use of the workflow: plan the study, start its jobs, and say how it ended."""

import atexit
import json
import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO
from uuid import uuid4

from fedstudy.core.errors import UserError
from fedstudy.core.files import lock, write
from fedstudy.core.locations import STUDY_VARIABLE, bundled_studies
from fedstudy.planning.jobs import Jobs, RunJob
from fedstudy.planning.needs import GPU_DRIVER, memory_here_mb
from fedstudy.planning.planner import make_plan
from fedstudy.planning.preflight import try_plugins
from fedstudy.planning.tuning import needed_entries
from fedstudy.render.final_message import final_message
from fedstudy.running.folder import COLLECT, StudyFolder, collected_files
from fedstudy.running.outputs import declared_outputs
from fedstudy.running.status import Status
from fedstudy.scheduling import links
from fedstudy.scheduling.ending import after_failure
from fedstudy.scheduling.forecast import Forecast
from fedstudy.scheduling.graph import Header, JobGraph
from fedstudy.scheduling.launcher import (
    SOCKETS_VARIABLE,
    TRAINING_RULES,
    launcher_script,
    start_servers,
)
from fedstudy.scheduling.ownership import require_own_folder, take_folder
from fedstudy.scheduling.progress import Progress, hide_chatter
from fedstudy.scheduling.slurm import follow_jobs_our_way

# Through these, a cluster job finds the snapshot and the header that its command wrote.
CODE_VARIABLE = "FEDSTUDY_CODE"
HEADER_VARIABLE = "FEDSTUDY_HEADER"
USABLE_MEMORY = 0.9  # of the machine's, for all local jobs together


def graph_of_cluster_job() -> JobGraph:
    """A cluster job must not plan again, since the study may have been edited meanwhile."""
    os.environ.pop(SOCKETS_VARIABLE, None)  # those servers run on the submit host
    return JobGraph(Header.model_validate_json(Path(os.environ[HEADER_VARIABLE]).read_bytes()))


@contextmanager
def _without_traceback() -> Iterator[None]:
    """Snakemake would wrap the message in one."""
    try:
        yield
    except (UserError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        raise SystemExit(2) from None


def _deletes_all_output() -> bool:
    return any(len(word) > 9 and "--delete-all-output".startswith(word) for word in sys.argv)


class Invocation:
    """Made when the main process reads the Snakefile. `workflow` is Snakemake's own object."""

    def __init__(self, workflow: Any) -> None:
        self.workflow = workflow
        self.is_dry_run = workflow.output_settings.dryrun
        self.is_local = workflow.resource_settings.nodes is None  # a cluster needs a limit on jobs
        self.has_latex = shutil.which("latexmk") is not None
        self.progress: Progress | None = None
        self._held_locks: list[BinaryIO] = []
        hide_chatter()
        with _without_traceback():
            self.planned = make_plan(self._study_file(), workflow.config_settings.config)
            self.plan = self.planned.plan
            self.folder = StudyFolder(self.plan.layout.folder)
            self.jobs = Jobs(self.plan)
            if not self.is_dry_run:
                self._lock_cache()
            self.graph = self._lay_out()
            if self.is_dry_run:
                atexit.register(self._show_forecast)
            else:
                self._prepare_for_changes()
        if self.is_local and not {"mem", "mem_mb"} & set(workflow.global_resources):
            workflow.register_resource("mem_mb", int(USABLE_MEMORY * memory_here_mb()))

    def _study_file(self) -> Path:
        given = os.environ.get(STUDY_VARIABLE)
        paths = [*filter(None, [given]), *self.workflow.config_settings.configfiles]
        if len(paths) > 1:
            raise UserError("give one study file; a study stands alone and is never merged")
        return Path(paths[0] if paths else bundled_studies()["paper"])

    def _lay_out(self) -> JobGraph:
        plan, layout = self.plan, self.plan.layout
        outputs = {COLLECT: collected_files(plan.study), **declared_outputs(plan.study)}
        with self.planned.file.with_line_numbers():
            names = [name for stage in outputs.values() for name in stage]
            require_own_folder(plan, self.planned.file.path, names)
            unfinished = [
                entry
                for entry in needed_entries(plan)
                if not links.is_finished(self.jobs.runs[entry.run])
            ]
            self.tried_sources = try_plugins(plan, unfinished, may_download=not self.is_dry_run)
        outdated = []
        for stage, declared in outputs.items():
            if self.folder.is_current(stage, plan.key):  # a few files are known only once drawn
                outputs[stage] = list(dict.fromkeys(declared + self.folder.files_of(stage)))
            elif self.folder.files_of(stage):
                outdated.append(stage)
        command_id = uuid4().hex[:8]
        if outdated:
            write(layout.outdated_marker, command_id.encode(), durable=False)
        header = Header(
            layout=layout,
            outputs=outputs,
            outdated=outdated,
            rule_files=list(map(layout.users_file, plan.study.rules)),
            tuned_first=[
                place
                for place, label in enumerate(plan.study.strategies)
                if any(entry.is_for_tuning and entry.strategy == label for entry in plan.entries)
            ],
            may_use_gpus=self._may_use_gpus(),
            plan_key=plan.key,
            command_id=command_id,
        )
        finished = links.link_finished(self.jobs)
        return JobGraph(header, self.jobs, lambda: finished - self._forced_jobs())

    def _may_use_gpus(self) -> bool:
        """A cluster's jobs may, unless its profile has `gpu: 0` and no other way to ask for one."""
        device = self.plan.study.device
        if device != "auto":
            return device == "cuda"
        if self.is_local:
            return GPU_DRIVER.exists()
        asked = dict(self.workflow.resource_settings.overwrite_resources.get(RunJob.rule, {}))
        gpus = asked.get("gpu")
        wants_none = gpus is not None and not gpus.is_evaluable() and gpus.value == 0
        return not wants_none or "gres" in asked or "slurm_extra" in asked

    def _forced_jobs(self) -> set[str]:
        """The names of the jobs that are to be done again, even though they may be finished."""
        settings = self.workflow.dag_settings
        named = {*settings.forcerun, *(settings.targets if settings.forcetargets else ())}
        paths = {Path(name).absolute() for name in named}
        forced: set[str] = set()
        for job in self.jobs.all():  # in order, so that forcing passes on to what a job feeds
            feeders = {getattr(job, name, None) for name in ("dataset_job", "partition_job")}
            is_named = job.rule in named or any(path.absolute() in paths for path in job.links())
            if settings.forceall or is_named or forced & feeders:
                forced.add(job.name)
        return forced

    def _prepare_for_changes(self) -> None:
        self.folder.keep_edits()
        # Snakemake has no hook for either of these, and runs no job in them.
        if _deletes_all_output():
            atexit.register(links.delete_unlinked, self.jobs.all())
        else:
            atexit.register(self._report_results)

    def start(self) -> None:
        """Called just before the first job."""
        with _without_traceback():
            self._lock_study()
            self.folder.begin(self.plan.key)
            take_folder(self.plan, self.planned.file.path)
            links.remove_other_links(self.jobs)
            self._write_workspace()
            self._start_servers()
        if self.workflow.local_exec:
            # It is meant to spare a cluster's scheduler, and its timer delays the end by a second.
            self.workflow.scheduler.job_rate_limiter = None
        else:
            follow_jobs_our_way()
        self.progress = Progress(self.jobs, is_training=bool(self._due_rules() & TRAINING_RULES))
        self.progress.start()

    def _start_servers(self) -> None:
        if not self._uses_conda():
            start_servers(self.plan.layout, self._due_rules())

    def _due_rules(self, *, exclude_finished: bool = True) -> set[str]:
        jobs = self.workflow.dag.needrun_jobs(exclude_finished=exclude_finished)
        return {job.rule.name for job in jobs}

    def _uses_conda(self) -> bool:
        methods = self.workflow.deployment_settings.deployment_method
        return "CONDA" in {method.name for method in methods}

    def _lock_cache(self) -> None:
        """Studies share the cache, but nothing may be deleted from it while one runs."""
        is_sharing = not _deletes_all_output()
        try:
            self._held_locks.append(lock(self.plan.cache.lock, wait=is_sharing, shared=is_sharing))
        except BlockingIOError:
            results_dir = self.plan.layout.results_dir
            raise UserError(
                f"a study is running in {results_dir}, so nothing was deleted"
            ) from None

    def _lock_study(self) -> None:
        try:
            self._held_locks.append(lock(self.plan.layout.lock, wait=False))
        except BlockingIOError:
            raise UserError(
                f"{self.folder.path} is already running, as `fedstudy status` shows. Wait for it "
                "to end, or give this study another name."
            ) from None

    def _write_workspace(self) -> None:
        layout, header = self.plan.layout, self.graph.header
        for folder in (layout.specs, layout.statuses):
            shutil.rmtree(folder, ignore_errors=True)
        self.planned.snapshot.write(layout.code)
        files = {
            layout.workspace / "job": launcher_script(
                layout, "python" if self._uses_conda() else sys.executable
            ),
            layout.header_file: header.model_dump_json(),
            layout.plan_file: self.plan.model_dump_json(),
            layout.plugin_sources: json.dumps(self.tried_sources | self.plan.plugin_sources),
        }
        forced = self._forced_jobs()
        for job in self.jobs.all():
            is_redone = isinstance(job, RunJob) and job.name in forced
            spec = job.model_copy(update={"redo": header.command_id}) if is_redone else job
            files[layout.spec(job.rule, job.name)] = spec.model_dump_json()
            if is_redone:  # or its old result would count as done
                log = str(layout.log(job.rule, job.name))
                files[job.status_file] = Status(job.title, log, state="waiting").as_json()
        for path, text in files.items():
            write(path, text.encode(), durable=False)
        os.environ[CODE_VARIABLE] = str(layout.code.absolute())
        os.environ[HEADER_VARIABLE] = str(layout.header_file.absolute())

    def report_failures(self) -> None:
        assert self.progress is not None
        self.progress.stop()
        atexit.unregister(self._report_results)
        wants_tables = COLLECT in self._due_rules()
        message = after_failure(self.plan, self.progress, wants_tables=wants_tables)
        # At exit, so that it comes after Snakemake's own last words.
        atexit.register(print, message, file=sys.stderr)

    def _report_results(self) -> None:
        if self.folder.is_drawn(self.plan.key):
            if self.folder.is_superseded:  # by a change to the study that has since been undone
                self.folder.begin(self.plan.key)
            # Without jobs, standard output may be carrying Snakemake's --dag or --summary.
            print(final_message(self.folder.path), file=sys.stdout if self.progress else sys.stderr)

    def _show_forecast(self) -> None:
        if not self.workflow.scheduler:  # which --dag and --summary do without
            return
        # A dry run ends with all its jobs marked as finished.
        trains = self._due_rules(exclude_finished=False) & TRAINING_RULES
        if not trains and not self._has_all_runs():  # as with the target `download`
            print("\nRuns to do: none, since this target needs no training.")
            return
        forecast = Forecast(self.jobs, self.graph.settled, self._forced_jobs())
        cores = self.workflow.resource_settings.cores if self.is_local else None
        print(f"\n{forecast.text(cores=cores, on_gpu=self.graph.header.may_use_gpus)}")

    def _has_all_runs(self) -> bool:
        needed = (self.jobs.runs[entry.run] for entry in needed_entries(self.plan))
        return all(job.name in self.graph.settled for job in needed)
