"""What happens during training, and whatever clients, strategies and plug-ins report."""

from dataclasses import replace
from functools import partial
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from fedstudy.analysis.results import RUN
from fedstudy.core.metrics import FRACTION, METRICS, Metric
from fedstudy.render.experiment import ExperimentResults
from fedstudy.render.formats.canvas import Panels, Picture, whole_rounds
from fedstudy.render.formats.table import Row, Table, Text, significant
from fedstudy.render.formats.units import best_value, heading, scaled
from fedstudy.render.score_axis import end_at_100

MOST_COLUMNS = 6
ARROWS = {"higher": " ↑", "lower": " ↓", None: ""}


def _metrics(experiment: ExperimentResults) -> dict[str, Metric]:
    """Those with something to show. Every format of folder has the update norm."""
    rounds = experiment.rounds
    is_shown = {
        "train_loss": rounds["train_loss"].notna().any(),
        "update_norm": True,
        "failed_clients": (rounds["failed_clients"] > 0).any(),
    }
    reported = experiment.results.reported_metrics
    return {name: METRICS[name] for name in is_shown if is_shown[name]} | {
        name: metric for name, metric in reported.items() if rounds[name].notna().any()
    }


def _heading(name: str, metric: Metric) -> str:
    return heading(name, metric) + ARROWS[metric.better]


def table(experiment: ExperimentResults) -> Table:
    metrics = _metrics(experiment)
    summary = experiment.summary
    settings = [summary[column] for column in experiment.setting]
    columns = []
    for name, metric in metrics.items():
        means = scaled(metric, summary[f"{name}_mean"])
        stds = scaled(metric, summary[f"{name}_std"])
        sound = means.mask(summary["is_broken"] | summary["reference"])
        if name in experiment.study.metrics:  # these are measured on the global model
            sound = sound.mask(summary["personalised"])
        rivals = sound.groupby(settings)
        is_best = sound == rivals.transform(partial(best_value, metric))
        is_best &= rivals.transform("size") > 1
        columns.append(
            {row: Text(_spread(means[row], stds[row]), is_best[row]) for row in summary.index}
        )

    def values(row: Any) -> Row:
        return [column[row.Index] for column in columns]

    notes = [
        f"{experiment.over_seeds}, ± s.d. An arrow points the better way, where that is known, "
        "and the best of each block is then in bold.",
        *(f"{name}: {own.meaning.rstrip('.')}." for name, own in metrics.items() if own.meaning),
    ]
    headings = [_heading(name, metric) for name, metric in metrics.items()]
    caption = "Other metrics in the final round"
    whole = experiment.table("metrics", caption, headings, summary, values, *notes)
    return replace(whole, most_across=MOST_COLUMNS)


def _spread(mean: float, std: float) -> str:
    return significant(mean) + ("" if pd.isna(std) else f" ± {std:.2g}".replace("-", "−"))


def curves(experiment: ExperimentResults) -> list[Picture]:
    rounds = experiment.rounds
    values = pd.concat(
        (
            rounds[[*RUN, "round"]].assign(
                metric=_heading(name, metric),
                value=scaled(metric, rounds[name]),
                is_fraction=metric.unit == FRACTION,
            )
            for name, metric in _metrics(experiment).items()
        ),
        ignore_index=True,
    )

    def draw(panels: Panels) -> Figure:
        for axes, rows in panels:
            experiment.styles.plot_bands(axes, rows, "round", "value")
            whole_rounds(axes)
            if rows["is_fraction"].iloc[0]:
                end_at_100(axes)
        return panels.finish("Round", "", experiment.styles.legend(panels.frame))

    caption = f"Other metrics by round ({experiment.title}). "
    caption += experiment.explain_bands(can_end=True)
    return experiment.pictures("curves-metrics", caption, values, draw, for_each="metric")
