"""Pick each cell's settings from its tuning grid, without looking at the test set."""

import pandas as pd

from fedstudy.analysis.results import CELL
from fedstudy.core.errors import UserError


def choose(candidates: pd.DataFrame) -> pd.Series:
    """Whether each run has its cell's highest mean holdout accuracy. Ties go to the first."""
    score = candidates.groupby([*CELL, "tuned"], sort=False)["holdout_accuracy"].transform("mean")
    if (score.isna() & (candidates["tuned"] != "")).any():
        raise UserError(
            "no client has a holdout example to tune on. Raise holdout, or lower clients."
        )
    best = (
        score.fillna(0).groupby([candidates[name] for name in CELL], sort=False).transform("idxmax")
    )
    return candidates["tuned"] == candidates.loc[best, "tuned"].to_numpy()
