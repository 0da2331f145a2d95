"""The values in the folder's study.yaml, as a table.

Keys are not listed here, so a new one just appears. An older folder never had it, and shows none.
"""

import json
from typing import Any

from fedstudy.analysis.privacy import terms_of
from fedstudy.render.formats.table import Table, texts
from fedstudy.render.outline import SETUP_TABLE
from fedstudy.study.experiments import folded
from fedstudy.study.fields import Section
from fedstudy.study.private_strategies import Private
from fedstudy.study.schema import PLACES, Study

SECTIONS = ("datasets", "distributions", "attacks", "strategies", "experiments")


def table(study: Study) -> Table:
    elsewhere = {"name", "training", "published", *SECTIONS, *PLACES}
    general = _filled(study.model_dump(exclude=elsewhere, exclude_none=True, exclude_unset=True))
    # A training key that is zero or false, such as Adam's momentum, is switched off.
    training = {key: value for key, value in study.training.model_dump().items() if value}
    blocks = [[texts("Study", "", _words(general))], [texts("Training", "", _words(training))]]
    for section in SECTIONS:
        rows = _given_values(study, section)
        if section != "attacks" or list(rows) != ["none"]:
            title = section.capitalize()
            blocks.append([texts(title, label, _words(row)) for label, row in rows.items()])
    columns = ["", "Label", "Values"]
    notes = _terms_of_epsilon(study)
    return Table(SETUP_TABLE, "Set-up", columns, blocks, labels=3, repeated=1, notes=notes)


def _terms_of_epsilon(study: Study) -> list[str]:
    """For each experiment with a row that asks for an ε."""
    rows = study.strategies.items()
    asking = {label for label, row in rows if isinstance(row, Private) and row.epsilon}
    return [
        f"In {label}, epsilon protects {terms_of(study, label)}."
        for label in study.experiments
        if asking & {*study.axis(label, "strategies")}
    ]


def _filled(values: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in values.items() if value not in ({}, [])}


def _given_values(study: Study, section: str) -> dict[str, dict[str, Any]]:
    rows = {label: _given(row) for label, row in getattr(study, section).items()}
    return folded(study.experiments, rows) if section == "experiments" else rows


def _given(row: Section) -> dict[str, Any]:
    """Without what is empty, except among a plug-in's own arguments."""
    given = _filled(row.model_dump(exclude={"path"}, exclude_none=True, exclude_unset=True))
    return given | (row.model_extra or {})


def _words(value: Any) -> str:
    if isinstance(value, dict):
        return "; ".join(_pair(key, inner) for key, inner in value.items())
    if isinstance(value, list):
        return ", ".join(map(_nested, value)) or "[]"
    if isinstance(value, bool) or value is None:
        return json.dumps(value)
    return f"{value:g}" if isinstance(value, float) else str(value)


def _nested(value: Any) -> str:
    return f"({_words(value)})" if isinstance(value, dict) else _words(value)


def _pair(key: str, value: Any) -> str:
    return _nested(value) if key == "kind" else f"{key} {_nested(value)}"
