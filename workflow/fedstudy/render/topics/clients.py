"""Each client's own score: its own model on its own test data."""

from functools import partial
from textwrap import fill
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from fedstudy.render.experiment import ExperimentResults
from fedstudy.render.formats.canvas import Panels, Picture
from fedstudy.render.formats.table import BLANK, Row, Table, p_value, texts
from fedstudy.render.formats.widths import width_of
from fedstudy.render.formats.words import counted
from fedstudy.render.score_axis import score_axis

MOST_NAMED = 12  # real clients that a panel shows by name
MOST_POINTS = 100  # along a line


def _per_client(experiment: ExperimentResults) -> pd.DataFrame:
    assert experiment.results.per_client is not None
    return experiment.own(experiment.results.per_client)


def table(experiment: ExperimentResults) -> Table:
    scores = experiment.scores

    def values(row: Any) -> Row:
        return texts(
            scores.spread(row, row.client_score_mean, row.client_score_std),
            scores.text(row, row.client_spread_mean),
            scores.text(row, row.worst_tenth_mean),
            scores.text(row, row.client_difference, signed=True),
            p_value(row.client_p_holm),
            row.client_verdict or BLANK,
        )

    clients = _per_client(experiment)
    columns = [*map(scores.heading, ["Mean ± s.d.", "Spread", "Worst tenth"])]
    columns += ["Difference", "p (Holm)", "Verdict"]
    typical = counted(round(clients["test_examples"].median()), "test example")
    notes = [
        f"{experiment.over_seeds}. Each client's own model is scored on its own test data, and all "
        "clients count alike. The s.d. is over seeds; Spread is that over clients, and Worst tenth "
        f"is the mean of the worst tenth of them. The median client has {typical}, and few "
        "examples widen the spread by chance. Verdicts compare the mean with the baseline's."
    ]
    if share := clients["client_score"].isna().mean():
        notes.append(
            f"{100 * share:.2g}% of the clients are left out: they have no test example, or the "
            "metric is not defined on theirs."
        )
    caption = f"Each client's own {scores.words}"
    summary = experiment.summary
    return experiment.table("clients", caption, columns, summary, values, *notes, *scores.notes)


def figure(experiment: ExperimentResults) -> list[Picture]:
    scores = experiment.scores
    rows = scores.shown(_per_client(experiment), "client_score")
    named = {label for label in experiment.axis("distribution") if _is_named(experiment, label)}
    caption = [f"Each client's own model on its own test data ({experiment.title})."]
    if named:
        caption.append("For a named client, points are means, and bars span the seeds.")
    if len(named) < experiment.count(["distribution"]):
        caption.append(experiment.explain_bands())
    draw = partial(_draw, experiment, named)
    return experiment.pictures("clients", " ".join([*caption, *scores.notes]), rows, draw)


def _is_named(experiment: ExperimentResults, distribution: str) -> bool:
    is_real = experiment.study.distributions[distribution].kind == "given"
    return is_real and experiment.study.experiments[experiment.label].clients <= MOST_NAMED


def _draw(experiment: ExperimentResults, named: set[str], panels: Panels) -> Figure:
    for axes, rows in panels:
        if rows["distribution"].iloc[0] in named:
            _by_name(experiment, axes, rows, panels.characters)
        else:
            _by_rank(experiment, axes, rows)
    is_named = panels.frame["distribution"].isin(named)
    x = "Clients, from the worst to the best (%)"
    if is_named.any():
        x = "Client" if is_named.all() else f"{x}, or by name"
    y = score_axis(panels, experiment.scores)
    return panels.finish(x, y, experiment.styles.legend(panels.frame))


def _by_name(experiment: ExperimentResults, axes: Axes, rows: pd.DataFrame, width: int) -> None:
    names = rows["client"].unique()
    strategies = experiment.axis("strategy")
    finite = rows.assign(value=rows["client_score"].where(np.isfinite(rows["client_score"])))
    for strategy, own in finite.groupby("strategy", sort=False):
        offset = (strategies.index(strategy) - (len(strategies) - 1) / 2) * 0.6 / len(strategies)
        x = np.arange(len(names)) + offset
        seeds = own.groupby("client")["value"].agg(["min", "mean", "max"]).loc[names]
        style: dict[str, Any] = {**experiment.styles.lines[strategy], "linestyle": ""}
        style["markersize"] = 4.5
        axes.vlines(
            x, seeds["min"], seeds["max"], color=style["color"], linewidth=1, gid=style["gid"]
        )
        axes.plot(x, seeds["mean"], **style)
    room = width // len(names)
    longest_word = max(width_of(word) for name in names for word in name.split())
    is_upright = max(map(width_of, names)) > 2 * room or longest_word > room
    labels = [
        fill(name, 20 if is_upright else room, max_lines=2, placeholder="…") for name in names
    ]
    axes.set_xticks(range(len(names)), labels, rotation=90 if is_upright else 0)
    axes.set_xlim(-0.5, len(names) - 0.5)
    axes.xaxis.grid(visible=False)


def _by_rank(experiment: ExperimentResults, axes: Axes, rows: pd.DataFrame) -> None:
    sign = experiment.scores.of(rows.iloc[0]).sign
    points = min(rows["client"].nunique(), MOST_POINTS)
    shares = (np.arange(points) + 0.5) / points
    lines = []
    for (strategy, _), run in rows.dropna(subset="client_score").groupby(["strategy", "seed"]):
        worst_first = sign * np.sort(sign * run["client_score"])
        values = worst_first[(shares * len(run)).astype(int)]
        lines.append(pd.DataFrame({"strategy": strategy, "share": 100 * shares, "value": values}))
    if lines:
        experiment.styles.plot_bands(axes, pd.concat(lines, ignore_index=True), "share", "value")
    axes.set_xlim(0, 100)
