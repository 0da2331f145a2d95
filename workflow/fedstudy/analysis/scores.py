"""The columns that hold a run's score, which is its dataset's `metric`.

Analysis and drawing always work with these. Where every score is an accuracy they would only repeat
other columns, so files leave them out, and they are filled in again on reading.
"""

import math
from collections.abc import Iterable

import numpy as np
import pandas as pd

from fedstudy.core.metrics import FRACTION, SCORE_TWINS, STATISTICS, Score
from fedstudy.study.schema import Study

ACCURACY = "accuracy"
TWINS = SCORE_TWINS | {
    f"{score}_{statistic}": f"{accuracy}_{statistic}"
    for score, accuracy in SCORE_TWINS.items()
    for statistic in STATISTICS
}


def with_scores(frame: pd.DataFrame) -> pd.DataFrame:
    absent = [score for score in TWINS if score not in frame and TWINS[score] in frame]
    return frame.assign(**{score: frame[TWINS[score]] for score in absent})


def for_file(frame: pd.DataFrame, metrics: Iterable[str]) -> pd.DataFrame:
    """`metrics` are the names of those that the study's datasets are scored by."""
    if set(metrics) != {ACCURACY}:
        return frame
    return frame.drop(columns=["metric", *TWINS], errors="ignore")


def with_directions(runs: pd.DataFrame, study: Study) -> pd.DataFrame:
    """With each run's `metric`, its `sign`, and whether it `is_fraction`."""
    scores: dict[str, Score] = {label: row.scored_by.score for label, row in study.datasets.items()}
    own = [scores[label] for label in runs["dataset"]]
    return runs.assign(
        metric=[score.name for score in own],
        sign=[score.sign for score in own],
        is_fraction=[score.unit == FRACTION for score in own],
    )


def across_clients(scores: list[float | None], sign: int) -> dict[str, float]:
    """The mean, spread and worst tenth of the clients that have a score."""
    worst_first = sign * np.sort([sign * score for score in scores if score is not None])
    if not len(worst_first):
        return dict.fromkeys(("client_score", "client_spread", "worst_tenth"), math.nan)
    is_finite = np.isfinite(worst_first).all()
    return {
        "client_score": pd.Series(scores, dtype=float).mean(),
        "client_spread": worst_first.std() if is_finite else math.nan,
        "worst_tenth": worst_first[: math.ceil(len(worst_first) / 10)].mean(),
    }
