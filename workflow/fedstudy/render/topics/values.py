"""The score against the values that an experiment lists for one of its keys."""

import math
from dataclasses import replace
from functools import partial

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from fedstudy.analysis.results import CELL, RUN
from fedstudy.render.experiment import ExperimentResults
from fedstudy.render.formats.canvas import Panels, Picture, log_scale
from fedstudy.render.formats.table import BLANK, Table, upper_bound
from fedstudy.render.marks import has_personalised_method
from fedstudy.render.score_axis import score_axis
from fedstudy.render.topics import methods
from fedstudy.render.topics.privacy import terms_by_column

LOG_SCALE_FROM = 10  # the ratio of the highest value to the lowest
MOST_TICKS = 6


def _written(value: float | str) -> str:
    return str(value).removesuffix(".0")


def table(experiment: ExperimentResults) -> Table:
    key = experiment.listed[0].key
    columns = [(_written(one.value), {"experiment": one.label}) for one in experiment.listed]
    # A label that all rows share goes into the caption, so that the table fits a narrow page.
    down = [column for column in experiment.setting if len(experiment.axis(column)) > 1]
    shared = [experiment.axis(column)[0] for column in experiment.setting if column not in down]
    title = "; ".join(filter(None, [", ".join(shared), experiment.title]))
    whole = methods.comparison(
        experiment,
        name=experiment.table_name("values"),
        caption=f"Final test {experiment.scores.in_unit} against {key} ({title})",
        down=down,
        across=columns,
        groups=[(key, len(columns))],
    )
    return replace(whole, notes=[*whole.notes, *_epsilon_notes(experiment)])


def _epsilon_notes(experiment: ExperimentResults) -> list[str]:
    """A private strategy's scores compare only at equal ε, which the listed key may change."""
    private = experiment.summary.dropna(subset="epsilon")
    notes = []
    for strategy, own in private.groupby("strategy", sort=False):
        highest = own.groupby("experiment")["epsilon"].max()
        each = [
            upper_bound(highest[one]) if one in highest else BLANK for one in experiment.members
        ]
        notes.append(f"ε of {strategy} by column: {', '.join(each)}.")
    if notes:
        notes += terms_by_column(experiment)
    return notes


def figure(experiment: ExperimentResults) -> list[Picture]:
    scores = experiment.scores
    summary = experiment.summary
    if has_personalised_method(summary):
        finals = experiment.results.runs[[*RUN, "client_score"]].rename(
            columns={"client_score": "score"}
        )
        what = f"The mean {scores.words} of each client's own model"
    else:
        finals = experiment.final[[*RUN, "score"]]
        what = f"Final test {scores.words}"
    # A cell that lacks a seed has no row in the summary, and so no point.
    finals = scores.shown(finals.merge(summary[CELL]), "score")
    places = dict(zip(experiment.members, _places(experiment), strict=True))
    finals["value"] = finals["experiment"].map(places)
    finals = pd.concat([finals, _gaps(finals, places)], ignore_index=True)
    caption = [f"{what} against {experiment.listed[0].key} ({experiment.title})."]
    caption.append(experiment.explain_bands())
    if summary["is_broken"].any():
        caption.append("The means include runs that diverged or collapsed, which the table marks.")
    if not experiment.is_whole:
        caption.append("A value that lacks a run has no point.")
    draw = partial(_draw, experiment)
    return experiment.pictures("values", " ".join([*caption, *scores.notes]), finals, draw)


def _gaps(finals: pd.DataFrame, places: dict[str, float]) -> pd.DataFrame:
    """A row for each missing point before a line's last one. Its infinite score breaks the line."""
    line = CELL[1:]
    ends = finals.groupby(line, sort=False)["value"].max().reset_index(name="end")
    points = ends.merge(pd.DataFrame({"value": list(places.values())}), how="cross")
    points = points.merge(finals[[*line, "value"]], how="left", indicator=True)
    is_gap = (points["_merge"] == "left_only") & (points["value"] < points["end"])
    return points.loc[is_gap, [*line, "value"]].assign(score=math.inf)


def _places(experiment: ExperimentResults) -> list[float]:
    """Of the values along the axis. Those that fit no scale are evenly spaced."""
    values = [one.value for one in experiment.listed]
    if isinstance(values[0], str):
        return list(range(len(values)))
    if 0 in values and _spans_a_factor_of_ten([value for value in values if value]):
        return [sorted(values).index(value) for value in values]
    return values


def _spans_a_factor_of_ten(values: list[float]) -> bool:
    return 0 < LOG_SCALE_FROM * min(values) <= max(values) * (1 + 1e-9)


def _draw(experiment: ExperimentResults, panels: Panels) -> Figure:
    places = _places(experiment)
    is_logarithmic = _spans_a_factor_of_ten(places)
    for axes, rows in panels:
        experiment.styles.plot_bands(axes, rows, "value", "score", markevery=1)
        _mark_values(experiment, axes, is_logarithmic=is_logarithmic)
    x = experiment.listed[0].key + (" (log scale)" if is_logarithmic else "")
    words = "client {}" if has_personalised_method(experiment.summary) else "{}"
    y = score_axis(panels, experiment.scores, words=words)
    return panels.finish(x, y, experiment.styles.legend(panels.frame))


def _mark_values(experiment: ExperimentResults, axes: Axes, *, is_logarithmic: bool) -> None:
    if is_logarithmic:
        log_scale(axes, "x")
    values, places = [one.value for one in experiment.listed], _places(experiment)
    if len(values) <= MOST_TICKS or places != values:
        axes.set_xticks(places, list(map(_written, values)))
