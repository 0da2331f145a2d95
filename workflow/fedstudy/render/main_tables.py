"""Tables in the shape of the paper's I and II, and their short form for the terminal."""

from typing import Any

import pandas as pd

from fedstudy.render.experiment import Experiment, caveats, mark
from fedstudy.render.formats.table import Cell, Row, Table, cells, number, percent
from fedstudy.study.schema import AXIS_OF

METRICS = ["Acc. (%)", "Loss", "Agg. (s)", "Train (s)", "Comm. (s)"]
MEANING = (
    "Accuracy and loss are the final round's, on the test set; the best of each block is in bold. "
    "Times are per round. Clients share one device, and communication is encoding and decoding "
    "alone, with no network."
)


def main_table(experiment: Experiment, first: Experiment) -> Table:
    """Distributions side by side; or, if `first` has all of its cells, the two experiments."""
    frame, side = experiment.summary, "distribution"
    headings = {label: label for label in experiment.axis(side)}
    caption, seeds = f"Aggregation strategies ({experiment.title})", experiment.over_seeds
    if experiment is not first and all(
        set(experiment.axis(c)) <= set(first.axis(c)) for c in AXIS_OF
    ):
        frame, side = pd.concat([frame, frame[list(AXIS_OF)].merge(first.summary)]), "experiment"
        headings = {one.label: one.title for one in (experiment, first)}
        caption = f"Two configurations on {', '.join(experiment.axis('dataset'))}"
        if len(first.seeds) != len(experiment.seeds):
            seeds += f" (right: {first.over_seeds.lower()})"
    elif len(headings) > 2:  # more would not fit across a page
        side, headings = "experiment", {experiment.label: experiment.title}
    stacked = [column for column in experiment.setting if column != side]
    blocks = []
    for labels, block in frame.groupby(stacked, sort=False):
        sides = [_metrics(block[block[side] == label]) for label in headings]
        blocks.append(
            [
                cells(*labels, label) + [cell for own in sides for cell in own[label]]
                for label in experiment.axis("strategy")
            ]
        )
    return Table(
        name=experiment.name,
        caption=caption,
        columns=[*map(str.capitalize, stacked), "Strategy", *METRICS * len(headings)],
        blocks=blocks,
        labels=len(stacked) + 1,
        repeated=len(stacked),
        groups=[(heading, len(METRICS)) for heading in headings.values()],
        notes=[f"{seeds}. {MEANING}", *caveats(experiment.results, frame)],
    )


def _metrics(rivals: pd.DataFrame) -> dict[str, Row]:
    sound = rivals[rivals["diverged"] == 0]
    # Compared as printed, so that equal numbers are equally bold.
    top, lowest = percent(sound["accuracy_mean"].max()), number(sound["loss_mean"].min(), 3)

    def row_of(row: Any) -> Row:
        accuracy, loss = percent(row.accuracy_mean), number(row.loss_mean, 3)
        return [
            Cell(accuracy + mark(row), bold=accuracy == top and not row.diverged),
            Cell(loss + mark(row), bold=loss == lowest),
            *cells(
                number(row.agg_time_mean, 4),
                number(row.train_time_mean, 2),
                number(row.comm_time_mean, 4),
            ),
        ]

    return {row.strategy: row_of(row) for row in rivals.itertuples()}


def accuracy_table(experiment: Experiment) -> Table:
    settings = dict(list(experiment.summary.groupby(experiment.setting, sort=False)))
    columns = [
        [percent(row.accuracy_mean) + mark(row) for row in own.itertuples()]
        for own in settings.values()
    ]
    return Table(
        name=f"{experiment.name}.accuracy",
        caption=f"Final accuracy in % ({experiment.title}). {experiment.over_seeds}.",
        columns=["Strategy", *(" ".join(labels) for labels in settings)],
        blocks=[[cells(*row) for row in zip(experiment.axis("strategy"), *columns, strict=True)]],
        labels=1,
        notes=caveats(experiment.results, experiment.summary),
    )
