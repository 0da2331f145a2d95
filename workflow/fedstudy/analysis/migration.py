"""Read older results folders as if they were of today's format. The files are never changed.

Format 2 added columns and nothing else, so each function supplies those that are missing.
"""

from typing import Any

import numpy as np
import pandas as pd


def upgrade_provenance(provenance: dict[str, Any]) -> dict[str, Any]:
    return {"metrics": {}} | provenance


def upgrade_rounds(rounds: pd.DataFrame) -> pd.DataFrame:
    return _with_defaults(rounds, {"train_loss": np.nan, "failed_clients": np.nan})


def upgrade_runs(runs: pd.DataFrame, provenance: dict[str, Any]) -> pd.DataFrame:
    classes = {label: data["classes"] for label, data in provenance["datasets"].items()}
    # A model with one constant answer recalls all of one class, and nothing of the others.
    one_class_only = 1 / runs["dataset"].map(classes).astype(float)
    defaults = {
        "collapsed": np.isclose(runs["balanced_accuracy"], one_class_only, rtol=0, atol=1e-12),
        "engine": "",
        "client_accuracy": np.nan,
        "personalised": False,
        "own_model_diverged": False,
    }
    return _with_defaults(runs, defaults)


def _with_defaults(frame: pd.DataFrame, defaults: dict[str, Any]) -> pd.DataFrame:
    return frame.assign(**{name: value for name, value in defaults.items() if name not in frame})
