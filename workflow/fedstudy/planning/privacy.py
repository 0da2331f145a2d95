"""Choose a private row's noise in an experiment, and refuse attacks that void its guarantee."""

from fedstudy.core.accounting import Exposure, noise_for
from fedstudy.study.fields import StudyMistakeError, at
from fedstudy.study.private_strategies import Private
from fedstudy.study.schema import Study
from fedstudy.study.strategy_row import StrategyKind

# These attackers use only their own data. Any that see the honest updates pass a client's update
# on in theirs, so that one client moves the sum by several clip norms.
ATTACKS_THAT_KEEP_PRIVACY = {
    "none",
    "label-flip",
    "sign-flip",
    "gaussian",
    "nan",
    "backdoor",
    "lie",
}


def exposure_of(study: Study, experiment: str, row: Private) -> Exposure:
    """The sampling for which this row may take credit in this experiment."""
    own = study.experiments[experiment]
    if rate := study.poisson_rate(experiment):
        return Exposure("poisson", rate, own.rounds)
    # The credit rests on nobody learning who was sampled. With a fixed number of places, clients
    # that remember their turns could show whether one was left for this client.
    rate = 1.0 if row.clients_remember else study.sampled(experiment) / own.clients
    return Exposure("fixed", rate, own.rounds)


def keeps_privacy(study: Study, attack: str) -> bool:
    return study.attacks[attack].kind in ATTACKS_THAT_KEEP_PRIVACY


def with_chosen_noise(
    row: StrategyKind, study: Study, experiment: str, attack: str
) -> StrategyKind:
    """The row as it runs, with a noise multiplier in place of any `epsilon`.

    The noise is thus in the run's key, and no run carries on one that had less.
    """
    if not isinstance(row, Private):
        return row
    if row.adds_noise and not keeps_privacy(study, attack):
        raise StudyMistakeError(
            (),
            f"in experiment '{experiment}', the attackers of '{attack}' see the honest updates and "
            "pass them on, which voids ε. Leave this row or that attack out of the experiment, or "
            "set 'noise_multiplier: 0' to clip without privacy",
        )
    if row.epsilon is None:
        return row
    with at("epsilon"):
        noise = noise_for(row.epsilon, exposure_of(study, experiment, row), study.delta)
    return row.with_noise(noise, study.sampled(experiment))
