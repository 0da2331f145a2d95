"""The privacy that a cell's noise buys, and the terms on which it holds."""

import math
from dataclasses import dataclass

from fedstudy.core.accounting import epsilon
from fedstudy.planning.privacy import exposure_of, keeps_privacy
from fedstudy.study.private_strategies import Private
from fedstudy.study.schema import Study

PROTECTED = "one client's whole data"


@dataclass(frozen=True)
class Terms:
    """What must be said beside an ε."""

    neighbours: str  # the two federations that an observer cannot tell apart
    sampler: str
    delta: float

    def __str__(self) -> str:
        return f"{PROTECTED} at δ = {self.delta:g}, against {self.neighbours}, with {self.sampler}"


def terms_of(study: Study, experiment: str) -> Terms:
    if rate := study.poisson_rate(experiment):
        sampler = f"Poisson sampling at rate {rate:g} and a fixed denominator"
        return Terms("adding or removing that client", sampler, study.delta)
    sampled, clients = study.sampled(experiment), study.experiments[experiment].clients
    sampler = f"{sampled} of {clients} clients sampled without replacement"
    if sampled == clients:
        sampler = "every client in every round"
    return Terms("that client sending a zero update", sampler, study.delta)


def guarantee(
    study: Study, experiment: str, attack: str, strategy: str, noise_multiplier: float
) -> dict[str, float | str]:
    """A cell's columns of summary.csv. They are blank where no ε holds."""
    row = study.strategies[strategy]
    # Planning refuses an attack that voids ε, but a folder of release 0.1.0 may hold one.
    if not (isinstance(row, Private) and keeps_privacy(study, attack)):
        return {"epsilon": math.nan, "epsilon_protects": ""}
    return {
        "epsilon": epsilon(noise_multiplier, exposure_of(study, experiment, row), study.delta),
        "epsilon_protects": str(terms_of(study, experiment)),
    }
