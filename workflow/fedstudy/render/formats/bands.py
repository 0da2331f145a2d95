"""A curve of the mean over seeds, within a band that spans them."""

import math
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

MOST_BAND_POINTS = 200


def plot_band(axes: Axes, x: pd.Series, y: pd.Series, style: dict[str, Any]) -> None:
    """A seed that is not finite ends the line. Places where no seed has a value are skipped."""
    places, mean, low, high = _over_seeds(x.to_numpy(float), y.to_numpy(float))
    defaults: dict[str, Any] = {"markevery": max(1, len(places) // 6), "label": str(y.name)}
    axes.plot(places, mean, **defaults | style)
    look = {"color": style["color"], "gid": style.get("gid")}
    corners, low, high = _thinned(places, low, high)
    axes.fill_between(corners, low, high, alpha=0.18, linewidth=0, **look)
    finite = np.flatnonzero(np.isfinite(mean))
    if len(finite) and finite[-1] != len(mean) - 1:
        axes.plot(places[finite[-1]], mean[finite[-1]], "x", markeredgewidth=1.5, **look)


def _over_seeds(x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, ...]:
    """The places along x, with the mean, the lowest and the highest value at each."""
    kept = np.flatnonzero(np.isin(x, x[~np.isnan(y)]))
    kept = kept[np.argsort(x[kept], kind="stable")]
    places, starts, counts = np.unique(x[kept], return_index=True, return_counts=True)
    values = np.where(np.isfinite(y[kept]), y[kept], np.nan)
    mean = np.add.reduceat(values, starts) / counts
    return places, mean, np.minimum.reduceat(values, starts), np.maximum.reduceat(values, starts)


def _thinned(places: np.ndarray, low: np.ndarray, high: np.ndarray) -> tuple[np.ndarray, ...]:
    """A long band with fewer corners. Each has the extremes of the places that it stands for."""
    if len(places) <= MOST_BAND_POINTS:
        return places, low, high
    last = len(places) - 1
    starts = np.append(np.arange(0, last, math.ceil(len(places) / MOST_BAND_POINTS)), last)
    return places[starts], np.minimum.reduceat(low, starts), np.maximum.reduceat(high, starts)
