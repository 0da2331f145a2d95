"""Our numbers beside the published ones that the user typed in."""

from dataclasses import replace
from typing import Any

from fedstudy.analysis.results import CELL
from fedstudy.core.metrics import FRACTION, METRICS
from fedstudy.render.experiment import ExperimentResults
from fedstudy.render.formats.table import Row, Table, number, texts
from fedstudy.render.formats.units import scaled
from fedstudy.render.topics.accuracy import COLUMNS, short_heading


def table(experiment: ExperimentResults) -> Table | None:
    """None where no published value is for one of this experiment's cells."""
    published = experiment.results.optional("published")
    if published is None or experiment.own(published).empty:
        return None
    frame = experiment.summary.merge(published, on=CELL)
    if frame.empty:  # they are for cells that lack runs
        return None
    given = [name for name in COLUMNS if name in published and frame[name].notna().any()]

    def values(row: Any) -> Row:
        numbers = []
        for name in given:
            metric = METRICS[name]
            places = 2 if metric.unit == FRACTION else 3
            ours = scaled(metric, frame.loc[row.Index, f"{name}_mean"])
            theirs = scaled(metric, frame.loc[row.Index, name])
            numbers += [number(ours, places), number(theirs, places)]
            numbers.append(number(ours - theirs, places, signed=True))
        return texts(*numbers)

    caption = "Ours beside the published values that you gave"
    columns = ["Ours", "Given", "Diff."] * len(given)
    plain = experiment.table("published", caption, columns, frame, values, about=())
    return replace(plain, groups=[(short_heading(name), 3) for name in given])
