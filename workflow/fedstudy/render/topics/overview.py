"""overview.txt: the short tables of accuracy that end the command's output."""

from fedstudy.analysis.results import Results
from fedstudy.render.experiment import ExperimentResults, experiments
from fedstudy.render.formats.table import Table, percent, texts
from fedstudy.render.marks import caveats, mark

TERMINAL_COLUMNS = 4


def overview(results: Results) -> str:
    tables = []
    for experiment in experiments(results):
        tables.append(_table(experiment, "accuracy", "Final accuracy"))
        if experiment.summary["personalised"].any():
            tables.append(_table(experiment, "client_accuracy", "Client accuracy"))
    narrow = [one for table in tables for one in table.narrowed(TERMINAL_COLUMNS)]
    return "".join(f"{table.as_text()}\n\n" for table in narrow)


def _table(experiment: ExperimentResults, metric: str, words: str) -> Table:
    columns = ["Strategy"]
    rows = {label: texts(label) for label in experiment.axis("strategy")}
    for labels, rivals in experiment.summary.groupby(experiment.setting, sort=False):
        columns.append(" ".join(labels))
        for row in rivals.itertuples():
            rows[row.strategy] += texts(
                percent(rivals.loc[row.Index, f"{metric}_mean"]) + mark(row)
            )
    return Table(
        name=experiment.table_name(metric),
        caption=f"{words} in % ({experiment.title}). {experiment.over_seeds}.",
        columns=columns,
        blocks=[list(rows.values())],
        labels=1,
        notes=caveats(experiment.results, experiment.summary),
    )
