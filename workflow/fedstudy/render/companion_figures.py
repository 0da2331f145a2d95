"""Figures for the axes that only some studies have: privacy, attacks, alpha and tuning."""

from collections.abc import Iterator
from functools import partial
from textwrap import fill

import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from fedstudy.render.canvas import COLOURS, Picture, Sheet, Styles, log_scale
from fedstudy.render.companion_tables import describe_point
from fedstudy.render.experiment import Experiment, mark
from fedstudy.render.main_figures import across, plot_band
from fedstudy.study.distributions import Dirichlet


def companion_pictures(experiment: Experiment) -> Iterator[Picture]:
    name, title, summary = experiment.name, experiment.title, experiment.summary
    rounds = experiment.own(experiment.results.rounds)
    if len(clipping := rounds.dropna(subset="clip_norm")):
        caption = (
            "The clip norm beside the median update norm, which adaptive clipping should track "
            f"({title})."
        )
        yield Picture(f"clipping-{name}", caption, partial(_clipping, experiment, clipping))
    if summary.loc[np.isfinite(summary["epsilon"]), "epsilon"].nunique() > 1:
        caption = (
            f"Final accuracy against ε at δ = {experiment.study.delta:g} ({title}). Level lines "
            "have no finite ε."
        )
        yield Picture(f"epsilon-{name}", caption, partial(_epsilon, experiment))
    if len(experiment.axis("attack")) > 1:
        caption = f"Mean final accuracy in % under each attack ({title}). † marks a diverged run."
        yield Picture(f"attacks-{name}", caption, partial(_attacks, experiment))
    distributions = experiment.study.distributions
    alphas = {
        label: own.alpha for label, own in distributions.items() if isinstance(own, Dirichlet)
    }
    final = rounds[rounds["round"] == rounds["round"].max()]
    skewed = final.assign(alpha=final["distribution"].map(alphas)).dropna(subset="alpha")
    if skewed["alpha"].nunique() == skewed["distribution"].nunique() > 1:
        caption = (
            f"Final accuracy against the Dirichlet α; lower is more skewed ({title}). Bands span "
            "the seeds."
        )
        yield Picture(f"alpha-{name}", caption, partial(_alpha, experiment, skewed))
    tuning = experiment.results.optional("tuning")
    if tuning is not None and len(experiment.own(tuning)):
        caption = (
            f"Sensitivity to the tuned settings ({title}). The choice is made on the holdout alone."
        )
        yield Picture(
            f"tuning-{name}", caption, partial(_sensitivity, experiment, experiment.own(tuning))
        )


def _clipping(experiment: Experiment, rounds: pd.DataFrame) -> Figure:
    styles, sheet = Styles(experiment.study), Sheet(rounds, experiment.setting, across(experiment))
    dotted = {"linestyle": ":", "marker": "", "linewidth": 1.5}
    for axes, rows in sheet:
        for strategy, own in rows.groupby("strategy", sort=False):
            plot_band(axes, own, "round", "clip_norm", styles.lines[strategy])
            plot_band(axes, own, "round", "update_norm", styles.lines[strategy] | dotted)
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
        log_scale(axes, "y")
    key = styles.handles(list(rounds["strategy"].unique())) | {
        "clip norm": Line2D([], [], color="black"),
        "median update norm": Line2D([], [], color="black", linestyle=":"),
    }
    return sheet.finish("Round", "Norm (log scale)", key)


def _epsilon(experiment: Experiment) -> Figure:
    styles, sheet = (
        Styles(experiment.study),
        Sheet(experiment.summary, experiment.setting, across(experiment)),
    )
    for axes, rows in sheet:
        for row in rows.itertuples():
            style = styles.lines[row.strategy]
            if np.isfinite(row.epsilon):
                error = 100 * np.nan_to_num(row.accuracy_std)
                style = style | {"markersize": 6}
                axes.errorbar(row.epsilon, 100 * row.accuracy_mean, error, **style)
            else:
                axes.axhline(100 * row.accuracy_mean, **style)
        log_scale(axes, "x")
    key = styles.handles(experiment.axis("strategy"))
    return sheet.finish("ε (log scale; lower is more private)", "Accuracy ± s.d. (%)", key)


def _attacks(experiment: Experiment) -> Figure:
    strategies, attacks = experiment.axis("strategy"), experiment.axis("attack")
    wide = 1 if len(attacks) > 4 else 2
    sheet = Sheet(
        experiment.summary, ["dataset", "distribution"], wide, height=0.7 + 0.22 * len(strategies)
    )
    for axes, rows in sheet:
        accuracy, diverged = (
            rows.pivot(index="strategy", columns="attack", values=column)
            .loc[strategies, attacks]
            .to_numpy()
            for column in ("accuracy_mean", "diverged")
        )
        values = 100 * np.column_stack([accuracy, accuracy.min(axis=1)])
        marks = np.where(np.pad(diverged, ((0, 0), (0, 1))) > 0, "†", "")
        sns.heatmap(
            values, annot=np.char.mod("%.1f", values) + marks, fmt="", annot_kws={"fontsize": 7},
            vmin=0, vmax=100, cmap="cividis", cbar=False, linewidths=0.5, ax=axes,
            xticklabels=[fill(label, 12) for label in [*attacks, "Worst case"]],
            yticklabels=[fill(label, 30) for label in strategies],
        )  # fmt: skip
        axes.tick_params(rotation=0)
        axes.axvline(len(attacks), color="white", linewidth=5)
    return sheet.finish("Attack", "")


def _alpha(experiment: Experiment, final: pd.DataFrame) -> Figure:
    styles = Styles(experiment.study)
    by = [column for column in experiment.setting if column != "distribution"]
    sheet = Sheet(final.assign(accuracy=100 * final["accuracy"]), by)
    for axes, rows in sheet:
        for strategy, own in rows.groupby("strategy", sort=False):
            plot_band(axes, own, "alpha", "accuracy", styles.lines[strategy])
        log_scale(axes, "x")
    return sheet.finish(
        "α (log scale)", "Accuracy (%)", styles.handles(experiment.axis("strategy"))
    )


def _sensitivity(experiment: Experiment, tuning: pd.DataFrame) -> Figure:
    styles, by = Styles(experiment.study), [*experiment.setting, "strategy"]
    points = tuning.groupby(by)["tuned"].nunique().max()
    sheet = Sheet(tuning, by, across=2, height=0.7 + 0.16 * min(points, 60))
    for axes, rows in sheet:
        colour = styles.colours[rows["strategy"].iloc[0]]
        means = rows.groupby("tuned", sort=False)[
            ["holdout_accuracy", "accuracy", "chosen", "diverged"]
        ].mean()
        places = np.arange(len(means))
        axes.scatter(100 * means["holdout_accuracy"], places, color=colour, s=28)
        axes.scatter(100 * means["accuracy"], places, color="black", marker="|", s=50)
        axes.axhspan(
            means["chosen"].argmax() - 0.5, means["chosen"].argmax() + 0.5, color="0.88", zorder=0
        )
        labels = [describe_point(str(row.Index)) + mark(row) for row in means.itertuples()]
        axes.set_yticks(places, labels)
        axes.set_ylim(len(means) - 0.5, -0.5)
    key = {
        "holdout": Line2D([], [], color=COLOURS[6], marker="o", linestyle=""),
        "test": Line2D(
            [], [], color="black", marker="|", markersize=8, markeredgewidth=1, linestyle=""
        ),
        "chosen": Line2D([], [], color="0.88", linewidth=8),
    }
    return sheet.finish("Mean final accuracy (%)", "", key)
