"""A study's accuracy beside that of the reference results, for cells that ran alike."""

from typing import Any

import pandas as pd

from fedstudy.analysis.results import Results
from fedstudy.core.locations import REFERENCE
from fedstudy.render.experiment import ExperimentResults, experiments
from fedstudy.render.formats.table import Row, Table, percent, spread, texts


def reference_tables(results: Results) -> list[Table]:
    if not (REFERENCE / "summary.csv").exists():
        return []
    reference = Results(REFERENCE)
    if reference.provenance == results.provenance:
        return []
    columns = ["settings", "seeds", "accuracy_mean", "accuracy_std"]
    theirs = reference.summary.drop_duplicates("settings")[columns]
    tables = []
    for experiment in experiments(results):
        shared = experiment.summary.merge(theirs, on="settings", suffixes=("", "_reference"))
        if len(shared):
            tables.append(_table(experiment, shared, reference))
    return tables


def _table(experiment: ExperimentResults, shared: pd.DataFrame, reference: Results) -> Table:
    def values(row: Any) -> Row:
        return texts(
            spread(row.accuracy_mean, row.accuracy_std),
            spread(row.accuracy_mean_reference, row.accuracy_std_reference),
            percent(row.accuracy_mean - row.accuracy_mean_reference, signed=True),
        )

    caption = "Your accuracy beside fedstudy's reference results"
    columns = ["Yours (%)", "Reference (%)", "Difference"]
    note = (
        "Only cells with the same data and the same values of every key. The reference has "
        f"{shared['seeds_reference'].max()} seeds and ran on "
        f"{', '.join(reference.provenance['hardware'])}."
    )
    return experiment.table("reference", caption, columns, shared, values, note)
