"""A metric's values and heading, in the unit that tables and figures show."""

from typing import Any

import pandas as pd

from fedstudy.core.metrics import FRACTION, Metric


def scaled(metric: Metric, values: Any) -> Any:
    return 100 * values if metric.unit == FRACTION else values


def heading(name: str, metric: Metric) -> str:
    unit = "%" if metric.unit == FRACTION else metric.unit
    return f"{name} ({unit})" if unit else name


def best_value(metric: Metric, values: pd.Series) -> float:
    """NaN for a metric that has no better way."""
    if metric.better is None:
        return float("nan")
    return values.max() if metric.better == "higher" else values.min()
