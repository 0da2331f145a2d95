"""The reference page and the JSON Schema of a study file, both made from the schema's help lines.

`python -m fedstudy.study.reference` writes them into the checkout.
"""

import inspect
import json
from collections.abc import Mapping
from typing import Any

from pydantic import BaseModel
from pydantic.fields import FieldInfo

from fedstudy.core.locations import ROOT
from fedstudy.study import training
from fedstudy.study.attacks import ATTACKS, Attack, PluginAttack
from fedstudy.study.augmentations import AUGMENTATIONS, PluginAugmentation
from fedstudy.study.clients import CLIENTS
from fedstudy.study.compression import COMPRESSIONS, Compression, PluginCompression
from fedstudy.study.dataset_kinds import DATASETS
from fedstudy.study.datasets import DatasetKind, PluginDataset
from fedstudy.study.distributions import DISTRIBUTIONS, Distribution, PluginDistribution
from fedstudy.study.experiments import Experiment
from fedstudy.study.fields import PLUGIN, Kind, Open, Section
from fedstudy.study.listed_values import LISTABLE
from fedstudy.study.metrics import SCORES, PluginMetric
from fedstudy.study.models import MODELS
from fedstudy.study.preaggregation import STEPS
from fedstudy.study.schema import Network, Study
from fedstudy.study.server_optimizers import SERVER_OPTIMIZERS
from fedstudy.study.strategies import STRATEGIES
from fedstudy.study.strategy_row import PluginStrategy, StrategyKind

PLUGIN_NAME = "file.py:name"
# For each sort of row: the class with the keys that all its kinds share, and those kinds.
SORTS: dict[str, tuple[type[Kind], Mapping[str, type[Kind]]]] = {
    "datasets": (DatasetKind, {**DATASETS, PLUGIN_NAME: PluginDataset}),
    "model": (Kind, {**MODELS, PLUGIN_NAME: Open}),
    "augment": (Kind, {**AUGMENTATIONS, PLUGIN_NAME: PluginAugmentation}),
    "metric": (Kind, {**SCORES, PLUGIN_NAME: PluginMetric}),
    "distributions": (Distribution, {**DISTRIBUTIONS, PLUGIN_NAME: PluginDistribution}),
    "strategies": (StrategyKind, {**STRATEGIES, PLUGIN_NAME: PluginStrategy}),
    "client": (Kind, {**CLIENTS, PLUGIN_NAME: Open}),
    "compression": (Compression, {**COMPRESSIONS, PLUGIN_NAME: PluginCompression}),
    "preaggregation": (Kind, STEPS),
    "server_optimizer": (Kind, SERVER_OPTIMIZERS),
    "attacks": (Attack, {**ATTACKS, PLUGIN_NAME: PluginAttack}),
    "metrics": (Kind, {PLUGIN_NAME: PluginMetric}),
}


def reference_page() -> str:
    parts = [
        "# Study keys",
        "Every key of a [study file](study.md), with its default. This page is made from the "
        "schema by `python -m fedstudy.study.reference`.",
        *_section("## Top level", Study),
        *_section("## `training`", training.Training, defaults=training.defaults()),
        *_section("## `finetune`", training.Finetune),
        *_section("## `experiments`", Experiment),
        *_section("## `network`", Network),
    ]
    for sort, (base, kinds) in SORTS.items():
        parts += [f"## `{sort}`"] if base is Kind else _section(f"## `{sort}`", base)
        for cls in dict.fromkeys(kinds.values()):
            names = ", ".join(f"`{name}`" for name in kinds if kinds[name] is cls)
            parts += _section(f"### {names}", cls, inherited=base)
    return "\n\n".join(parts) + "\n"


def _section(
    heading: str,
    cls: type[Section],
    inherited: type[Section] = Section,
    defaults: Mapping[str, Any] | None = None,
) -> list[str]:
    rows = [
        f"| `{key}` | {_default(field, (defaults or {}).get(key))} | {field.description} |"
        for key, field in cls.model_fields.items()
        if key not in inherited.model_fields
    ]
    table = ["\n".join(["| Key | Default | Meaning |", "|---|---|---|", *rows])] if rows else []
    return [heading, inspect.cleandoc(cls.__doc__ or ""), *table]


