"""A claim's pattern and verdict in words that fit into a sentence."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import pandas as pd

from fedstudy.render.formats.table import bounds, number, significant
from fedstudy.render.formats.words import counted, listed
from fedstudy.replication.verdicts import FAILS, HOLDS, INCONCLUSIVE, NOT_TESTED, SHOWN, TIED

# Each accuracy claim as a clause. None says "every", since a verdict is about an average.
CLAUSES = {
    "non-iid-lowers-accuracy": "skewed data lowers accuracy",
    "non-iid-hurts-cifar-most": "skew costs most on the colour images",
    "non-iid-hurts-fmnist-more": "skew costs more on Fashion-MNIST than on MNIST",
    "cifar-is-hardest": "the colour images are hardest",
    "dp-far-behind": "the private strategy is far behind the others",
    "fedavgm-good-on-iid": "FedAvgM is accurate on IID data",
    "fedavgm-drops-on-non-iid": "FedAvgM suffers notably from skew",
    "fedavgm-drops-most-on-mnist": "FedAvgM suffers most on MNIST",
    "fedadam-best-on-mnist": "FedAdam is best on MNIST",
    "fedadam-deteriorates-on-cifar": "FedAdam deteriorates on the colour images",
    "fedadagrad-good-on-mnist": "FedAdagrad is accurate on MNIST",
    "fedadagrad-behind-elsewhere": "FedAdagrad trails on the harder datasets",
    "fedmedian-best-on-fmnist": "FedMedian is best on Fashion-MNIST",
    "fedprox-stable": "FedProx is stable",
    "fedprox-mid-ranked": "FedProx ranks in the middle",
    "no-strategy-dominates": "no strategy is best everywhere",
}
NO_BREAK = "\N{NO-BREAK SPACE}"


@dataclass(frozen=True)
class Answer:
    """One row of claims.csv. Printed, it completes a sentence such as "This claim ..."."""

    row: Any

    @property
    def is_tested(self) -> bool:
        return self.row.pattern != NOT_TESTED

    @property
    def is_shown(self) -> bool:
        return self.row.pattern == SHOWN

    @property
    def holds(self) -> bool:
        return self.row.verdict == HOLDS

    @property
    def fails(self) -> bool:
        return self.row.verdict == FAILS

    @property
    def cells(self) -> str:
        return f"{self.row.cells_shown:.0f} of {self.row.cells:.0f}"

    @property
    def effect(self) -> str:
        return estimate(self.row.effect, self.row.ci_low, self.row.ci_high, self.row.unit)

    def against(self, rival: str) -> str:
        """For a claim whose effect is a lead in accuracy."""
        return lead(self.row.effect, self.row.ci_low, self.row.ci_high, rival)

    @property
    def margin(self) -> str:
        return significant(self.row.margin)

    @property
    def seeds_needed(self) -> int | None:
        return None if math.isnan(self.row.seeds_needed) else int(self.row.seeds_needed)

    def __str__(self) -> str:
        if not self.is_tested:
            return "is not tested here"
        if self.holds and self.is_shown:
            return "is confirmed"
        if self.holds:
            return f"is confirmed on average, with support in {self.cells} cells"
        if self.fails and self.is_shown:
            return "shows in the means, but is contradicted by the comparison within each seed"
        if self.fails:
            return "is contradicted"
        if self.row.verdict == TIED:
            return "comes to a tie"
        if self.is_shown:
            return "shows in the means, but the seeds cannot confirm it"
        if self.row.cells_shown:
            return f"stays open, with support in {self.cells} cells"
        return "does not show in the means, but the seeds cannot rule it out"


class Answers(dict[str, Answer]):
    """By the claim's name."""

    def __init__(self, claims: pd.DataFrame) -> None:
        super().__init__({row.claim: Answer(row) for row in claims.itertuples()})
        self.tested = [answer for answer in self.values() if answer.is_tested]

    def of_topic(self, topic: str) -> list[Answer]:
        return [answer for answer in self.tested if answer.row.topic == topic]

    def named(self, names: Iterable[str]) -> list[Answer]:
        return [self[name] for name in names]

    def with_verdict(self, verdict: str, among: Iterable[str]) -> list[str]:
        return [name for name in among if self[name].row.verdict == verdict]

    @staticmethod
    def tally(answers: list[Answer]) -> str:
        """Such as "3 are confirmed, 1 is contradicted and 2 stay open"."""
        verbs = {
            HOLDS: ("is confirmed", "are confirmed"),
            FAILS: ("is contradicted", "are contradicted"),
            TIED: ("comes to a tie", "come to a tie"),
            INCONCLUSIVE: ("stays open", "stay open"),
        }
        verdicts = [answer.row.verdict for answer in answers]
        return listed(
            f"{count} {singular if count == 1 else plural}"
            for verdict, (singular, plural) in verbs.items()
            if (count := verdicts.count(verdict))
        )

    def seeds_to_settle(self) -> str:
        """A sentence on what the open claims would take. It is empty if that is unknown for all."""
        known = sorted(answer.seeds_needed for answer in self.tested if answer.seeds_needed)
        if not known:
            return ""
        if len(known) == 1:
            return f"A new study of {known[0]} seeds would probably settle one open claim."
        half = math.ceil(len(known) / 2)
        within_reach = counted(sum(seeds <= known[half - 1] for seeds in known), "open claim")
        text = f"A new study of {known[half - 1]} seeds would probably settle {within_reach}"
        if known[-1] > known[half - 1]:
            text += f", and one of {known[-1]} seeds would settle {len(known)}"
        return f"{text}."


def clauses(names: Iterable[str], word: str = "that", joined_by: str = "and") -> str:
    """Such as "that FedProx is stable and that FedAdam is best on MNIST"."""
    return listed((f"{word} {CLAUSES[name]}" for name in names), joined_by)


def estimate(
    effect: float, low: float, high: float, unit: str = "points", *, signed: bool = True
) -> str:
    """An effect with its interval, if it has one."""
    # One decimal could round an end to zero, and hide on which side of it that end lies.
    is_small = abs(effect) < 1 or abs(low) < 0.1 or abs(high) < 0.1
    places = 1 if unit == "points" and not is_small else 2
    text = f"{number(effect, places, signed=signed)}{NO_BREAK}{unit}"
    if math.isnan(low):
        return text
    return f"{text} " + bounds(low, high, places).replace(" ", NO_BREAK)


def lead(effect: float, low: float, high: float, rival: str) -> str:
    """Such as "trails FedAvg by 4.2 points [2.3, 6.2]"."""
    if effect == 0:
        return f"is level with {rival}"
    if effect < 0:
        return f"trails {rival} by {estimate(-effect, -high, -low, signed=False)}"
    return f"leads {rival} by {estimate(effect, low, high, signed=False)}"
