"""What the results say, in sentences that are generated from them."""

from collections.abc import Iterator

import pandas as pd

from fedstudy.analysis.comparisons import BETTER, TIED, UNRESOLVED, WORSE
from fedstudy.render.contents import Contents, Finding
from fedstudy.render.experiment import ExperimentResults
from fedstudy.render.formats.table import counted, percent, upper_bound
from fedstudy.render.topics.privacy import WEAK_EPSILON

MOST_SETTINGS = 8
VERDICTS = (BETTER, WORSE, TIED, UNRESOLVED)


def findings(contents: Contents) -> Iterator[Finding]:
    summary = contents.results.summary
    yield from contents.additions.findings
    for experiment in contents.experiments:
        yield _headline(experiment), [*_pooled(experiment), *_leaders(experiment)]
    for fate in ("diverged", "collapsed"):
        if count := summary[fate].sum():
            names = ", ".join(summary.loc[summary[fate] > 0, "strategy"].unique())
            yield (
                f"{counted(count, 'run')} {fate} ({names}), counted in the means and marked †.",
                [],
            )
    if summary["epsilon"].notna().any():
        lowest = summary["epsilon"].min()
        text = f"The lowest ε is {upper_bound(lowest)}, at δ = {contents.results.study.delta:g}."
        if lowest > WEAK_EPSILON:
            text += " That is enormous, and promises next to nothing."
        yield text, []


def _headline(experiment: ExperimentResults) -> str:
    text = f"Experiment {experiment.title}."
    verdicts = experiment.summary["verdict"]
    if not verdicts.isin(VERDICTS).any():
        return text
    counts = ", ".join(f"{(verdicts == verdict).sum()} {verdict}" for verdict in VERDICTS)
    baseline = experiment.summary["baseline"].iloc[0]
    seeds = counted(len(experiment.seeds), "seed")
    return f"{text} Compared with {baseline} in each setting, over {seeds}: {counts}."


def _pooled(experiment: ExperimentResults) -> Iterator[str]:
    compared = experiment.pooled[experiment.pooled["verdict"].isin(VERDICTS)]
    if "pooled" in experiment.tables() and len(compared):
        groups = compared.groupby("verdict", sort=False)["strategy"]
        verdicts = "; ".join(f"{verdict}: {', '.join(labels)}" for verdict, labels in groups)
        yield f"Pooled over the settings, {verdicts}."


def _leaders(experiment: ExperimentResults) -> Iterator[str]:
    settings = list(experiment.summary.groupby(experiment.setting, sort=False))
    for labels, rivals in settings[:MOST_SETTINGS]:
        yield f"{', '.join(labels)}: {_leader(rivals)}{_personalised_leader(rivals)}."
    if len(settings) > MOST_SETTINGS:
        yield f"The tables give the other {counted(len(settings) - MOST_SETTINGS, 'setting')}."


def _leader(rivals: pd.DataFrame) -> str:
    competing = rivals[rivals["competes"]]
    if competing.empty:
        return "every row is marked, so no global model leads"
    leaders = competing[competing["rank"] == competing["rank"].min()]
    best = leaders.iloc[0]
    among = "" if len(competing) == len(rivals) else " of the rows without a mark"
    text = f"the highest mean accuracy{among} is {percent(best['accuracy_mean'])}%"
    text += f", by {' and '.join(leaders['strategy'])}"
    if best["difference"] > 0:
        outcome = {BETTER: "resolved", TIED: "a tie"}.get(best["verdict"], "unresolved")
        lead = percent(best["difference"])
        text += f"; the lead of {lead} points over {best['baseline']} is {outcome}"
    return text


def _personalised_leader(rivals: pd.DataFrame) -> str:
    measured = rivals[~rivals["is_broken"] & ~rivals["reference"]]
    measured = measured.dropna(subset="client_accuracy_mean")
    if measured.empty or not rivals["personalised"].any():
        return ""
    best = measured.loc[measured["client_accuracy_mean"].idxmax()]
    accuracy = percent(best["client_accuracy_mean"])
    return f"; the highest client accuracy is {accuracy}%, by {best['strategy']}"
