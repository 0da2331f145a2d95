"""Bring examples that a study has never seen into the form in which its dataset is stored."""

import os
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fedstudy.core.errors import UserError, suggest
from fedstudy.core.forms import IMAGES, TOKENS
from fedstudy.data.readers.image_arrays import as_images
from fedstudy.data.readers.rows import standardised
from fedstudy.data.readers.table.new_rows import encoded_like
from fedstudy.data.store import NO_CLIENT, Dataset
from fedstudy.study.dataset_kinds import Table
from fedstudy.study.datasets import DatasetKind


def as_stored(raw: Any, dataset: Dataset, row: DatasetKind, client: str | int | None) -> np.ndarray:
    """`row` is the dataset's in the study."""
    if isinstance(row, Table):
        if not isinstance(raw, pd.DataFrame | str | os.PathLike):
            raise UserError("give a table's new rows as a data frame, or as a file")
        table = raw if isinstance(raw, pd.DataFrame) else Path(raw)
        values = encoded_like(table, dataset.columns or [], row.missing, row.decimal)
    else:
        values = np.array(raw)
    if dataset.input_kind == IMAGES:
        values = as_images(values, "the array")
    stored = dataset.train_inputs
    if values.shape[1:] != stored.shape[1:] or not len(values):
        wanted = ", ".join(map(str, ("example", *stored.shape[1:])))
        raise UserError(f"the examples must be shaped ({wanted}), not {values.shape}")
    if dataset.input_kind == IMAGES and values.dtype != stored.dtype:
        wanted = "whole numbers from 0 to 255" if stored.dtype == np.uint8 else "floats"
        raise UserError(f"give the images as the dataset has them: as {wanted}")
    if dataset.input_kind in (IMAGES, TOKENS):
        return values
    return standardised(values, dataset, _group(dataset, client))


def _group(dataset: Dataset, client: str | int | None) -> int:
    """Whose means and spreads apply."""
    assert dataset.column_means is not None
    names = dataset.client_names or []
    if len(dataset.column_means) <= 2:  # those of all rows, as one group and as the whole
        return NO_CLIENT
    if str(client) not in names:
        raise UserError(
            "each client's rows were standardised apart, so give client=. "
            f"{suggest(client, names[:50])}"
        )
    return names.index(str(client))
