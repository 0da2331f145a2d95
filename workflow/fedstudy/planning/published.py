"""The values that a reader has typed in from a paper's tables."""

import math
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from fedstudy.core.errors import UserError, suggest
from fedstudy.core.sheets import read_sheet
from fedstudy.study.schema import AXIS_OF, Study

METRICS = ("accuracy", "loss", "agg_time", "train_time", "comm_time")
BLANK = ("", "-", "\N{EN DASH}", "\N{EM DASH}", "n/a", "na")


def read_published(path: Path, study: Study) -> list[dict[str, Any]]:
    """One row per cell. Accuracy is typed as a percentage, and returned as a fraction."""
    rows: dict[tuple[str, ...], dict[str, Any]] = {}
    for line, typed in read_sheet(path, ("dataset", "distribution", "strategy")):
        try:
            _refuse_misspelt_metrics(list(typed))
            labels = {"experiment": _label(typed, "experiment", list(study.experiments))}
            for column, axis in AXIS_OF.items():
                labels[column] = _label(typed, column, study.axis(labels["experiment"], axis))
            if tuple(labels.values()) in rows:
                raise ValueError("an earlier line has the same labels")
            rows[tuple(labels.values())] = labels | {name: _number(typed, name) for name in METRICS}
        except ValueError as error:
            raise UserError(f"{path}, line {line}: {error}") from error
    accuracies = [row["accuracy"] for row in rows.values() if row["accuracy"] is not None]
    if accuracies and max(accuracies) <= 0.01:
        raise UserError(f"{path}: no accuracy is above 1. Give percentages, such as 97.5")
    if not rows:
        raise UserError(f"{path} has no rows below its header")
    return list(rows.values())


def _refuse_misspelt_metrics(columns: list[str]) -> None:
    """Other columns, such as remarks, are ignored."""
    for name in columns:
        if name not in METRICS and (name.startswith("acc") or get_close_matches(name, METRICS)):
            raise ValueError(f"unknown column '{name}'. {suggest(name, METRICS)}")
    if not set(columns) & set(METRICS):
        raise ValueError(f"add a column for one of {', '.join(METRICS)}")


def _label(typed: dict[str, str], column: str, labels: list[str]) -> str:
    text = typed.get(column, "")
    if not text and column in ("experiment", "attack"):
        return labels[0]
    matches = [label for label in labels if _plain(label) == _plain(text)]
    if text not in labels and len(matches) != 1:
        raise ValueError(f"the study has no {column} '{text}'. {suggest(text, labels)}")
    return text if text in labels else matches[0]


def _plain(label: str) -> str:
    return " ".join(label.lower().split())


def _number(typed: dict[str, str], column: str) -> float | None:
    text = typed.get(column, "")
    if text.lower() in BLANK:
        return None
    is_accuracy = column == "accuracy"
    try:  # none of these metrics reaches thousands, so a comma is a decimal mark
        value = float(text.removesuffix("%" if is_accuracy else "s").replace(",", "."))
    except ValueError:
        value = math.nan
    if not 0 <= value <= (100 if is_accuracy else 1e9):
        expected = "percentage" if is_accuracy else "number from 0 up"
        raise ValueError(f"{column} '{text}' is not a {expected}")
    return value / 100 if is_accuracy else value
