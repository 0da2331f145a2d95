"""specifications.csv as a figure, a table and a few sentences."""

from textwrap import fill
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from fedstudy.render.contents import Finding
from fedstudy.render.formats.canvas import COLOURS, PAGE_WIDTH, Picture
from fedstudy.render.formats.table import Table, texts
from fedstudy.render.formats.words import counted
from fedstudy.replication.claims import ACCURACY
from fedstudy.replication.roles import SPECIFICATIONS_FIGURE, SPECIFICATIONS_TABLE
from fedstudy.replication.specifications import best_first, specifications
from fedstudy.replication.verdicts import SHOWN
from fedstudy.study.schema import Study

ALWAYS = "Under any settings"
SOMETIMES = "Only under particular settings"
NEVER = "Under none"
ABSENT = "0.93"
SHOWN_COLOUR = COLOURS[0]
ROW_COLOUR = "0.35"
CHOSEN_COLOUR = COLOURS[3]
STATEMENTS = {claim.name: claim.statement for claim in ACCURACY}


class SpecificationReport:
    """Which claims each specification shows. Each experiment's come together, the best first."""

    def __init__(self, judged: pd.DataFrame, study: Study) -> None:
        self.by_name = {one.name: one for one in specifications(study)}
        ranking = best_first(judged)
        self.chosen = ranking.iloc[0]
        self.names: dict[str, list[str]] = {one.roles.main: [] for one in self.by_name.values()}
        for name in ranking["specification"]:
            self.names[self.by_name[name].roles.main].append(name)
        self.order = [name for names in self.names.values() for name in names]

        patterns = judged.pivot(index="claim", columns="specification", values="pattern")
        self.shown = patterns.loc[[claim.name for claim in ACCURACY], self.order] == SHOWN
        share = self.shown.mean(axis=1).sort_values(ascending=False, kind="stable")
        groups = {ALWAYS: share == 1, SOMETIMES: (share > 0) & (share < 1), NEVER: share == 0}
        self.groups = {title: list(share.index[own]) for title, own in groups.items() if own.any()}

    def finding(self) -> Finding:
        headline = (
            f"Of {counted(len(self.order), 'specification')}, the rule chooses "
            f"“{self.chosen['specification']}”. Its means show {self.chosen['claims_shown']} of "
            f"the paper's {len(ACCURACY)} accuracy claims, with "
            f"{counted(self.chosen['departures'], 'departure')} from its sources' defaults. So "
            "those claims are attainable, which is no proof that the authors used these settings."
        )
        details = [
            f"Shown {title.lower()}: {', '.join(own)}." for title, own in self.groups.items()
        ]
        return headline, details

    def table(self) -> Table:
        def counts(claim: str) -> list[str]:
            shown = self.shown.loc[claim]
            in_chosen = "yes" if shown[self.chosen["specification"]] else "no"
            return [
                *(f"{shown[own].sum()} of {len(own)}" for own in self.names.values()),
                in_chosen,
            ]

        return Table(
            SPECIFICATIONS_TABLE,
            "How many of each experiment's specifications show each claim",
            ["Shown", "Claim", *self.names, "Chosen"],
            [
                [texts(title, STATEMENTS[claim], *counts(claim)) for claim in claims]
                for title, claims in self.groups.items()
            ],
            labels=2,
            repeated=1,
            notes=[f"Chosen: {self.chosen['specification']}."],
        )

    def picture(self) -> Picture:
        caption = (
            "Which of the paper's accuracy claims the means show. Each column is a specification: "
            "one experiment's client settings, with the rows that are marked at the bottom. "
            f"The chosen one is repeated at the right: {self.chosen['specification']}."
        )
        return Picture(SPECIFICATIONS_FIGURE, caption, self._draw)

    def _rows_used(self) -> pd.DataFrame:
        """Whether each specification has each alternative row."""
        choices = pd.DataFrame({name: one.choices for name, one in self.by_name.items()})
        used = {
            label: labels[self.order] == label
            for _, labels in choices.iterrows()
            for label in labels.unique()
        }
        return pd.DataFrame(used).T

    def _draw(self) -> Figure:
        grids = {
            title: self.shown.loc[claims].rename(index=STATEMENTS)
            for title, claims in self.groups.items()
        }
        rows_used = self._rows_used()
        lines = [4, *map(len, grids.values()), len(rows_used)]
        height = 0.14 * sum(lines) + 0.25 * len(lines) + 0.9
        figure = Figure(figsize=(PAGE_WIDTH, height), layout="constrained")
        # A single column is too thin to read, so the chosen one is repeated at the right.
        panels = figure.subplots(
            len(lines), 2, sharex="col", height_ratios=lines, width_ratios=[20, 1]
        )
        (top, *middle, bottom), (corner, *beside) = panels.T

        top.bar(np.arange(len(self.order)) + 0.5, self.shown.sum(), 1, color=SHOWN_COLOUR, lw=0)
        top.set(ylim=(0, len(ACCURACY)), yticks=[0, len(ACCURACY) // 2, len(ACCURACY)])
        top.set_title("Claims shown", loc="left", fontweight="bold")
        top.xaxis.grid(visible=False)
        for axes, (title, grid) in zip(middle, grids.items(), strict=True):
            _draw_grid(axes, grid, SHOWN_COLOUR, title)
        _draw_grid(bottom, rows_used, ROW_COLOUR, "Rows used")
        chosen = self.chosen["specification"]
        for axes, grid in zip(beside, [*grids.values(), rows_used], strict=True):
            _draw_grid(axes, grid[[chosen]], CHOSEN_COLOUR, "")
            axes.set(xticks=[], yticks=[])
        beside[0].set_title("Chosen", loc="right", fontweight="bold")
        corner.set_axis_off()

        sizes = np.array([len(names) for names in self.names.values()])
        ends = sizes.cumsum()
        bottom.set_xticks(ends - sizes / 2, [fill(label, 10) for label in self.names])
        bottom.set_xlim(0, len(self.order))
        top.patches[self.order.index(chosen)].set(color=CHOSEN_COLOUR, linewidth=1, zorder=6)
        for axes in panels[:, 0]:
            for end in ends[:-1]:
                axes.axvline(end, color="black", linewidth=0.6)
        legend = {
            "shown": Patch(color=SHOWN_COLOUR),
            "not shown": Patch(color=ABSENT),
            fill(f"chosen: {chosen}", 80): Patch(color=CHOSEN_COLOUR),
        }
        figure.legend(legend.values(), legend, loc="outside upper center", ncols=3, fontsize=7)
        return figure


def _draw_grid(axes: Axes, grid: pd.DataFrame, colour: Any, title: str) -> None:
    axes.pcolormesh(grid.to_numpy(float), cmap=ListedColormap([ABSENT, colour]), vmin=0, vmax=1)
    axes.hlines(range(1, len(grid)), 0, grid.shape[1], color="white", linewidth=1)
    axes.set_yticks(np.arange(len(grid)) + 0.5, grid.index)
    axes.set_ylim(len(grid), 0)
    axes.set_title(title, loc="left", fontweight="bold")
    axes.grid(visible=False)
