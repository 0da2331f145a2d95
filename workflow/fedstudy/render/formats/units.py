"""A metric's values and heading, in the unit that tables and figures show."""

from typing import Any

import pandas as pd

from fedstudy.core.metrics import FRACTION, Metric, Score


def scaled(metric: Metric, values: Any) -> Any:
    return 100 * values if metric.unit == FRACTION else values


def shown_unit(metric: Metric | Score) -> str:
    return "%" if metric.unit == FRACTION else metric.unit


def heading(name: str, metric: Metric | Score) -> str:
    unit = shown_unit(metric)
    return f"{name} ({unit})" if unit else name


def best_value(metric: Metric, values: pd.Series) -> float:
    """NaN for a metric that has no better way."""
    if metric.better is None:
        return float("nan")
    return values.max() if metric.better == "higher" else values.min()
