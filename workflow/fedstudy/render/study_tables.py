"""Tables about the study as a whole: its set-up, the paper's claims, and other people's numbers."""

import json
import math
from collections.abc import Iterator
from typing import Any

import pandas as pd

from fedstudy.analysis.results import CELL, Results
from fedstudy.analysis.statistics import LEVEL
from fedstudy.core.locations import REFERENCE
from fedstudy.render.experiment import Experiment, caveats
from fedstudy.render.formats.table import BLANK, Cell, Row, Table, cells, number, percent, spread
from fedstudy.study.fields import Section
from fedstudy.study.training import SGD_ONLY

PUBLISHED = {
    "accuracy": "Acc. (%)",
    "loss": "Loss",
    "agg_time": "Agg. (s)",
    "train_time": "Train (s)",
    "comm_time": "Comm. (s)",
}


def setup_table(results: Results) -> Table:
    study = results.study
    training = study.training.model_dump(exclude_none=True)
    if training.get("optimizer") != "sgd":
        training = {key: value for key, value in training.items() if value or key not in SGD_ONLY}
    general = study.model_dump(
        include={"seeds", "participation", "delta", "network"}, exclude_none=True
    )
    blocks = [[cells("Study", "", _words(general))], [cells("Training", "", _words(training))]]
    for axis in ("datasets", "distributions", "attacks", "strategies", "experiments"):
        rows: dict[str, Section] = getattr(study, axis)
        if axis != "attacks" or list(rows) != ["none"]:
            blocks.append(
                [cells(axis.capitalize(), label, _settings(row)) for label, row in rows.items()]
            )
    return Table("study.setup", "Set-up", ["", "Label", "Settings"], blocks, labels=3, repeated=1)


def _settings(row: Section) -> str:
    """Without what is empty, except among a plug-in's own arguments."""
    given = row.model_dump(exclude_none=True, exclude={"path"})
    return _words(
        {key: v for key, v in given.items() if v not in ({}, [])} | (row.model_extra or {})
    )


def _words(value: Any) -> str:
    if isinstance(value, dict):
        texts = {
            key: f"({_words(v)})" if isinstance(v, dict) else _words(v) for key, v in value.items()
        }
        return "; ".join(text if key == "kind" else f"{key} {text}" for key, text in texts.items())
    if isinstance(value, list):
        return ", ".join(map(_words, value)) or "[]"
    if isinstance(value, bool) or value is None:
        return json.dumps(value)
    return f"{value:g}" if isinstance(value, float) else str(value)


def claims_table(results: Results, claims: pd.DataFrame) -> Table:
    def row_of(row: Any) -> Row:
        if not row.part:
            return [
                Cell(text, bold=True)
                for text in (str(row.claim), row.statement, row.verdict, "", "", "")
            ]
        if not row.weakest:
            return cells(row.part, row.statement, row.verdict, *[BLANK] * 3)
        value = number(row.mean, 2, signed=True) + (
            "" if math.isnan(row.std) else f" ± {number(row.std, 2)}"
        )
        value += f" {row.unit} (> {number(row.margin, 0)})"
        tally = f"{row.supported:.0f} / {row.contradicted:.0f} / {row.comparisons:.0f}"
        return cells(row.part, row.statement, row.verdict, row.weakest, value, tally)

    return Table(
        "study.claims",
        "The paper's claims, judged under our assumed settings",
        [
            "",
            "Claim",
            "Verdict",
            "Weakest comparison",
            "Mean ± s.d. (needs)",
            "For / against / all",
        ],
        [[row_of(row) for row in own.itertuples()] for _, own in claims.groupby("claim")],
        labels=4,
        notes=[
            f"Each comparison is a one-sided t-test at {LEVEL:.0%}, paired by seed. A part holds "
            "if all its comparisons are supported, and fails if one is contradicted after "
            "Bonferroni's correction. A failure is a difference under our assumptions, not an "
            "error of the paper's authors.",
            f"Judged on: {claims['judged_on'].iloc[0]}.",
            *caveats(results, results.summary),
        ],
    )


def outside_tables(experiment: Experiment) -> Iterator[Table]:
    published = experiment.results.optional("published")
    if published is not None and len(frame := experiment.summary.merge(published, on=CELL)):
        yield _published(experiment, frame)
    if (REFERENCE / "summary.csv").exists():
        reference = Results(REFERENCE)
        theirs = reference.summary.drop_duplicates("settings")[
            ["settings", "seeds", "accuracy_mean", "accuracy_std"]
        ]
        frame = experiment.summary.merge(theirs, on="settings", suffixes=("", "_reference"))
        if len(frame) and reference.provenance != experiment.results.provenance:
            yield _reference(experiment, frame, reference)


def _published(experiment: Experiment, frame: pd.DataFrame) -> Table:
    metrics = [metric for metric in PUBLISHED if frame[metric].notna().any()]

    def values(row: Any) -> Row:
        texts = []
        for metric in metrics:
            scale, places = (100, 2) if metric == "accuracy" else (1, 3)
            ours, theirs = scale * getattr(row, f"{metric}_mean"), scale * getattr(row, metric)
            texts += [
                number(ours, places),
                number(theirs, places),
                number(ours - theirs, places, signed=True),
            ]
        return cells(*texts)

    columns = ["Ours", "Given", "Diff."] * len(metrics)
    table = experiment.table(
        "published", "Ours beside the published values that you gave", columns, frame, values
    )
    table.groups.extend((PUBLISHED[metric], 3) for metric in metrics)
    return table


def _reference(experiment: Experiment, frame: pd.DataFrame, reference: Results) -> Table:
    def values(row: Any) -> Row:
        return cells(
            spread(row.accuracy_mean, row.accuracy_std),
            spread(row.accuracy_mean_reference, row.accuracy_std_reference),
            percent(row.accuracy_mean - row.accuracy_mean_reference, signed=True),
        )

    note = (
        "Only cells with the same settings and data. The reference has "
        f"{frame['seeds_reference'].max()} seeds and ran on "
        f"{', '.join(reference.provenance['hardware'])}."
    )
    columns = ["Yours (%)", "Reference (%)", "Difference"]
    return experiment.table(
        "reference",
        "Your accuracy beside fedstudy's reference results",
        columns,
        frame,
        values,
        note,
    )
