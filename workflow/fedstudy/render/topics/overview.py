"""overview.txt: the short tables of scores that end the command's output."""

from fedstudy.analysis.results import Results
from fedstudy.render.experiment import ExperimentResults, experiments
from fedstudy.render.formats.table import Table, percent, texts
from fedstudy.render.incomplete import notice
from fedstudy.render.marks import caveats, mark
from fedstudy.render.topics import values
from fedstudy.render.topics.attacks import SUCCESS

TERMINAL_COLUMNS = 4


def overview(results: Results) -> str:
    tables = []
    for experiment in experiments(results):
        if experiment.listed:
            tables.append(values.table(experiment))
            continue
        tables.append(_table(experiment, "score", "Final"))
        if experiment.summary["personalised"].any():
            tables.append(_table(experiment, "client_score", "Client"))
        if SUCCESS in experiment.summary and experiment.summary[SUCCESS].notna().any():
            tables.append(_backdoor_table(experiment))
    paragraphs = [*(table.as_text(TERMINAL_COLUMNS) for table in tables), notice(results)]
    return "".join(f"{text}\n\n" for text in paragraphs if text)


def _table(experiment: ExperimentResults, metric: str, words: str) -> Table:
    scores = experiment.scores
    columns = ["Strategy"]
    rows = {label: texts(label) for label in experiment.axis("strategy")}
    entries = {}
    for row in experiment.summary.itertuples():
        cell = tuple(getattr(row, name) for name in (*experiment.setting, "strategy"))
        entries[cell] = scores.text(row, getattr(row, f"{metric}_mean")) + mark(row, metric)
    for labels in experiment.settings:
        columns.append(" ".join(labels))
        for strategy in rows:
            rows[strategy] += texts(entries.get((*labels, strategy), ""))
    return Table(
        name=experiment.table_name(metric),
        caption=f"{words} {scores.in_unit} ({experiment.title}). {experiment.over_seeds}.",
        columns=columns,
        blocks=[list(rows.values())],
        labels=1,
        notes=[
            *scores.notes,
            *caveats(experiment.results, experiment.summary, may_show_times=False),
        ],
    )


def _backdoor_table(experiment: ExperimentResults) -> Table:
    """A backdoor barely moves the score, so the first table alone would pass it for harmless."""
    attacked = experiment.summary.dropna(subset=SUCCESS)
    settings = attacked[experiment.setting].agg(" ".join, axis="columns").rename("setting")
    cells = attacked.groupby(["strategy", settings], sort=False)
    success = cells[SUCCESS].first().unstack(sort=False)
    return Table(
        name=experiment.table_name("backdoor"),
        caption=f"The backdoor's success in % ({experiment.title}). Lower is better.",
        columns=["Strategy", *success.columns],
        blocks=[[texts(label, *map(percent, row)) for label, row in success.iterrows()]],
        labels=1,
    )
