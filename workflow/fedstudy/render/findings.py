"""What the results say, in sentences that are generated from them."""

from collections.abc import Iterator

import pandas as pd

from fedstudy.render.companion_tables import WEAK_EPSILON
from fedstudy.render.contents import Contents
from fedstudy.render.experiment import Experiment
from fedstudy.render.formats.table import counted, percent, upper_bound

MOST_SETTINGS = 8


def findings(contents: Contents) -> Iterator[tuple[str, list[str]]]:
    """Headline sentences, each with its details."""
    summary, study = contents.results.summary, contents.results.study
    if contents.claims is not None:
        whole = contents.claims[contents.claims["part"] == ""].itertuples()
        verdicts = [f"Claim {row.claim} ({row.verdict}): {row.statement}." for row in whole]
        yield "The paper's claims, under our assumed settings:", verdicts
    for experiment in contents.experiments:
        yield _headline(experiment), list(_leaders(experiment))
    if diverged := summary["diverged"].sum():
        names = ", ".join(summary.loc[summary["diverged"] > 0, "strategy"].unique())
        yield (
            f"{counted(diverged, 'run')} diverged ({names}), counted in the means and marked †.",
            [],
        )
    if len(epsilons := summary["epsilon"].dropna()):
        weak = (
            " That is enormous, and promises next to nothing."
            if epsilons.min() > WEAK_EPSILON
            else ""
        )
        yield f"The lowest ε is {upper_bound(epsilons.min())}, at δ = {study.delta:g}.{weak}", []


def _headline(experiment: Experiment) -> str:
    verdicts, baseline = (
        experiment.summary["verdict"].value_counts(),
        experiment.axis("strategy")[0],
    )
    better, worse, unresolved = (
        verdicts.get(name, 0) for name in ("better", "worse", "unresolved")
    )
    if not better + worse + unresolved:
        return f"Experiment {experiment.title}."
    return (
        f"Experiment {experiment.title}. Compared with {baseline} over "
        f"{counted(len(experiment.seeds), 'seed')}: {better} better, {worse} worse, {unresolved} "
        "unresolved."
    )


def _leaders(experiment: Experiment) -> Iterator[str]:
    settings = list(experiment.summary.groupby(experiment.setting, sort=False))
    for labels, rivals in settings[:MOST_SETTINGS]:
        yield f"{', '.join(labels)}: {_leader(rivals)}."
    if len(settings) > MOST_SETTINGS:
        yield f"The tables give the other {counted(len(settings) - MOST_SETTINGS, 'setting')}."


def _leader(rivals: pd.DataFrame) -> str:
    sound = rivals[rivals["diverged"] == 0]
    if sound.empty:
        return "every strategy has a diverged run"
    leaders = sound[sound["rank"] == sound["rank"].min()]
    best, names = leaders.iloc[0], " and ".join(leaders["strategy"])
    among = "" if len(sound) == len(rivals) else " of those that never diverged"
    text = f"the highest mean accuracy{among} is {percent(best['accuracy_mean'])}%, by {names}"
    if best["difference"] > 0:
        outcome = "resolved" if best["verdict"] == "better" else "unresolved"
        text += (
            f"; the lead of {percent(best['difference'])} points over {best['baseline']} is "
            f"{outcome}"
        )
    return text
