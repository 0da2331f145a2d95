"""Further measures of the final model, and what it cost to reach a target score."""

import math
from typing import Any

from fedstudy.analysis.measures import TARGET_SHARE
from fedstudy.analysis.scores import ACCURACY
from fedstudy.core.metrics import METRICS
from fedstudy.render.experiment import ExperimentResults
from fedstudy.render.formats.table import BLANK, Row, Table, number, percent, texts
from fedstudy.render.formats.units import heading

ACCURACIES = {
    "accuracy": "Accuracy",  # unless it is the score
    "balanced_accuracy": "Balanced",
    "client_accuracy": "Client",
    "worst_client_accuracy": "Worst client",
}


def table(experiment: ExperimentResults) -> Table:
    summary = experiment.summary
    network = experiment.study.network
    measured = [name for name in ACCURACIES if summary[f"{name}_mean"].notna().any()]
    scores = experiment.scores
    names = dict(ACCURACIES)
    share = f"{TARGET_SHARE:.0%} of the baseline's final accuracy"
    target = f"Unless a dataset sets one, the target is {share}"
    if scores.common.name == ACCURACY:
        measured.remove(ACCURACY)
    else:
        names |= {name: f"{names[name]} acc." for name in names if name != ACCURACY}
        target = (
            f"The target {scores.words} lies {TARGET_SHARE:.0%} of the way from a constant "
            "answer's to the baseline's"
        )
        target += f", or for accuracy at {share}" if scores.is_mixed else ""

    def values(row: Any) -> Row:
        return texts(
            *(percent(summary.loc[row.Index, f"{name}_mean"]) for name in measured),
            scores.text(row, row.target),
            _rounds_to_target(row),
            number(row.bytes_to_target_mean / 1e6, 1),
            *([number(row.modelled_time_mean, 3)] if network else []),
        )

    columns = [heading(names[name], METRICS[name]) for name in measured]
    columns += [scores.heading("Target"), "Rounds to it", "MB to it"]
    notes = [
        f"{experiment.over_seeds}.",
        *(f"{names[name]}: {METRICS[name].meaning}." for name in measured),
        f"{target}; where not all seeds reached it, brackets say how many did.",
    ]
    if network:
        columns.append(heading("Modelled transfer", METRICS["modelled_time"]))
        notes.append(
            "Transfer time per round is modelled, not measured: the recorded bytes at "
            f"{network.mbps:g} Mbit/s per client, with {network.latency_ms:g} ms each way."
        )
    return experiment.table("measures", "Further measures", columns, summary, values, *notes)


def _rounds_to_target(row: Any) -> str:
    if math.isnan(row.target):
        return BLANK
    if row.reached_target < row.seeds:
        return f"({row.reached_target} of {row.seeds})"
    return number(row.rounds_to_target_mean, 1)
