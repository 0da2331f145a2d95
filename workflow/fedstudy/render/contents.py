"""A study's tables and figures, for the files, the PDF and the page alike."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

from fedstudy.analysis.results import Results
from fedstudy.render.experiment import ExperimentResults, experiments, unfolded_experiments
from fedstudy.render.formats.canvas import Picture
from fedstudy.render.formats.table import Table
from fedstudy.render.incomplete import marked_picture, marked_table
from fedstudy.render.outline import MAIN_TOPICS
from fedstudy.render.topics import (
    accuracy,
    attacks,
    bars,
    clients,
    comparisons,
    heterogeneity,
    measures,
    methods,
    metrics,
    partitions,
    privacy,
    published,
    setup,
    tuning,
    values,
)  # fmt: skip

Finding = tuple[str, list[str]]  # a headline, and its details

# What draws each topic. The outline says which of them an experiment gets.
TABLES: dict[str, Callable[[ExperimentResults], Table]] = {
    "main": accuracy.main_table,
    "values": values.table,
    "methods": methods.table,
    "statistics": comparisons.statistics_table,
    "pooled": comparisons.pooled_table,
    "ranks": comparisons.ranks_table,
    "clients": clients.table,
    "measures": measures.table,
    "metrics": metrics.table,
    "privacy": privacy.table,
    "attacks": attacks.table,
    "tuning": tuning.table,
}
FIGURES: dict[str, Callable[[ExperimentResults], list[Picture]]] = {
    "values": values.figure,
    "partitions": partitions.figure,
    "accuracy": bars.figure,
    "clients": clients.figure,
    "curves-accuracy": accuracy.accuracy_curves,
    "curves-loss": accuracy.loss_curves,
    "curves-metrics": metrics.curves,
    "clipping": privacy.clipping_figure,
    "epsilon": privacy.epsilon_figure,
    "attacks": attacks.figure,
    "alpha": heterogeneity.figure,
    "tuning": tuning.figure,
}


@dataclass(frozen=True)
class Additions:
    """What another package adds to the report. It is shown before the rest of its kind."""

    findings: list[Finding] = field(default_factory=list)
    tables: list[Table] = field(default_factory=list)
    pictures: list[Picture] = field(default_factory=list)
    outside_tables: list[Table] = field(default_factory=list)  # ours beside others' numbers


class Contents:
    """Everything that a report shows. Each part is made when it is first needed."""

    def __init__(self, results: Results, additions: Additions) -> None:
        self.results = results
        self.additions = additions
        self.experiments = experiments(results)

    @cached_property
    def setup(self) -> Table:
        return setup.table(self.results.study)

    @cached_property
    def main_tables(self) -> list[Table]:
        return [self._table(one.tables()[0], one) for one in self.experiments]

    def _table(self, topic: str, experiment: ExperimentResults) -> Table:
        table = TABLES[topic](experiment)
        return marked_table(table, self.results, keeps_bold=topic in ("methods", "values"))

    def comparison(self, experiment: ExperimentResults) -> Table:
        """The one table that sums an experiment up."""
        name = experiment.table_name("values" if experiment.listed else "methods")
        return next(table for table in self.tables if table.name == name)

    @cached_property
    def outside_tables(self) -> list[Table]:
        beside_published = filter(None, map(published.table, unfolded_experiments(self.results)))
        marked = [marked_table(table, self.results) for table in beside_published]
        return [*marked, *self.additions.outside_tables]

    @cached_property
    def companion_tables(self) -> list[Table]:
        return [
            self._table(topic, one)
            for one in self.experiments
            for topic in one.tables()
            if topic not in MAIN_TOPICS
        ]

    @property
    def tables(self) -> list[Table]:
        return [
            self.setup,
            *self.main_tables,
            *self.additions.tables,
            *self.outside_tables,
            *self.companion_tables,
        ]

    @property
    def pictures(self) -> list[Picture]:
        """Those that the PDF and the page show."""
        return [picture for picture in self.all_pictures if not picture.is_for_column]

    @cached_property
    def all_pictures(self) -> list[Picture]:
        pictures = list(self.additions.pictures)
        for one in self.experiments:
            for topic in one.figures():
                pictures += FIGURES[topic](one)
        return [marked_picture(picture, self.results) for picture in pictures]
