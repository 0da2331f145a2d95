"""One invocation of the workflow, as the Snakefile and its rules see it."""

import atexit
import math
import os
import shlex
import shutil
import subprocess
import sys
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any

from fedstudy.core.errors import UserError
from fedstudy.core.files import lock, write
from fedstudy.core.locations import bundled_studies
from fedstudy.core.specs import digest
from fedstudy.planning.plan import Plan
from fedstudy.planning.planner import make_plan, write_snapshot
from fedstudy.render.final_message import final_message
from fedstudy.scheduling.progress import Progress

STUDY_VARIABLE, PLAN_VARIABLE = "FEDSTUDY_STUDY", "FEDSTUDY_PLAN"
CODE_VARIABLE = "FEDSTUDY_CODE"
JOB_ENVIRONMENT = {
    "FLWR_TELEMETRY_ENABLED": "0",
    "FLWR_DISABLE_UPDATE_CHECK": "1",
    **dict.fromkeys(["OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"], "1"),
    "PYTHONHASHSEED": "0",
    "PYTHONUTF8": "1",
    # glibc would otherwise hand each step's buffers back to the kernel, and fault them in again.
    "MALLOC_MMAP_THRESHOLD_": str(2**25),
    "MALLOC_TRIM_THRESHOLD_": str(2**25),
    "GLIBC_TUNABLES": "glibc.malloc.hugetlb=1",  # huge pages, where the system allows them
}


def _stop_on_user_error(action: Callable[[], None]) -> None:
    """Snakemake would wrap the message in a traceback."""
    try:
        action()
    except (UserError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        raise SystemExit(2) from None


class Pipeline:
    def __init__(self, workflow: Any) -> None:
        methods = {method.name for method in workflow.deployment_settings.deployment_method}
        self.python = "python" if "CONDA" in methods else sys.executable
        self.progress: Progress | None = None
        if workflow.is_main_process:
            _stop_on_user_error(lambda: self._plan(workflow.config_settings))
        else:  # a cluster job, which must not see later edits to the study
            self.plan_file = Path(os.environ[PLAN_VARIABLE])
            self.plan = Plan.open(self.plan_file)
        self.cache, self.folder, self.grid = self.plan.cache, self.plan.folder, self.plan.grid
        self.name = self.folder.name
        self.stamp = self.cache.root / "stamps" / self.name / self.plan_file.stem
        self.has_latex = shutil.which("latexmk") is not None
        if workflow.is_main_process and not workflow.output_settings.dryrun:
            # Snakemake calls no hook when nothing is to be done.
            atexit.register(self._report_results)
        self.lengths = defaultdict(list)
        for spec in self.grid.runs.values():
            self.lengths[spec.key].append(spec.rounds)

    def _plan(self, config: Any) -> None:
        paths = [*filter(None, [os.environ.get(STUDY_VARIABLE)]), *config.configfiles]
        if len(paths) > 1:
            raise UserError("give one study file; a study stands alone and is never merged")
        self.plan, self.files = make_plan(
            Path(paths[0] if paths else bundled_studies()["paper"]), config.config
        )
        self.plan_text = self.plan.model_dump_json()
        self.plan_file = self.plan.cache.root / "plans" / f"{digest(self.plan_text)}.json"
        os.environ[PLAN_VARIABLE] = str(self.plan_file)
        self.snapshot = self.plan.cache.root.absolute() / "code" / self.plan.snapshot
        os.environ[CODE_VARIABLE] = str(self.snapshot)
        self._try_plugins()

    def _try_plugins(self) -> None:
        passed = self.plan_file.with_suffix(".checked")
        if any(name.startswith("plugins/") for name in self.files) and not passed.exists():
            self._freeze()
            command = [*self._command(sys.executable), "check"]
            trial = subprocess.run(command, capture_output=True, text=True, check=False)
            if trial.returncode:
                raise UserError(trial.stderr.rpartition("error: ")[2].strip())
            passed.touch()

    def _freeze(self) -> None:
        write_snapshot(self.snapshot, self.files)
        write(self.plan_file, self.plan_text.encode())

    def _command(self, python: str) -> list[str]:
        variables = JOB_ENVIRONMENT | {CODE_VARIABLE: os.environ[CODE_VARIABLE]}
        # Not PYTHONPATH, on which a site's own torch may depend; -P keeps out the working folder.
        script = (
            f"import os, sys; sys.path.insert(0, os.environ['{CODE_VARIABLE}']); "
            "from fedstudy.running.jobs import main; main()"
        )
        settings = [f"{name}={value}" for name, value in variables.items()]
        return ["env", *settings, python, "-P", "-c", script, str(self.plan_file)]

    def job(self, _wildcards: Any) -> str:
        """The start of every job's command. A function, since Snakemake would format a string."""
        return shlex.join(self._command(self.python))

    def needs_of_partition(self, key: str) -> list[Path]:
        done = self.cache.partition(key).exists()
        return [] if done else [self.cache.dataset(self.grid.partitions[key].dataset)]

    def needs_of_run(self, run: str) -> list[Path]:
        """Nothing for a finished run, so that no change of time or place can make it stale."""
        if self.cache.record(run).exists():
            return []
        spec = self.grid.runs[run]
        shorter = sorted(rounds for rounds in self.lengths[spec.key] if rounds < spec.rounds)[-1:]
        return [
            self.cache.dataset(spec.partition.dataset),
            self.cache.partition(spec.partition.key),
            *(self.cache.record(f"{spec.key}/{rounds}") for rounds in shorter),
        ]

    def memory_mb(self, run: str, attempt: int) -> int:
        spec = self.grid.runs[run]
        source = self.grid.sources[spec.partition.dataset]
        data = source.examples * math.prod(source.shape)
        return (4000 + 2 * data // 2**20 + 3 * spec.sampled) * attempt

    def minutes(self, run: str, attempt: int) -> int:
        spec = self.grid.runs[run]
        return min(15 + spec.rounds * spec.training.epochs // 5, 240) * attempt

    def per_experiment(self, pattern: str) -> list[Path]:
        return [
            self.folder / pattern.format(name) for name in self.plan.study.file_names().values()
        ]

    def start(self) -> None:
        _stop_on_user_error(self._start)

    def _start(self) -> None:
        try:
            self.lock = lock(self.cache.root / "lock", wait=False)
        except BlockingIOError:
            raise UserError(
                f"another fedstudy is already running in {self.plan.results_dir}. Wait for it to "
                "end, or use another results_dir."
            ) from None
        self._freeze()
        self.progress = Progress(self.plan)
        self.progress.start()

    def report_failures(self) -> None:
        assert self.progress is not None
        atexit.unregister(self._report_results)
        # At exit, so that it comes after Snakemake's own last words.
        atexit.register(print, self.progress.failures(), file=sys.stderr)

    def _report_results(self) -> None:
        made = [self.stamp, self.folder / "overview.txt", self.folder / "report.html"]
        times = [path.stat().st_mtime for path in made if path.exists()]
        if len(times) == len(made) and times == sorted(times):
            # Without jobs, standard output may be carrying Snakemake's --dag or --summary.
            stream = sys.stdout if self.progress else sys.stderr
            print(final_message(self.folder, has_latex=self.has_latex), file=stream)
