"""Read a table's file into columns of cells."""

import csv
import warnings
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path

import pandas as pd
import pyarrow as pa
from pyarrow import parquet

from fedstudy.core.errors import UserError, suggest
from fedstudy.core.sheets import DELIMITERS

MOST_FILE_BYTES = 4 * 2**30
MOST_ROWS = 10_000_000
MOST_COLUMNS = 25_000
MOST_CELLS = 500_000_000
MOST_LINES_ABOVE_HEADER = 100  # such as a title and notes
CELLS_AT_ONCE = 1_000_000  # Python's strings are large, so only so many exist at a time
PARQUET = (".parquet", ".pq")
WORKBOOKS = (".xlsx", ".xls", ".ods", ".numbers")
TOTALS = ("total", "totals", "grand total", "sum", "mean", "average")
TOO_MANY_VALUES = (
    "more values than columns. Is there a decimal comma, or a text with a comma that needs quotes?"
)


@dataclass(frozen=True)
class Cells:
    """A table's columns by name. Their index is the row's number, as a spreadsheet shows it."""

    columns: dict[str, pd.Series]
    delimiter: str | None = None
    unnamed: tuple[str, ...] = ()  # columns that the file gives no name


def plain_name(name: str) -> str:
    return " ".join(name.casefold().split())


def read_cells(path: Path, label: str) -> Cells:
    """The header is the first line that has the column `label`."""
    if path.is_dir():
        raise UserError("this is a folder. Join its tables into one file, with a column of clients")
    if path.suffix.lower() in WORKBOOKS:
        raise UserError("workbooks are not read. Save the sheet as CSV in UTF-8")
    if path.stat().st_size > MOST_FILE_BYTES:
        raise UserError(f"it is over the limit of {MOST_FILE_BYTES >> 30} GiB for a table")
    try:
        return _read_parquet(path) if path.suffix.lower() in PARQUET else _read_text(path, label)
    except UnicodeError as error:
        raise UserError("it is not UTF-8 text. Save it as CSV in UTF-8, or as .parquet") from error
    except (OSError, csv.Error, pa.ArrowException) as error:
        raise UserError(f"cannot read it: {error}") from error


def require_within_limits(rows: int, columns: int) -> None:
    for what, found, most in (
        ("rows", rows, MOST_ROWS),
        ("columns", columns, MOST_COLUMNS),
        ("cells", rows * columns, MOST_CELLS),
    ):
        if found > most:
            raise UserError(f"it has {found:,} {what}, and the limit for a table is {most:,}")


def _read_parquet(path: Path) -> Cells:
    with parquet.ParquetFile(path) as file:
        require_within_limits(file.metadata.num_rows, file.metadata.num_columns)
        table = file.read()
    _refuse_repeats(table.column_names)
    columns = {}
    for name, column in zip(table.column_names, table.columns, strict=True):
        if not name.startswith("__index_level_"):  # pandas' own row labels
            columns[name] = column.to_pandas().set_axis(pd.RangeIndex(1, len(column) + 1))
    return Cells(columns)


def _read_text(path: Path, label: str) -> Cells:
    delimiter, header_row, header = _find_header(path, label)
    require_within_limits(_count_lines(path) - header_row, len(header))
    _refuse_repeats(header)
    frame = _rows_below(path, delimiter, header_row, len(header))
    is_filled = frame != ""
    if (is_too_long := is_filled[len(header)]).any():
        raise UserError(f"row {is_too_long.idxmax()} has {TOO_MANY_VALUES}")
    # Two files that were joined leave a second header among the rows.
    place = [plain_name(name) for name in header].index(plain_name(label))
    suspects = frame[frame[place] == header[place]]
    headers = suspects.index[(suspects.iloc[:, 1:-1] == header[1:]).all(axis=1)]
    frame = frame[is_filled.any(axis=1) & ~frame.index.isin(headers)]
    _refuse_totals(frame)
    names = [name or f"column {place + 1}" for place, name in enumerate(header)]
    unnamed = tuple(name for name, given in zip(names, header, strict=True) if not given)
    return Cells({name: frame[place] for place, name in enumerate(names)}, delimiter, unnamed)


def _find_header(path: Path, label: str) -> tuple[str, int, list[str]]:
    """The delimiter, the header's row and its names."""
    tops = {}
    for delimiter in DELIMITERS:
        with path.open(encoding="utf-8-sig", newline="") as text:
            reader = csv.reader(text, delimiter=delimiter, skipinitialspace=True)
            rows = islice(reader, MOST_LINES_ABOVE_HEADER + 1)
            tops[delimiter] = [[cell.strip() for cell in row] for row in rows]
    # The true delimiter is the one that cuts the first rows into the most cells.
    delimiter = max(tops, key=lambda one: _usual_width(tops[one]))
    for one in dict.fromkeys([delimiter, *DELIMITERS]):
        for number, row in enumerate(tops[one], start=1):
            is_title = 2 * sum(map(bool, row)) <= _usual_width(tops[one])
            if not is_title and len(row) > 1 and plain_name(label) in map(plain_name, row):
                return one, number, row
    width = _usual_width(tops[delimiter])
    if width < 2:
        raise UserError("it has no columns that commas, semicolons or tabs separate")
    first = next(row for row in tops[delimiter] if 2 * sum(map(bool, row)) > width)
    raise UserError(f"no header row has the column '{label}'. {suggest(label, first[:30])}")


def _usual_width(rows: list[list[str]]) -> int:
    widths = Counter(filled for row in rows if (filled := sum(map(bool, row))))
    return max(widths, key=lambda width: (widths[width], width), default=0)


def _count_lines(path: Path) -> int:
    with path.open("rb") as file:
        return sum(block.count(b"\n") for block in iter(partial(file.read, 2**24), b""))


def _rows_below(path: Path, delimiter: str, header_row: int, width: int) -> pd.DataFrame:
    """With one further column, which holds whatever a row has beyond the header's."""
    with warnings.catch_warnings():
        warnings.simplefilter("error", pd.errors.ParserWarning)  # it warns when it drops values
        try:
            with pd.read_csv(
                path,
                sep=delimiter,
                encoding="utf-8-sig",
                compression=None,
                skiprows=header_row,
                names=range(width + 1),
                index_col=False,
                dtype="str",
                na_filter=False,
                skipinitialspace=True,
                skip_blank_lines=False,
                chunksize=max(1000, CELLS_AT_ONCE // width),
            ) as chunks:
                frame = pd.concat(chunks, ignore_index=True)
        except pd.errors.ParserWarning as error:
            raise UserError(f"a row has {TOO_MANY_VALUES}") from error
        except pd.errors.ParserError as error:
            cause = str(error).rpartition(": ")[2].strip()
            advice = f"It has {TOO_MANY_VALUES}" if "Expected" in cause else "Is a quote left open?"
            raise UserError(f"a row cannot be read ({cause}). {advice}") from error
    frame = pd.DataFrame({place: cells.str.strip() for place, cells in frame.items()})
    return frame.set_axis(frame.index + header_row + 1)


def _refuse_totals(frame: pd.DataFrame) -> None:
    """A last row of sums would pass for an example, and spoil every column's scale."""
    for row, cells in frame.tail(1).iterrows():
        for place, cell in cells.items():
            if plain_name(cell).rstrip(":") in TOTALS and (frame[place] == cell).sum() == 1:
                raise UserError(f"row {row} says '{cell}', so it seems to be no example. Remove it")


def _refuse_repeats(names: Sequence[str]) -> None:
    for name, count in Counter(names).items():
        if name and count > 1:
            raise UserError(f"it has {count} columns called '{name}'. Rename or remove one")
