"""The few plain sentences that open the report. Their length does not grow with the study."""

from collections import Counter
from collections.abc import Iterable

from fedstudy.analysis.comparisons import BASELINE, BETTER, TIED, UNRESOLVED, WORSE
from fedstudy.analysis.contrast import FEWEST_SEEDS
from fedstudy.analysis.results import SETTING
from fedstudy.render.experiment import ExperimentResults
from fedstudy.render.formats.words import counted, listed
from fedstudy.render.marks import has_personalised_method, may_lead
from fedstudy.render.topics.methods import leaders

MOST_NAMES = 3
VERDICTS = (BETTER, WORSE, TIED, UNRESOLVED)


def opening(experiment: ExperimentResults) -> list[str]:
    # Where some clients use models of their own, only the clients' scores compare all strategies.
    of = "client_" if has_personalised_method(experiment.summary) else ""
    sentences = [
        _missing(experiment),
        _best(experiment, f"{of}score"),
        _evidence(experiment, f"{of}verdict"),
        _broken(experiment),
    ]
    return list(filter(None, sentences))


def names(labels: Iterable[str], most: int = MOST_NAMES) -> str:
    """Such as "A, B and 7 others"."""
    labels = list(labels)
    if len(labels) > most:
        labels = [*labels[: most - 1], f"{len(labels) - most + 1} others"]
    return listed(labels)


def _missing(experiment: ExperimentResults) -> str:
    missing = experiment.cells - len(experiment.summary)
    if not missing:
        return ""
    return (
        f"Runs are missing from {missing:,} of {counted(experiment.cells, 'cell')}. Such a cell is "
        "empty, and its setting names no best strategy."
    )


def _best(experiment: ExperimentResults, score: str) -> str:
    scores = experiment.scores
    summary = experiment.summary
    settings = [rivals for _, rivals in summary.groupby(SETTING, sort=False)]
    whole = [rivals for rivals in settings if len(rivals) == len(experiment.strategies)]
    wins = Counter(label for rivals in whole for label in leaders(rivals, scores, score))
    if not wins:
        return "Every row is marked, so none leads." if whole else ""
    what = scores.words + (" of the clients' own models" if score == "client_score" else "")
    if experiment.cells == len(experiment.strategies):  # there is one setting
        row = summary[summary["strategy"] == next(iter(wins))].iloc[0]
        value = scores.with_unit(row, row[f"{score}_mean"])
        text = f"{names(wins)} {'has' if len(wins) == 1 else 'have'} the best mean {what}: {value}."
        if len(summary) == 1:
            text = f"The mean {what} of {names(wins)} is {value}."
    elif len(experiment.strategies) == 1:
        text = f"The only strategy is {names(wins)}, so there is nothing to compare it with."
    else:
        (first, most), *others = wins.most_common(MOST_NAMES)
        noun = "setting" if experiment.is_whole else "whole setting"
        parts = [f"{first} has the best mean {what} in {most} of {counted(len(whole), noun)}"]
        parts += [f"{label} in {count}" for label, count in others]
        if len(wins) > MOST_NAMES:
            parts.append(f"{counted(len(wins) - MOST_NAMES, 'other')} in at least one")
        text = f"{listed(parts)}."
        if wins.total() > len(whole):
            text += " A tie counts for each."
    return text if may_lead(summary, score).all() else f"{text} Marked results do not compete."


def _evidence(experiment: ExperimentResults, verdict: str) -> str:
    rows = experiment.summary
    if verdict not in rows or not rows[verdict].isin(VERDICTS).any():
        return ""
    seeds = counted(len(experiment.seeds), "seed")
    if len(experiment.seeds) < FEWEST_SEEDS:
        return f"With {seeds}, any difference may be chance: a verdict needs {FEWEST_SEEDS}."
    baseline = names(rows.loc[rows[verdict] == BASELINE, "strategy"].unique())
    start = f"Tested against {baseline} over {seeds}"
    is_pooled = verdict == "verdict" and "pooled" in experiment.tables() and experiment.is_whole
    if is_pooled:
        rows = experiment.pooled
        start += " and all settings together"
    found = {name: rows.loc[rows[verdict] == name, "strategy"] for name in VERDICTS}
    if is_pooled or experiment.cells == len(experiment.strategies):
        parts = [
            f"{names(labels)} {'is' if len(labels) == 1 else 'are'} {words}"
            for words, labels in found.items()
            if len(labels)
        ]
        text = f"{start}, {'; '.join(parts)}."
    else:
        counts = [f"{len(labels)} {words}" for words, labels in found.items()]
        text = f"{start}, one setting at a time, the verdicts are {listed(counts)}."
    if len(found[UNRESOLVED]):
        text += " Unresolved means that these seeds cannot tell."
    return text


def _broken(experiment: ExperimentResults) -> str:
    broken = experiment.summary[experiment.summary["is_broken"]]
    if broken.empty:
        return ""
    runs = counted(int((broken["diverged"] + broken["collapsed"]).sum()), "run")
    return f"{runs} of {names(broken['strategy'].unique())} diverged or collapsed, marked †."
