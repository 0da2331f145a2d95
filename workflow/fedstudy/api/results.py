"""`fedstudy.load`: a study's folder as data frames, figures and models."""

import os
import warnings
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from fedstudy.analysis.measures import per_run
from fedstudy.analysis.results import RUN, Results
from fedstudy.analysis.scores import for_file
from fedstudy.analysis.summary import pool, summarise
from fedstudy.core.errors import UserError, suggest
from fedstudy.core.locations import study_file
from fedstudy.running.folder import StudyFolder
from fedstudy.study.reading import StudyFile

if TYPE_CHECKING:
    import numpy as np
    from torch import Tensor, nn

    from fedstudy.api.figures import Figures
    from fedstudy.api.stored_run import StoredRun

WORKING_COLUMNS = ["sign", "is_fraction", "broken"]  # of `per_run`, which only analysis needs


def load(path: str | os.PathLike[str]) -> "StudyResults":
    """Open a study's folder, of this release or an earlier one. A study file stands for its own."""
    typed = os.fspath(path)
    if Path(typed).expanduser().is_dir():
        return StudyResults(Path(typed).expanduser(), Path.cwd())
    file = study_file(typed)
    study = StudyFile(file).study
    return StudyResults(Path(study.results_dir).expanduser() / study.name, file.absolute().parent)


class StudyResults:
    """A study's results as they were when they were loaded. Nothing here changes the folder.

    `rounds` has a row for each round of each run, `runs` one for each run, and `summary` one for
    each cell. `missing` lists the runs that had not finished, whose cells are in none of those.

    Methods that take `labels` pick a run by `experiment`, `dataset`, `distribution`, `attack`,
    `strategy` and `seed`. Give as many as it takes to tell it from the others.
    """

    def __init__(self, folder: Path, study_folder: Path) -> None:
        """Release 0.1.0 kept no copy of plug-ins, so those are looked for in `study_folder`."""
        self.folder = folder.absolute()
        self._study_folder = study_folder
        self._stored = stored = Results(self.folder)
        self._runs = per_run(stored)
        metrics = self._runs["metric"]
        self.rounds = for_file(stored.rounds, metrics).copy()
        self.runs = for_file(self._runs.drop(columns=WORKING_COLUMNS), metrics)
        self.partitions = stored.partitions.copy()
        self.per_client = (
            None if stored.per_client is None else for_file(stored.per_client, metrics)
        )
        self.missing = stored.missing.copy()
        self.provenance = stored.provenance
        if StudyFolder(self.folder).is_superseded:
            message = f"{folder} holds earlier results, which the last command did not replace"
            warnings.warn(message, stacklevel=3)
        if len(self.missing):
            message = f"{folder} is incomplete: `missing` lists {len(self.missing)} of its runs"
            warnings.warn(message, stacklevel=3)

    def __repr__(self) -> str:
        lacking = f", and {len(self.missing):,} missing" if len(self.missing) else ""
        return f"<results in {self.folder}: {len(self.runs):,} runs{lacking}>"

    @cached_property
    def _analysed(self) -> Results:
        """Statistics are worked out anew, since an earlier release's files have fewer of them."""
        self._stored.summary = summarise(self._runs, self._stored)
        self._stored.pooled = pool(self._runs, self._stored)
        return self._stored

    @cached_property
    def summary(self) -> pd.DataFrame:
        return self._analysed.summary.copy()

    @cached_property
    def pooled(self) -> pd.DataFrame:
        return self._analysed.pooled.copy()

    def read(self, name: str) -> pd.DataFrame:
        """Any other CSV file of the folder, such as "tuning" or "claims"."""
        return self._stored.read(name.removesuffix(".csv"))

    @cached_property
    def figures(self) -> "Figures":
        """Matplotlib figures, by the names of their files. Each look-up draws a new one."""
        from fedstudy.api.figures import Figures

        return Figures(self._analysed)

    def model(self, *, client: str | int | None = None, **labels: Any) -> "nn.Module":
        """A run's final global model, or that `client`'s own, on the CPU and in evaluation mode."""
        return self._run(labels).model(client)

    def inputs(self, raw: Any, *, client: str | None = None, **labels: Any) -> "Tensor":
        """New images, rows or tokens, prepared as the dataset's own were for its models."""
        return self._run(labels, told_by=["dataset"]).inputs(raw, client)

    def predict(self, raw: Any, *, client: str | int | None = None, **labels: Any) -> "np.ndarray":
        """A run's answers for new examples: names of classes, numbers in their unit, or tokens."""
        return self._run(labels).predict(raw, client)

    def test_set(self, **labels: Any) -> tuple["Tensor", "Tensor"]:
        """The inputs and targets on which a run's global model was tested, as it got them."""
        return self._run(labels, told_by=["dataset"]).test_set()

    def _run(self, labels: dict[str, Any], told_by: list[str] = RUN) -> "StoredRun":
        """The run with these labels. Those that fit may differ in all but `told_by`."""
        from fedstudy.api.stored_run import StoredRun

        runs = self._stored.runs
        for name, value in labels.items():
            if name not in RUN:
                raise UserError(f"a run has no label '{name}'. {suggest(name, RUN)}")
            known = runs[name].astype(str)
            if str(value) not in set(known):
                why = " Some runs are `missing`." if len(self.missing) else ""
                raise UserError(
                    f"no run has the {name} '{value}'.{why} {suggest(value, known.unique())}"
                )
            runs = runs[known == str(value)]
        if open_names := [name for name in told_by if runs[name].nunique() > 1]:
            choices = "; ".join(
                f"{name}= one of {runs[name].unique().tolist()}" for name in open_names
            )
            raise UserError(f"{len(runs)} runs fit. Also give {choices}")
        return StoredRun(self._stored, runs.iloc[0], self._study_folder)
