"""What the main tables leave out: spread, tests, further measures, privacy, attacks and tuning."""

import json
import math
from collections.abc import Iterator
from typing import Any

from fedstudy.analysis.results import CELL
from fedstudy.analysis.statistics import LEVEL
from fedstudy.analysis.summary import LAST_ROUNDS, TARGET_SHARE
from fedstudy.render.experiment import Experiment, caveats, mark
from fedstudy.render.formats.table import (
    BLANK,
    Cell,
    Row,
    Table,
    cells,
    interval,
    number,
    percent,
    spread,
    upper_bound,
)

WEAK_EPSILON = 10


def companion_tables(experiment: Experiment) -> Iterator[Table]:
    yield _statistics(experiment)
    yield _measures(experiment)
    yield _ranks(experiment)
    if any(experiment.study.strategies[label].clips for label in experiment.axis("strategy")):
        yield _privacy(experiment)
    if len(experiment.axis("attack")) > 1:
        yield _attacks(experiment)
    if (experiment.summary["tuned"] != "").any():
        yield _tuning(experiment)


def _statistics(experiment: Experiment) -> Table:
    def values(row: Any) -> Row:
        return cells(
            row.seeds,
            spread(row.accuracy_mean, row.accuracy_std),
            interval(row.accuracy_ci_low, row.accuracy_ci_high),
            percent(row.difference, signed=True),
            interval(row.difference_ci_low, row.difference_ci_high),
            "<0.001" if row.p_holm < 0.001 else number(row.p_holm, 3),
            row.verdict,
        )

    columns = [
        "Seeds",
        "Acc. ± s.d. (%)",
        "95% interval",
        "Difference",
        "95% interval",
        "p (Holm)",
        "Verdict",
    ]
    note = (
        f"Differences are from {experiment.axis('strategy')[0]}, in points, paired by seed. "
        f"Intervals are Student's t, uncorrected. A difference is unresolved unless p < {LEVEL} "
        "after Holm's correction within its block; that is not a tie. One seed, or seeds that "
        "agree exactly, give no interval."
    )
    return experiment.table(
        "statistics",
        "Final accuracy against the baseline",
        columns,
        experiment.summary,
        values,
        note,
    )


def _measures(experiment: Experiment) -> Table:
    network = experiment.study.network

    def values(row: Any) -> Row:
        missed = BLANK if math.isnan(row.target) else f"({row.reached_target} of {row.seeds})"
        return cells(
            *map(
                percent,
                (
                    row.last_accuracy_mean,
                    row.balanced_accuracy_mean,
                    row.worst_client_accuracy_mean,
                    row.target,
                ),
            ),
            number(row.rounds_to_target_mean, 1) if row.reached_target == row.seeds else missed,
            number(row.bytes_to_target_mean / 1e6, 1),
            *([number(row.modelled_time_mean, 3)] if network else []),
        )

    columns = [
        "Last (%)",
        "Balanced (%)",
        "Worst client (%)",
        "Target (%)",
        "Rounds to it",
        "MB to it",
    ]
    notes = [
        f"{experiment.over_seeds}. Last is the accuracy over the last {LAST_ROUNDS} rounds. The "
        "worst client's is on its holdout. Unless a dataset sets one, the target is "
        f"{TARGET_SHARE:.0%} of the baseline's final accuracy; where not all seeds reached it, "
        "brackets say how many did."
    ]
    if network:
        columns.append("Modelled transfer (s)")
        notes.append(
            "Transfer time per round is modelled, not measured: the recorded bytes at "
            f"{network.mbps:g} Mbit/s per client, with {network.latency_ms:g} ms each way."
        )
    return experiment.table(
        "measures", "Further measures", columns, experiment.summary, values, *notes
    )


