"""Where a study's files go."""

from dataclasses import dataclass
from pathlib import Path

from fedstudy.core.specs import Spec


@dataclass(frozen=True)
class Cache:
    """What all studies in a results_dir share. Everything in it is named by a key."""

    root: Path

    @property
    def lock(self) -> Path:
        """Running studies and jobs share this lock. Deleting from the cache needs it alone."""
        return self.root / "lock"

    @property
    def workspaces(self) -> Path:
        return self.root / "jobs"

    @property
    def memos(self) -> Path:
        return self.root / "memos"

    def run_folder(self, key: str) -> Path:
        return self.root / "runs" / key

    def dataset(self, key: str) -> Path:
        return self.root / "datasets" / key / "index.json"

    def partition(self, key: str) -> Path:
        return self.root / "partitions" / f"{key}.npz"

    def estimate(self, key: str) -> Path:
        return self.root / "estimates" / f"{key}.json"

    def record(self, run: str) -> Path:
        """`run` is a RunSpec's name."""
        return self.root / "runs" / f"{run}.json"

    def checkpoint(self, run: str) -> Path:
        return self.root / "runs" / f"{run}.npz"

    def trained_code(self, run: str) -> Path:
        """The user's Python files as the run used them. A run without plug-ins has none."""
        return self.root / "runs" / f"{run}.code"

    def run_lock(self, run: str) -> Path:
        """Held by the job that trains this run, or a longer or shorter form of it."""
        return self.checkpoint(run).with_name("lock")

    def client_files(self, run: str) -> Path:
        """The folder of idle clients' state, which a run's longer and shorter forms share."""
        return self.checkpoint(run).with_name("clients")


class Layout(Spec):
    """One study's paths. A `job` is a job's name, or a Snakemake wildcard that stands for one.

    Snakemake deletes a job's outputs when it starts the job, and knows a job only by its outputs'
    paths. So the outputs that rules declare are links into the cache, named by the study's labels.
    """

    results_dir: Path
    name: str
    study_folder: Path  # where the study file lies
    snapshot: str  # a digest of the copy of fedstudy that jobs run

    @classmethod
    def of_folder(cls, folder: Path) -> "Layout":
        """Enough of one to find the workspace of the study whose results lie there."""
        folder = folder.resolve() if folder.name in ("", "..") else folder
        return cls(results_dir=folder.parent, name=folder.name, study_folder=Path(), snapshot="")

    @property
    def cache(self) -> Cache:
        return Cache(self.results_dir / "cache")

    @property
    def folder(self) -> Path:
        """The study's results."""
        return self.results_dir / self.name

    @property
    def code(self) -> Path:
        return self.cache.root / "code" / self.snapshot

    @property
    def workspace(self) -> Path:
        """What the study's jobs need while it runs. It is written anew each time."""
        return self.cache.workspaces / self.name

    @property
    def lock(self) -> Path:
        """Held by the command that runs the study."""
        return self.workspace / "lock"

    @property
    def publishing_lock(self) -> Path:
        """Held while results are copied into the study's folder."""
        return self.workspace / "publishing"

    @property
    def specs(self) -> Path:
        """The plan, and a folder for each rule with the specs of its jobs."""
        return self.workspace / "specs"

    @property
    def plan_file(self) -> Path:
        return self.specs / "plan.json"

    @property
    def header_file(self) -> Path:
        return self.specs / "header.json"

    @property
    def plugin_sources(self) -> Path:
        return self.specs / "plugins.json"

    @property
    def statuses(self) -> Path:
        return self.workspace / "status"

    @property
    def outdated_marker(self) -> Path:
        return self.workspace / "outdated"

    def users_file(self, typed: str) -> Path:
        """A path as the study file gives it."""
        return self.study_folder / Path(typed).expanduser()

    def spec(self, rule: str, job: str) -> Path:
        return self.specs / rule / f"{job}.json"

    def status(self, rule: str, job: str) -> Path:
        return self.statuses / rule / f"{job}.json"

    def log(self, rule: str, job: str = "study") -> Path:
        return self.cache.root / "logs" / rule / self.name / f"{job}.log"

    def dataset(self, job: str) -> Path:
        return self.workspace / "datasets" / f"{job}.json"

    def partition(self, job: str) -> Path:
        return self.workspace / "partitions" / f"{job}.npz"

    def estimate(self, job: str) -> Path:
        return self.workspace / "estimates" / f"{job}.json"

    def record(self, job: str) -> Path:
        return self.workspace / "runs" / f"{job}.json"

    def model(self, job: str) -> Path:
        return self.workspace / "runs" / f"{job}.npz"
