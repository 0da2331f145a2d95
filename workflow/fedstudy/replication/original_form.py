"""A study's results as the paper shows its own: Tables I and II, and Figures 1 and 2."""

from copy import copy
from dataclasses import replace
from functools import cached_property

import pandas as pd

from fedstudy.analysis.measures import per_run
from fedstudy.analysis.results import Results
from fedstudy.analysis.summary import summarise
from fedstudy.render.experiment import ExperimentResults
from fedstudy.render.formats.canvas import Picture
from fedstudy.render.formats.table import Table
from fedstudy.render.topics import accuracy, bars, partitions
from fedstudy.replication.original import SEEDS
from fedstudy.replication.roles import CIFAR, NON_IID, Roles, recut_tables


class OriginalForm:
    """The paper averages three runs, so these show only the first three seeds of a longer study."""

    def __init__(self, results: Results, roles: Roles) -> None:
        self.results = results
        self.roles = roles
        self.recut = recut_tables(results.study, roles)

    @cached_property
    def _first_seeds(self) -> Results:
        return with_first_seeds(self.results, SEEDS) if self.recut else self.results

    def table(self, label: str) -> Table:
        """Table I for the main experiment, and Table II for the one at scale."""
        table = accuracy.main_table(ExperimentResults(self._first_seeds, label))
        if label not in self.recut:
            return table
        caption = f"{table.caption}, for the first {SEEDS} seeds"
        return replace(table, name=self.recut[label], caption=caption)

    def skew_figure(self) -> Picture:
        """Figure 1: how the Dirichlet distribution shares out the CIFAR data."""
        labels = self.roles.labels
        counts = self.results.partitions
        shown = copy(self.results)
        shown.partitions = counts[
            (counts["dataset"] == labels[CIFAR]) & (counts["distribution"] == labels[NON_IID])
        ]
        pictures = partitions.figure(ExperimentResults(shown, self.roles.main))
        return next(picture for picture in pictures if picture.is_for_column)

    def accuracy_figure(self) -> list[Picture]:
        """Figure 2. It has several pages only if the study adds many rows to the paper's."""
        pictures = bars.figure(ExperimentResults(self._first_seeds, self.roles.main))
        return [picture for picture in pictures if not picture.is_for_column]


def with_first_seeds(results: Results, count: int) -> Results:
    """The runs, rounds and summary that the study would have with fewer seeds."""
    study = results.study
    seeds = {label: study.axis(label, "seeds")[:count] for label in study.experiments}
    experiments = {
        label: experiment.model_copy(update={"seeds": seeds[label]})
        for label, experiment in study.experiments.items()
    }
    kept = pd.Series(seeds, name="seed").explode().astype(int).reset_index()
    kept = kept.rename(columns={"index": "experiment"})

    fewer = copy(results)
    fewer.study = study.model_copy(update={"experiments": experiments})
    fewer.runs = results.runs.merge(kept)
    fewer.rounds = results.rounds.merge(kept)
    fewer.summary = summarise(per_run(fewer), fewer)
    return fewer
