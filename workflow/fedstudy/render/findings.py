"""What the results say, in sentences that are generated from them."""

from collections.abc import Iterator

import pandas as pd

from fedstudy.analysis.comparisons import BETTER, TIED
from fedstudy.analysis.privacy import terms_of
from fedstudy.core.metrics import FRACTION
from fedstudy.render.contents import Contents, Finding
from fedstudy.render.experiment import ExperimentResults
from fedstudy.render.formats.table import upper_bound
from fedstudy.render.formats.words import counted
from fedstudy.render.incomplete import notice
from fedstudy.render.marks import may_lead, proximal_notes
from fedstudy.render.opening import VERDICTS, names
from fedstudy.render.scores import Scores
from fedstudy.render.topics.privacy import WEAK_EPSILON

MOST_SETTINGS = 8
EXTREMES = {"higher": "highest", "lower": "lowest"}
MOST_NAMES = 8


def findings(contents: Contents) -> Iterator[Finding]:
    summary = contents.results.summary
    if incomplete := notice(contents.results):
        yield incomplete, []
    yield from contents.additions.findings
    for experiment in contents.experiments:
        yield _headline(experiment), [*_pooled(experiment), *_leaders(experiment)]
    for note in proximal_notes(contents.results.study, summary["strategy"]):
        yield note, []
    for fate in ("diverged", "collapsed"):
        if count := summary[fate].sum():
            labels = names(summary.loc[summary[fate] > 0, "strategy"].unique(), MOST_NAMES)
            yield (
                f"{counted(count, 'run')} {fate} ({labels}), counted in the means and marked †.",
                [],
            )
    cells = pd.concat(experiment.summary for experiment in contents.experiments)
    if len(trivial := cells[cells["is_trivial"]]):
        labels = names(trivial["strategy"].unique(), MOST_NAMES)
        text = f"No better than one constant answer, and marked ¶: {counted(len(trivial), 'row')}"
        yield f"{text} ({labels}).", []
    if summary["epsilon"].notna().any():
        best = summary.loc[summary["epsilon"].idxmin()]
        lowest = best["epsilon"]
        terms = terms_of(contents.results.study, best["experiment"])
        text = f"The lowest ε is {upper_bound(lowest)}. It protects {terms}."
        if lowest > WEAK_EPSILON:
            text += " That is enormous, and promises next to nothing."
        yield text, []


def _headline(experiment: ExperimentResults) -> str:
    text = f"Experiment {experiment.title}."
    verdicts = experiment.summary["verdict"]
    if not verdicts.isin(VERDICTS).any():
        return text
    counts = ", ".join(f"{(verdicts == verdict).sum()} {verdict}" for verdict in VERDICTS)
    seeds = counted(len(experiment.seeds), "seed")
    return f"{text} Compared with {experiment.baseline} in each setting, over {seeds}: {counts}."


def _pooled(experiment: ExperimentResults) -> Iterator[str]:
    compared = experiment.pooled[experiment.pooled["verdict"].isin(VERDICTS)]
    if "pooled" in experiment.tables() and len(compared):
        groups = compared.groupby("verdict", sort=False)["strategy"]
        verdicts = "; ".join(
            f"{verdict}: {names(labels, MOST_NAMES)}" for verdict, labels in groups
        )
        yield f"Pooled over the settings, {verdicts}."


def _leaders(experiment: ExperimentResults) -> Iterator[str]:
    columns = ["experiment", *experiment.setting] if experiment.listed else experiment.setting
    settings = list(experiment.summary.groupby(columns, sort=False))
    scores = experiment.scores
    for labels, rivals in settings[:MOST_SETTINGS]:
        leaders = "some of its runs are missing"
        if len(rivals) == len(experiment.strategies):
            leaders = _leader(rivals, scores) + _personalised_leader(rivals, scores)
        yield f"{', '.join(labels)}: {leaders}."
    if len(settings) > MOST_SETTINGS:
        yield f"The tables give the other {counted(len(settings) - MOST_SETTINGS, 'setting')}."


def _leader(rivals: pd.DataFrame, scores: Scores) -> str:
    competing = rivals[rivals["competes"]]
    if competing.empty:
        return "every row is marked, so no global model leads"
    leaders = competing[competing["rank"] == competing["rank"].min()]
    best = leaders.iloc[0]
    among = "" if len(competing) == len(rivals) else " of the rows without a mark"
    metric = scores.of(best)
    text = f"the {EXTREMES[metric.better]} mean {metric.words}{among} is "
    text += scores.with_unit(best, best["score_mean"])
    text += f", by {names(leaders['strategy'], MOST_NAMES)}"
    if metric.sign * best["difference"] > 0:
        outcome = {BETTER: "resolved", TIED: "a tie"}.get(best["verdict"], "unresolved")
        lead = scores.text(best, abs(best["difference"]))
        lead += " points" if metric.unit == FRACTION else ""
        text += f"; the lead of {lead} over {best['baseline']} is {outcome}"
    return text


def _personalised_leader(rivals: pd.DataFrame, scores: Scores) -> str:
    measured = rivals[may_lead(rivals, "client_score")]
    measured = measured.dropna(subset="client_score_mean")
    if measured.empty or not rivals["personalised"].any():
        return ""
    metric = scores.of(measured.iloc[0])
    best = measured.loc[(metric.sign * measured["client_score_mean"]).idxmax()]
    value = scores.with_unit(best, best["client_score_mean"])
    return (
        f"; the {EXTREMES[metric.better]} client {metric.words} is {value}, by {best['strategy']}"
    )
