"""The table that method papers print: methods down, settings across, mean ± standard deviation."""

from itertools import product

import pandas as pd

from fedstudy.render.experiment import ExperimentResults
from fedstudy.render.formats.table import Row, Table, Text, texts
from fedstudy.render.marks import caveats, has_personalised_method, mark, may_lead
from fedstudy.render.scores import Scores, best_of

MOST_COLUMNS = 6
# Where a strategy is personalised, there is a block for each of these, by its column of scores.
TESTED = {"score": "Global", "client_score": "Clients' own"}
MISSING_NOTE = "An empty cell lacks a run, and nothing that it competes with is bold."
Labels = dict[str, str]  # by their columns in summary.csv


def table(experiment: ExperimentResults) -> Table:
    datasets = experiment.axis("dataset")
    distributions = experiment.axis("distribution")
    columns = [
        (distribution, {"dataset": dataset, "distribution": distribution})
        for dataset, distribution in product(datasets, distributions)
    ]
    return comparison(
        experiment,
        name=experiment.table_name("methods"),
        caption=f"Final test {experiment.scores.in_unit} ({experiment.title})",
        down=["attack"] if "attack" in experiment.setting else [],
        across=columns,
        groups=[(experiment.scores.dataset_heading(one), len(distributions)) for one in datasets],
    )


def comparison(
    experiment: ExperimentResults,
    name: str,
    caption: str,
    down: list[str],
    across: list[tuple[str, Labels]],
    groups: list[tuple[str, int]],
) -> Table:
    """A row for each strategy, in a block for each combination of the labels named in `down`.

    `across` has each column's heading, and the labels that select its cells.
    """
    summary = experiment.summary
    has_own_models = has_personalised_method(summary)
    headings = [*(["Model"] if has_own_models else []), *map(str.capitalize, down)]
    blocks = []
    for score in TESTED if has_own_models else ["score"]:
        for labels in product(*map(experiment.axis, down)):
            block = dict(zip(down, labels, strict=True))
            columns = [_column(experiment, block | selects, score) for _, selects in across]
            repeated = [TESTED[score], *labels] if has_own_models else labels
            blocks.append(
                [
                    [*texts(*repeated, strategy), *cells]
                    for strategy, *cells in zip(experiment.strategies, *columns, strict=True)
                ]
            )
    spread = " ± standard deviation" if len(experiment.seeds) > 1 else ""
    within = " within a block" if len(blocks) > 1 else ""
    notes = [f"{experiment.over_seeds}{spread}."]
    if len(experiment.strategies) > 1:
        notes.append(f"The best of each column{within} is in bold.")
    notes += [*experiment.scores.notes, *caveats(experiment.results, summary, may_show_times=False)]
    if not experiment.is_whole:
        notes.append(MISSING_NOTE)
    return Table(
        name=name,
        caption=caption,
        columns=[*headings, "Strategy", *(heading for heading, _ in across)],
        blocks=blocks,
        labels=len(headings) + 1,
        repeated=len(headings),
        groups=groups,
        notes=notes,
        most_across=MOST_COLUMNS,
    )


def _column(experiment: ExperimentResults, labels: Labels, score: str) -> Row:
    """Each strategy's entry in the one setting that has these labels."""
    summary = experiment.summary
    rivals = summary[(summary[list(labels)] == list(labels.values())).all(axis=1)]
    scores = experiment.scores
    is_whole = len(rivals) == len(experiment.strategies)
    best = leaders(rivals, scores, score) if is_whole and len(rivals) > 1 else []
    entries = dict.fromkeys(experiment.strategies, Text(""))
    for row in rivals.itertuples():
        mean, std = getattr(row, f"{score}_mean"), getattr(row, f"{score}_std")
        text = scores.spread(row, mean, std) + mark(row, score)
        entries[row.strategy] = Text(text, row.strategy in best)
    return list(entries.values())


def leaders(rivals: pd.DataFrame, scores: Scores, score: str) -> list[str]:
    """The strategies with a setting's best mean. Means that print alike are equally good."""
    means = rivals[may_lead(rivals, score)].set_index("strategy")[f"{score}_mean"].dropna()
    if means.empty:
        return []
    setting = rivals.iloc[0]
    best = scores.text(setting, best_of(scores.of(setting), means))
    return [label for label, mean in means.items() if scores.text(setting, mean) == best]
