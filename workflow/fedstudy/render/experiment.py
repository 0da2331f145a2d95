"""One experiment's share of the results, with what its tables and figures have in common."""

from collections.abc import Callable, Collection, Iterable
from dataclasses import replace
from functools import cached_property, partial
from itertools import product
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from fedstudy.analysis.results import Results
from fedstudy.analysis.scores import with_scores
from fedstudy.render.formats.canvas import Panels, Picture, Styles, empty_figure
from fedstudy.render.formats.table import Row, Table, texts
from fedstudy.render.formats.words import counted
from fedstudy.render.marks import caveats, mark, with_marks
from fedstudy.render.outline import Layout, Outline
from fedstudy.render.scores import Scores


class ExperimentResults(Outline):
    """An experiment's outline, with the rows of the results that belong to it."""

    def __init__(self, results: Results, label: str) -> None:
        super().__init__(results.study, label)
        self.results = results
        self.styles = Styles(results.study)

    def tables(self) -> list[str]:
        return [topic for topic in super().tables() if self._has_results_for(topic)]

    def figures(self) -> dict[str, Layout]:
        layouts = super().figures().items()
        return {topic: layout for topic, layout in layouts if self._has_results_for(topic)}

    def _has_results_for(self, topic: str) -> bool:
        """Folders of the first format, and exported ones, lack the clients' own scores.

        An incomplete one may lack all the strategies that a topic is about.
        """
        if topic == "clients":
            return self.results.path("per_client").exists()
        about = {"privacy": self.clipping_strategies, "tuning": self.tuned_strategies}
        return topic not in about or self.summary["strategy"].isin(about[topic]).any()

    def own(self, frame: pd.DataFrame) -> pd.DataFrame:
        return frame[frame["experiment"].isin(self.members)]

    @cached_property
    def summary(self) -> pd.DataFrame:
        return with_marks(with_scores(self.own(self.results.summary)), self.results)

    @cached_property
    def pooled(self) -> pd.DataFrame:
        return with_marks(with_scores(self.own(self.results.pooled)), self.results)

    @cached_property
    def scores(self) -> Scores:
        return Scores(self.metrics, self.summary)

    @cached_property
    def rounds(self) -> pd.DataFrame:
        return self.own(self.results.rounds)

    @cached_property
    def final(self) -> pd.DataFrame:
        return self.rounds[self.rounds["round"] == self.section.rounds]

    @property
    def settings(self) -> list[tuple[str, ...]]:
        """The labels of each, whether or not it has results."""
        return list(product(*map(self.axis, self.setting)))

    @property
    def baseline(self) -> str:
        """Empty if no row federates, or if the baseline's runs are missing everywhere."""
        return next(filter(None, self.summary["baseline"]), "")

    @property
    def is_whole(self) -> bool:
        return len(self.summary) == self.cells

    @property
    def size(self) -> str:
        clients = [self.study.experiments[member].clients for member in self.members]
        sampled = [self.study.sampled(member) for member in self.members]
        noun = "client" if max(clients) == 1 else "clients"
        share = f" ({_span(sampled)} a round)" if sampled != clients else ""
        if rates := list(filter(None, map(self.study.poisson_rate, self.members))):
            share = f" (Poisson sampling at rate {_span(rates)})"
        return f"{_span(clients)} {noun}{share}, {counted(self.section.rounds, 'round')}"

    @property
    def title(self) -> str:
        return f"{self.label}: {self.size}"

    @property
    def over_seeds(self) -> str:
        return f"Means of {len(self.seeds)} seeds" if len(self.seeds) > 1 else "One seed"

    def explain_bands(self, *, can_end: bool = False) -> str:
        """For a caption. A line `can_end` if its metric is not finite once a run has diverged."""
        text = "Lines are means, and bands span the seeds."
        if can_end and self.summary["diverged"].any():
            text += " A line ends early where a run diverged."
        return text

    def table(
        self,
        topic: str,
        caption: str,
        columns: list[str],
        frame: pd.DataFrame,
        values: Callable[[Any], Row],
        *notes: str,
        about: Collection[str] | None = None,
    ) -> Table:
        """A table with a row of `values` for each row of `frame`, in a block per setting.

        A cell that lacks runs gets an empty row, unless the table is only `about` other strategies.
        """
        names = [*self.setting, "strategy"]
        missing = self.own(self.results.missing)
        if about is not None:
            missing = missing[missing["strategy"].isin(about)]
        empty = texts(*[""] * len(columns))
        rows = {cell: texts(*cell) + empty for cell in missing[names].itertuples(False, None)}
        for row in frame.itertuples():
            *labels, strategy = cell = tuple(getattr(row, name) for name in names)
            rows[cell] = texts(*labels, strategy + mark(row)) + values(row)
        blocks = [
            [rows[*labels, one] for one in self.strategies if (*labels, one) in rows]
            for labels in self.settings
        ]
        return Table(
            name=self.table_name(topic),
            caption=f"{caption} ({self.title})",
            columns=[*map(str.capitalize, self.setting), "Strategy", *columns],
            blocks=[block for block in blocks if block],
            labels=len(self.setting) + 1,
            repeated=len(self.setting),
            notes=[*notes, *caveats(self.results, frame)],
        )

    def pictures(
        self,
        topic: str,
        caption: str,
        frame: pd.DataFrame,
        draw: Callable[[Panels], Figure],
        for_each: str | None = None,
    ) -> list[Picture]:
        """The topic's figure, on the pages that the outline gives it, and again for one column.

        With `for_each`, a page repeats its panels for each value of that column.
        """
        wide = self.figures()[topic]
        panel_of = frame.groupby(wide.by, sort=False).ngroup()

        def draw_page(layout: Layout, page: int) -> Figure:
            rows = frame[panel_of // layout.panels_per_page == page]
            by = [for_each, *layout.by] if for_each else layout.by
            return draw(Panels(rows, replace(layout, by=by))) if len(rows) else empty_figure(layout)

        return [
            Picture(
                name,
                caption + (" Continued." if page else ""),
                partial(draw_page, layout, page),
                layout.formats,
                is_for_column=layout is not wide,
            )
            for layout in (wide, wide.in_column(self.strategies))
            for page, name in enumerate(layout.page_names)
        ]


def _span(numbers: list[int] | list[float]) -> str:
    return " to ".join(f"{number:,}" for number in sorted({min(numbers), max(numbers)}))


def experiments(results: Results) -> list[ExperimentResults]:
    """As the study file has them: one that lists values is one experiment."""
    return _with_results(results, results.study.typed_experiments())


def unfolded_experiments(results: Results) -> list[ExperimentResults]:
    """With an experiment of its own for each listed value."""
    return _with_results(results, results.study.experiments)


def _with_results(results: Results, labels: Iterable[str]) -> list[ExperimentResults]:
    """In an incomplete folder, some may have none."""
    found = [ExperimentResults(results, label) for label in labels]
    return [one for one in found if len(one.own(results.runs))]
