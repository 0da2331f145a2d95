"""Encode further rows of a table as its training rows were, for a trained model to take."""

from collections.abc import Collection
from pathlib import Path

import numpy as np
import pandas as pd

from fedstudy.core.errors import UserError
from fedstudy.data.readers.table.columns import LEVEL_MARK, TableColumn, usual_mark
from fedstudy.data.readers.table.files import Cells, read_cells


def encoded_like(
    table: pd.DataFrame | Path, names: list[str], missing: Collection[str], decimal: str | None
) -> np.ndarray:
    """A column for each of a dataset's `names`, before standardising. Others are passed over."""
    if isinstance(table, Path):
        cells = read_cells(table, names[0].partition(LEVEL_MARK)[0])
    else:
        rows = table.reset_index(drop=True)
        cells = Cells({str(name).strip(): rows[name] for name in rows})
    columns = {name: TableColumn(name, own, missing) for name, own in cells.columns.items()}
    mark = usual_mark(columns.values(), cells.delimiter)
    encoded = []
    for name in names:
        if name in columns:
            encoded.append(columns[name].numbers(decimal, mark))
            continue
        owners = [own for own in columns if name.startswith(own + LEVEL_MARK)]
        if not owners:
            raise UserError(f"the rows lack the column '{name.partition(LEVEL_MARK)[0]}'")
        owner = max(owners, key=len)
        encoded.append(_has_level(columns[owner], name.removeprefix(owner + LEVEL_MARK)))
    return np.stack(encoded, axis=1).astype(np.float64)


def _has_level(column: TableColumn, level: str) -> np.ndarray:
    """pandas reads the category 1 as 1.0 where any cell is empty, and `true` as True."""
    levels = column.levels.str.strip()
    has_level = levels.str.normalize("NFC") == level
    if column.is_typed:
        has_level |= levels.str.lower() == level.lower()
        has_level |= column.cells == pd.to_numeric(level, errors="coerce")
    return has_level.to_numpy(bool, na_value=False)
