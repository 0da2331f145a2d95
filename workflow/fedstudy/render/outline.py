"""Which tables and figures an experiment gets, decided from the study alone.

Drawing follows this outline, and the workflow declares its outputs from it before any run exists.
So nothing here may import pandas or matplotlib.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

from fedstudy.core.metrics import FRACTION, Score
from fedstudy.render.formats.widths import LegendShape
from fedstudy.study.distributions import Dirichlet
from fedstudy.study.listed_values import ListedValue
from fedstudy.study.schema import AXIS_OF, Study

PAGE_HEIGHT = 7.0  # inches of IEEEtran's page, less legend and caption
COLUMN_WIDTH = 3.5
COLUMN_HEIGHT = 8.0  # less the caption
STILL_FORMATS = ("png", "pdf")  # of a figure with no strategy to hide in the report
SETUP_TABLE = "study.setup"
MAIN_TOPICS = ("main", "values")  # an experiment has one of these tables
MOST_BARS_ACROSS = 54
MOST_TUNING_LINES = 60


@dataclass(frozen=True)
class Layout:
    """How a figure's panels are arranged, and shared out over pages."""

    name: str  # of its files
    by: list[str]  # there is a panel for each combination of these labels
    panels: int
    across: int = 3
    height: float = 1.9  # of a panel, in inches
    most_down: int | None = None  # rows of panels on a page; by default, as many as fit
    width: float = 7.16  # of the figure, in inches: IEEEtran's page
    formats: tuple[str, ...] = (*STILL_FORMATS, "svg")
    column_across: int = 1  # panels that stay legible side by side in one column

    @property
    def panels_per_page(self) -> int:
        return self.across * (self.most_down or max(1, int(PAGE_HEIGHT / self.height)))

    @property
    def page_names(self) -> list[str]:
        pages = math.ceil(self.panels / self.panels_per_page)
        return [self.name, *(f"{self.name}.{page}" for page in range(2, pages + 1))]

    def in_column(self, strategies: Iterable[str]) -> "Layout":
        """The same panels at one column's width, under a legend of these strategies."""
        height = self.height if min(self.column_across, self.panels) == 1 else 1.35
        room = COLUMN_HEIGHT - LegendShape.of(strategies, COLUMN_WIDTH).height
        return replace(
            self,
            name=f"{self.name}.column",
            across=self.column_across,
            height=height,
            most_down=self.most_down or max(1, int(room / height)),
            width=COLUMN_WIDTH,
            formats=("pdf",),
        )

    @property
    def files(self) -> list[str]:
        return [figure_file(name, kind) for name in self.page_names for kind in self.formats]