def _default(field: FieldInfo, otherwise: Any) -> str:
    if field.is_required():
        return ""
    default = otherwise if field.default is None else field.default
    if isinstance(default, dict):
        return ", ".join(f"`{label}`" for label in default)
    if default is None or isinstance(default, BaseModel) or default == []:
        return ""
    return f"`{default if isinstance(default, str) else json.dumps(default)}`"


def json_schema() -> dict[str, Any]:
    """For editors. It accepts every valid study, and leaves the finer checks to fedstudy."""
    definitions: dict[str, Any] = {}
    schema = _schema_of(Study, definitions)
    schema["required"].remove("name")
    for sort, (_, kinds) in SORTS.items():
        choices = [choice for name in kinds for choice in _choices(name, kinds[name], definitions)]
        definitions[sort] = {"anyOf": choices}
    _allow_lists(definitions["Experiment"]["properties"], definitions["Training"])
    referred_to = ("Training", "Finetune", "Experiment", "Network", "JsonValue", *SORTS)
    kept = {name: definitions[name] for name in referred_to}
    dialect = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
    return _as_people_type(dialect | schema | {"$defs": kept})


def _allow_lists(experiment: dict[str, Any], training_keys: dict[str, Any]) -> None:
    def one_or_several(key: dict[str, Any]) -> dict[str, Any]:
        several = {"type": ["array"], "items": key}
        return {"anyOf": [key, several], "description": key["description"]}

    experiment |= {name: one_or_several(experiment[name]) for name in LISTABLE}
    keys = {name: one_or_several(key) for name, key in training_keys["properties"].items()}
    experiment["training"] = training_keys | {"properties": keys}


def _choices(name: str, cls: type[Kind], definitions: dict[str, Any]) -> list[dict[str, Any]]:
    """A kind as a bare name, and as a mapping."""
    pattern = PLUGIN.pattern.replace("?P<file>", "").replace("?P<name>", "")
    kind = {"type": "string", "pattern": pattern} if name == PLUGIN_NAME else {"const": name}
    mapping = _schema_of(cls, definitions)
    mapping["properties"]["kind"] = kind | {"description": mapping["description"]}
    return [mapping["properties"]["kind"], mapping]


def _schema_of(cls: type[Section], definitions: dict[str, Any]) -> dict[str, Any]:
    schema = cls.model_json_schema()
    definitions.update(schema.pop("$defs", {}))
    for sort in SORTS.keys() & schema["properties"].keys():
        if sort == "client" and issubclass(cls, DatasetKind):
            continue  # a table's column, not a strategy's plug-in
        row: dict[str, Any] = {"$ref": f"#/$defs/{sort}"}
        if schema["properties"][sort].get("type") == "array":
            row = {"anyOf": [row, {"type": "array", "items": row}]}
        is_labelled = cls is Study
        rows = {"type": "object", "additionalProperties": row} if is_labelled else row
        schema["properties"][sort] = rows | {"description": cls.model_fields[sort].description}
    return schema


def _as_people_type(schema: Any) -> Any:
    """Where a list is expected, one bare value will do."""
    if isinstance(schema, list):
        return [_as_people_type(inner) for inner in schema]
    if not isinstance(schema, dict):
        return schema
    schema = {key: _as_people_type(inner) for key, inner in schema.items() if key != "title"}
    if schema.get("type") == "array":
        schema["type"] = ["array", "string", "number", "null"]
    return schema


def generated_files() -> dict[str, str]:
    """By their paths in the checkout."""
    schema = json.dumps(json_schema(), ensure_ascii=False, separators=(",", ":"))
    return {"docs/keys.md": reference_page(), "workflow/schemas/study.schema.json": schema + "\n"}


if __name__ == "__main__":
    for path, text in generated_files().items():
        (ROOT / path).write_text(text, encoding="utf-8")