def _ranks(experiment: Experiment) -> Table:
    ranks = experiment.summary.groupby("strategy", sort=False).agg(
        mean=("rank", "mean"),
        best=("rank", "min"),
        worst=("rank", "max"),
        diverged=("diverged", "sum"),
    )
    rows = [
        cells(row.Index + mark(row), number(row.mean, 2), f"{row.best:g}", f"{row.worst:g}")
        for row in ranks.sort_values("mean", kind="stable").itertuples()
    ]
    return Table(
        f"{experiment.name}.ranks",
        f"Rank by mean accuracy, across settings ({experiment.title})",
        ["Strategy", "Mean rank", "Best", "Worst"],
        [rows],
        labels=1,
        notes=[
            f"Datasets: {', '.join(experiment.axis('dataset'))}.",
            "Ranks ignore the size and the uncertainty of differences.",
            *caveats(experiment.results, experiment.summary),
        ],
    )


def _privacy(experiment: Experiment) -> Table:
    study = experiment.study
    norms = experiment.final.groupby(CELL)[["clip_norm", "update_norm"]].mean(skipna=False)
    frame = experiment.summary.join(norms, on=CELL)
    frame = frame[[study.strategies[label].clips for label in frame["strategy"]]]

    def values(row: Any) -> Row:
        epsilon = "none" if math.isnan(row.epsilon) else upper_bound(row.epsilon)
        return cells(
            percent(row.accuracy_mean),
            epsilon,
            number(row.clip_norm, 3),
            number(row.update_norm, 3),
        )

    notes = [
        f"ε is for a client's whole data, at δ = {study.delta:g}, with no credit for sampling. "
        "Norms are the last round's."
    ]
    if (frame["epsilon"] > WEAK_EPSILON).any():
        notes.append(
            f"An ε above {WEAK_EPSILON} is enormous: it promises next to nothing. Useful privacy "
            "needs far more clients."
        )
    if frame["epsilon"].isna().any():
        notes.append(
            "Flower's adaptive clipping has no ε: its weights and noise do not meet the analysis."
        )
    if (frame["tuned"] != "").any():
        notes.append("ε does not cover the choice made by tuning.")
    columns = ["Acc. (%)", "ε", "Clip norm", "Median update norm"]
    return experiment.table("privacy", "Differential privacy", columns, frame, values, *notes)


def _attacks(experiment: Experiment) -> Table:
    blocks = []
    for labels, block in experiment.summary.groupby(["dataset", "distribution"], sort=False):
        safest = block.groupby("strategy")["accuracy_mean"].min().max()
        rows = []
        for strategy, own in block.groupby("strategy", sort=False):
            worst = own["accuracy_mean"].min()
            each = (percent(row.accuracy_mean) + mark(row) for row in own.itertuples())
            rows.append(
                [*cells(*labels, strategy, *each), Cell(percent(worst), bold=worst == safest)]
            )
        blocks.append(rows)
    return Table(
        f"{experiment.name}.attacks",
        f"Final accuracy in % under each attack ({experiment.title})",
        ["Dataset", "Distribution", "Strategy", *experiment.axis("attack"), "Worst case"],
        blocks,
        labels=3,
        repeated=2,
        notes=[
            f"{experiment.over_seeds}. The best worst case is in bold.",
            *caveats(experiment.results, experiment.summary),
        ],
    )


def describe_point(tuned: str) -> str:
    return (
        ", ".join(f"{key} = {value}" for key, value in json.loads(tuned).items())
        if tuned
        else BLANK
    )


def _tuning(experiment: Experiment) -> Table:
    tuning = experiment.results.optional("tuning")
    assert tuning is not None
    means = tuning.groupby([*CELL, "tuned"])[["holdout_accuracy", "accuracy"]].mean()
    extremes = means.groupby(CELL)["accuracy"].agg(lowest="min", highest="max")
    frame = experiment.summary.join(means, on=[*CELL, "tuned"], how="inner").join(extremes, on=CELL)

    def values(row: Any) -> Row:
        return cells(
            describe_point(row.tuned),
            *map(percent, (row.holdout_accuracy, row.accuracy, row.lowest, row.highest)),
        )

    columns = ["Chosen", "Holdout (%)", "Test (%)", "Grid's lowest", "Grid's highest"]
    note = (
        "Chosen by mean accuracy on the clients' holdout data. The test set plays no part in the "
        "choice."
    )
    return experiment.table("tuning", "Tuned settings", columns, frame, values, note)