class Outline:
    """One experiment's labels, and the tables and figures that they call for."""

    def __init__(self, study: Study, label: str) -> None:
        self.study = study
        self.label = label
        self.name = study.file_names()[label]
        # One that lists values has a member for each. Any other is its own only member.
        self.members = study.typed_experiments().get(label, [label])
        self.section = study.experiments[self.members[0]]
        self.seeds = study.axis(self.members[0], "seeds")
        self.strategies = {name: study.strategies[name] for name in self.axis("strategy")}

    def axis(self, column: str) -> list[str]:
        """The experiment's datasets, distributions, attacks or strategies, by their labels."""
        return self.study.axis(self.members[0], AXIS_OF[column])

    def count(self, columns: list[str]) -> int:
        return math.prod(len(self.axis(column)) for column in columns)

    @property
    def cells(self) -> int:
        """How many rows the summary has for it once every run has finished."""
        return len(self.members) * self.count(list(AXIS_OF))

    @property
    def setting(self) -> list[str]:
        """The columns that name a setting. The attack is left out where there is none."""
        kinds = [self.study.attacks[label].kind for label in self.axis("attack")]
        return ["dataset", "distribution"] + ([] if kinds == ["none"] else ["attack"])

    @property
    def listed(self) -> list[ListedValue]:
        """The values that the experiment lists for one of its keys. Most list none."""
        values = [self.study.experiments[member].listed for member in self.members]
        return list(filter(None, values)) if len(values) > 1 else []

    @property
    def metrics(self) -> dict[str, Score]:
        """What scores each of the experiment's datasets."""
        return {label: self.study.datasets[label].scored_by.score for label in self.axis("dataset")}

    @property
    def can_pool(self) -> bool:
        """Whether the scores of all settings are on one scale."""
        first, *others = self.metrics.values()
        return all(other == first and first.unit == FRACTION for other in others)

    @property
    def clipping_strategies(self) -> list[str]:
        return [label for label, row in self.strategies.items() if row.clips]

    @property
    def tuned_strategies(self) -> list[str]:
        return [label for label, row in self.strategies.items() if row.tune]

    @property
    def alphas(self) -> dict[str, float]:
        """Of the Dirichlet distributions, by label."""
        rows = {label: self.study.distributions[label] for label in self.axis("distribution")}
        return {label: row.alpha for label, row in rows.items() if isinstance(row, Dirichlet)}

    def table_name(self, topic: str) -> str:
        return self.name if topic in MAIN_TOPICS else f"{self.name}.{topic}"

    def tables(self) -> list[str]:
        """The topics that get a table, in the order shown."""
        if self.listed:
            return ["values"]
        wanted = {
            "main": True,
            "methods": True,
            "statistics": True,
            "pooled": len(self.strategies) > 1 and self.count(self.setting) > 1 and self.can_pool,
            "clients": True,
            "measures": True,
            "metrics": True,
            "ranks": True,
            "privacy": bool(self.clipping_strategies),
            "attacks": len(self.axis("attack")) > 1,
            "tuning": bool(self.tuned_strategies),
        }
        return [topic for topic, is_wanted in wanted.items() if is_wanted]

    def figures(self) -> dict[str, Layout]:
        """The topics that get a figure, in the order shown, each with its layout."""
        layouts = {}

        def add(topic: str, by: list[str], panels: int = 0, **shape: Any) -> None:
            name = f"{topic}-{self.name}"
            layouts[topic] = Layout(name, by, panels or self.count(by), **shape)

        setting = self.setting
        across_distributions = [column for column in setting if column != "distribution"]
        # A row of panels is one dataset's, where that fits.
        across = 2 if self.count(["distribution", "attack"]) in (2, 4) else 3
        curves = {"across": across, "column_across": 2}
        bars = self.count(["strategy", "distribution"])

        if self.listed:
            add("values", setting, **curves)
            return layouts
        add("partitions", ["dataset", "distribution"], across=2, height=2, formats=STILL_FORMATS)
        bar_panels = max(1, min(3, MOST_BARS_ACROSS // bars))
        add("accuracy", across_distributions, across=bar_panels, height=2.1)
        add("clients", setting, across=across)
        add("curves-accuracy", setting, **curves)
        add("curves-loss", setting, **curves)
        # Results alone say how many metrics there are, so pages are counted by settings.
        add("curves-metrics", setting, **curves, height=1.5, most_down=1)
        if self.clipping_strategies:
            add("clipping", setting, **curves)
        if self._strategies_with_epsilon() > 1:
            add("epsilon", setting, across=across)
        if (attacks := len(self.axis("attack"))) > 1:
            height = 0.7 + 0.22 * len(self.strategies)
            maps = 1 if attacks > 4 else 2
            add("attacks", ["dataset", "distribution"], across=maps, height=height)
        if len(set(self.alphas.values())) == len(self.alphas) > 1:
            add("alpha", across_distributions)
        if tuned := self.tuned_strategies:
            grids = (math.prod(map(len, self.strategies[label].tune.values())) for label in tuned)
            height = 0.7 + 0.16 * min(MOST_TUNING_LINES, max(grids))
            panels = self.count(setting) * len(tuned)
            add("tuning", [*setting, "strategy"], panels, across=2, height=height)
        return layouts

    def _strategies_with_epsilon(self) -> int:
        private = [row for row in self.strategies.values() if row.private]
        return sum(getattr(row, "noise_multiplier", None) != 0 for row in private)


def table_file(name: str) -> str:
    return f"tables/{name}.tex"


def table_files(name: str) -> list[str]:
    """The table as a float, and as a bare tabular."""
    return [table_file(name), table_file(f"{name}.tabular")]


def figure_file(name: str, image_format: str) -> str:
    return f"figures/{name}.{image_format}"
