"""The study as its folder records it, for others to read and to compare with."""

import io
import re
from dataclasses import asdict
from pathlib import PurePosixPath
from typing import Any

from ruamel.yaml import YAML

from fedstudy.core.forms import IMAGES
from fedstudy.core.settings import InputSettings, TrainingSettings
from fedstudy.core.specs import Component, RunSpec, digest
from fedstudy.planning.expansion import Entry
from fedstudy.planning.plan import Plan
from fedstudy.study import training
from fedstudy.study.dataset_kinds import Source
from fedstudy.study.datasets import IMAGE_KEYS
from fedstudy.study.schema import PLACES, Study

# Stored results are matched by a digest of these. A later setting counts only where it is changed.
FIRST_SETTINGS = {
    *("optimizer", "lr", "momentum", "weight_decay", "batch_size", "epochs"),
    *("mean", "std", "crop", "flip"),
}
LATER_ARGUMENTS = {"bias_correction": True}  # of built-in strategies, with their defaults
OUTSIDE_THE_STUDY = re.compile(r"/.|~[\w.-]*/|(.*/)?\.\./")
ADDRESS = re.compile(r"[a-z][\w+]*://")


def study_yaml(study: Study, sources: dict[str, Source]) -> bytes:
    """The study with every default spelled out. `sources` are its datasets', by label."""
    settings = study.model_dump(exclude={*PLACES, "published", "rules"})
    settings["training"] = training.spelled_out(study.training)
    for axis in ("datasets", "strategies", "experiments"):
        for row in settings[axis].values():
            row["training"] = {k: v for k, v in row["training"].items() if v is not None}
    for label, row in settings["datasets"].items():
        if not study.datasets[label].is_plugin:
            row.pop("url", None)
        source = sources.get(label)
        if source and not row["model"]:
            row["model"] = study.datasets[label].model_for(source.shape, source.input_kind).kind
        if source and source.input_kind != IMAGES:
            for key in IMAGE_KEYS:
                del row[key]
    # Experiments hold only labels and numbers, and a label may look like a path.
    published = {k: v if k == "experiments" else without_places(v) for k, v in settings.items()}
    yaml = YAML(typ="safe", pure=True)
    yaml.sort_base_mapping_type_on_output = False  # type: ignore[assignment]
    text = io.BytesIO()
    yaml.dump(published, text)
    return text.getvalue()


def without_places(value: Any) -> Any:
    """Cut every address, and every path that leaves the study's folder, down to its last part.

    People publish their results folders, and paths give away names of users, projects and servers.
    """
    if isinstance(value, dict):
        return {key: without_places(inner) for key, inner in value.items()}
    if isinstance(value, list):
        cuts = [without_places(inner) for inner in value]
        # Two paths may end alike. Their places in the list then tell them apart.
        return [
            f"{cut} (number {place})" if cut != inner and cuts.count(cut) > 1 else cut
            for place, (inner, cut) in enumerate(zip(value, cuts, strict=True), start=1)
        ]
    if isinstance(value, str) and ADDRESS.match(value):
        path = value.partition("?")[0].partition("://")[2].partition("/")[2]
        return PurePosixPath(path).name or "address"
    if isinstance(value, str) and OUTSIDE_THE_STUDY.match(value):
        return PurePosixPath(value).name
    return value


def tuned_without_places(study: Study, entry: Entry) -> dict[str, Any]:
    """An entry's tuned values, as study.yaml lists them."""
    tune = study.strategies[entry.strategy].tune
    return {k: without_places(tune[k])[tune[k].index(value)] for k, value in entry.tuned.items()}


def settings_digest(plan: Plan, entry: Entry) -> str:
    """Equal for equal settings and data, whatever the seed, labels, release or libraries."""
    study, spec = plan.study, plan.runs[entry.run]
    source, partition = plan.sources[entry.dataset], spec.partition
    inputs = _comparable(InputSettings, spec.inputs)
    attack = spec.attack and spec.attack.arguments | {"attackers": spec.attackers}
    own_code = [spec.model, spec.strategy, spec.client, spec.attack, partition.distribution]
    return digest(
        [
            [
                source.content,
                source.shape,
                inputs,
                spec.model.name,
                _comparable(TrainingSettings, spec.training),
            ],
            [study.distributions[entry.distribution].kind, partition.distribution.arguments],
            [partition.clients, partition.holdout, spec.sampled, spec.rounds],
            [study.strategies[entry.strategy].kind, _strategy_arguments(spec.strategy)],
            [study.attacks[entry.attack].kind, attack],
            [one.key for one in own_code if one and one.is_plugin],
            *([spec.skew.arguments] if spec.skew else []),
            *([spec.model.arguments] if spec.model.arguments and not spec.model.is_plugin else []),
            *_later_protocol(spec),
        ]
    )


def _later_protocol(spec: RunSpec) -> list[Any]:
    """What a run has set of the keys that release 0.1.0 lacked."""
    values = {name: getattr(spec, name) for name in ("finetune", "dropout", "eval_every")}
    values["poisson_rate"] = spec.poisson_rate
    # SCAFFOLD's default is not FedAvg's.
    values["weighting"] = (spec.weighting == "equal") != (spec.strategy.name == "Scaffold")
    values["augment"] = [one.key for one in spec.augmentations]
    if spec.client and not spec.client.is_plugin:
        values["client"] = [spec.client.name, spec.client.arguments]
    if (used := spec.compression) is not None:
        values["compression"] = used.key if used.is_plugin else [used.name, used.arguments]
    values["preaggregation"] = spec.preaggregation and spec.preaggregation.arguments
    values["server_optimizer"] = spec.server_optimizer and spec.server_optimizer.arguments
    return [[name, value] for name, value in values.items() if value]


def _strategy_arguments(strategy: Component) -> dict[str, Any]:
    left_out = [] if strategy.is_plugin else list(LATER_ARGUMENTS.items())
    return dict(pair for pair in strategy.arguments.items() if pair not in left_out)


def _comparable(cls: Any, values: dict[str, Any]) -> dict[str, Any]:
    defaults = asdict(cls())
    settings = (defaults | values).items()
    return {
        key: value for key, value in settings if key in FIRST_SETTINGS or value != defaults[key]
    }
