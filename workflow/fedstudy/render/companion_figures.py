"""Figures for the axes that only some studies have: privacy, attacks, alpha and tuning."""

from collections.abc import Iterator
from functools import partial
from textwrap import fill

import numpy as np
import seaborn as sns
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from fedstudy.render.companion_tables import describe_point
from fedstudy.render.experiment import Experiment, mark
from fedstudy.render.formats.canvas import (
    COLOURS,
    Picture,
    Sheet,
    Styles,
    key_entry,
    log_scale,
    plot_band,
)
from fedstudy.render.main_figures import across, bands, in_percent
from fedstudy.render.outline import Outline
from fedstudy.study.distributions import Dirichlet


def companion_pictures(experiment: Experiment) -> Iterator[Picture]:
    name, title, study = experiment.name, experiment.title, experiment.study
    rounds, summary, setting = experiment.rounds, experiment.summary, experiment.setting
    styles, wide = Styles(study), across(experiment)

    clipping = [label for label, row in study.strategies.items() if row.clips]
    if len(clipped := rounds[rounds["strategy"].isin(clipping) & (rounds["round"] > 0)]):
        caption = (
            "The clip norm beside the median update norm, which adaptive clipping should track "
            f"({title}). {bands(experiment, can_end=True)}"
        )
        yield Picture(
            f"clipping-{name}", caption, partial(_clipping, styles), clipped, setting, wide
        )

    if "epsilon" in Outline(study, experiment.label).figures():
        caption = (
            f"Final accuracy against ε at δ = {study.delta:g} ({title}). Level lines have no "
            "finite ε."
        )
        yield Picture(f"epsilon-{name}", caption, partial(_epsilon, styles), summary, setting, wide)

    if len(experiment.axis("attack")) > 1:
        caption = f"Mean final accuracy in % under each attack ({title}). † marks a diverged run."
        by, height = ["dataset", "distribution"], 0.7 + 0.22 * len(experiment.axis("strategy"))
        maps = 1 if len(experiment.axis("attack")) > 4 else 2
        yield Picture(f"attacks-{name}", caption, _attacks, summary, by, maps, height)

    alphas = {
        label: row.alpha for label, row in study.distributions.items() if isinstance(row, Dirichlet)
    }
    skewed = in_percent(experiment.final)
    skewed = skewed.assign(alpha=skewed["distribution"].map(alphas)).dropna(subset="alpha")
    if skewed["alpha"].nunique() == skewed["distribution"].nunique() > 1:
        caption = (
            f"Final accuracy against the Dirichlet α; lower is more skewed ({title}). "
            f"{bands(experiment, can_end=False)}"
        )
        by = [column for column in setting if column != "distribution"]
        yield Picture(f"alpha-{name}", caption, partial(_alpha, styles), skewed, by)

    tuning = experiment.results.optional("tuning")
    if tuning is not None and len(tuning := experiment.own(tuning)):
        caption = f"Sensitivity to the tuned settings ({title}). The holdout alone decides."
        by = [*setting, "strategy"]
        height = 0.7 + 0.16 * min(60, tuning.groupby(by)["tuned"].nunique().max())
        yield Picture(f"tuning-{name}", caption, partial(_tuning, styles), tuning, by, 2, height)


def _strategy_key(styles: Styles, sheet: Sheet) -> dict[str, object]:
    return styles.handles(list(sheet.frame["strategy"].unique()))


def _clipping(styles: Styles, sheet: Sheet) -> Figure:
    dotted = {"linestyle": ":", "marker": "", "linewidth": 1.5}
    for axes, rows in sheet:
        for strategy, own in rows.groupby("strategy", sort=False):
            plot_band(axes, own, "round", "clip_norm", styles.lines[strategy])
            plot_band(axes, own, "round", "update_norm", styles.lines[strategy] | dotted)
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
        log_scale(axes, "y")
    key = _strategy_key(styles, sheet) | {
        "clip norm": key_entry("black", linestyle="-"),
        "median update norm": key_entry("black", linestyle=":"),
    }
    return sheet.finish("Round", "Norm (log scale)", key)


def _epsilon(styles: Styles, sheet: Sheet) -> Figure:
    for axes, rows in sheet:
        for row in rows.itertuples():
            style = styles.lines[row.strategy]
            if np.isfinite(row.epsilon):
                error, style = 100 * np.nan_to_num(row.accuracy_std), style | {"markersize": 6}
                axes.errorbar(row.epsilon, 100 * row.accuracy_mean, error, **style)
            else:
                axes.axhline(100 * row.accuracy_mean, **style)
        log_scale(axes, "x")
    x = "ε (log scale; lower is more private)"
    return sheet.finish(x, "Accuracy ± s.d. (%)", _strategy_key(styles, sheet))


def _attacks(sheet: Sheet) -> Figure:
    for axes, rows in sheet:
        strategies, attacks = rows["strategy"].unique(), rows["attack"].unique()
        table = rows.pivot(index="strategy", columns="attack").loc[strategies]
        accuracy, diverged = (
            table[name][attacks].to_numpy() for name in ("accuracy_mean", "diverged")
        )
        values = 100 * np.column_stack([accuracy, accuracy.min(axis=1)])
        marks = np.where(np.pad(diverged, ((0, 0), (0, 1))) > 0, "†", "")
        sns.heatmap(
            values, annot=np.char.mod("%.1f", values) + marks, fmt="", annot_kws={"fontsize": 7},
            vmin=0, vmax=100, cmap="Blues", cbar=False, linewidths=0.5, ax=axes,
            xticklabels=[fill(label, 12) for label in [*attacks, "Worst case"]],
            yticklabels=[fill(label, 30) for label in strategies],
        )  # fmt: skip
        axes.tick_params(rotation=0)
        axes.axvline(len(attacks), color="white", linewidth=5)
    return sheet.finish("Attack", "")


def _alpha(styles: Styles, sheet: Sheet) -> Figure:
    for axes, rows in sheet:
        for strategy, own in rows.groupby("strategy", sort=False):
            plot_band(axes, own, "alpha", "accuracy", styles.lines[strategy])
        log_scale(axes, "x")
    return sheet.finish("α (log scale)", "Accuracy (%)", _strategy_key(styles, sheet))


def _tuning(styles: Styles, sheet: Sheet) -> Figure:
    columns = ["holdout_accuracy", "accuracy", "chosen", "diverged"]
    for axes, rows in sheet:
        means = rows.groupby("tuned", sort=False)[columns].mean()
        colour, places = styles.colours[rows["strategy"].iloc[0]], np.arange(len(means))
        axes.scatter(100 * means["holdout_accuracy"], places, color=colour, s=28)
        axes.scatter(100 * means["accuracy"], places, color="black", marker="|", s=50)
        chosen = means["chosen"].argmax()
        axes.axhspan(chosen - 0.5, chosen + 0.5, color="0.88", zorder=0)
        axes.set_yticks(
            places, [describe_point(row.Index) + mark(row) for row in means.itertuples()]
        )
        axes.set_ylim(len(means) - 0.5, -0.5)
    key = {
        "holdout": key_entry(COLOURS[6], marker="o"),
        "test": key_entry("black", marker="|", markersize=8, markeredgewidth=1),
        "chosen": key_entry("0.88", linestyle="-", linewidth=8),
    }
    return sheet.finish("Mean final accuracy (%)", "", key)
