"""Fill in what a study leaves to its data's real clients."""

from fedstudy.study.dataset_kinds import Source
from fedstudy.study.distributions import Given
from fedstudy.study.experiments import MOST_CLIENTS, Experiment
from fedstudy.study.fields import StudyMistakeError
from fedstudy.study.schema import Study

REAL_CLIENTS = "Real clients"  # the label of the distribution
# Studies of release 0.1.0 deal these out as IID by default, even where they name clients.
IID_BY_DEFAULT = ("npz", "folder")


def with_real_clients(study: Study, sources: dict[str, Source]) -> Study:
    """The study with the defaults that real clients imply for `distributions` and `clients`."""
    are_real = [one.owners and one.kind not in IID_BY_DEFAULT for one in sources.values()]
    chosen_in_experiment = any(one.distributions for one in study.experiments.values())
    names_none = "distributions" not in study.model_fields_set and not chosen_in_experiment
    if names_none and all(are_real):
        study = study.model_copy(update={"distributions": {REAL_CLIENTS: Given(kind="given")}})
    elif names_none and any(are_real):
        raise StudyMistakeError(
            ("datasets",),
            "only some datasets have real clients. List 'distributions', such as {Real: given, "
            "IID: iid}, and say in each experiment which datasets and distributions it uses",
        )
    experiments = {label: _with_client_count(study, label, sources) for label in study.experiments}
    return study.model_copy(update={"experiments": experiments})


def _with_client_count(study: Study, label: str, sources: dict[str, Source]) -> Experiment:
    experiment = study.experiments[label]
    rows = [study.distributions[name] for name in study.axis(label, "distributions")]
    numbers = {name: n for name in study.axis(label, "datasets") if (n := sources[name].owners)}
    if not (numbers and any(isinstance(row, Given) for row in rows)):
        return experiment
    found = ", ".join(f"{name} has {number:,}" for name, number in numbers.items())
    if len(set(numbers.values())) > 1:
        raise StudyMistakeError(
            ("experiments", label),
            f"its datasets differ in their real clients: {found}. Give each an experiment of its "
            f"own, as in {{datasets: [{next(iter(numbers))}]}}",
        )
    (number,) = set(numbers.values())
    if number > MOST_CLIENTS:
        message = f"{found} real clients, and the limit is {MOST_CLIENTS:,}. Use some of them"
        raise StudyMistakeError(("experiments", label), message)
    if "clients" in experiment.model_fields_set:
        return experiment
    return experiment.model_copy(update={"clients": number})
