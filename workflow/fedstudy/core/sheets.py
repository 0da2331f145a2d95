"""Small CSV files that people type, or save from a spreadsheet."""

import csv
import io
from pathlib import Path

from fedstudy.core.errors import UserError

DELIMITERS = ",;\t"
Line = tuple[int, list[str]]  # a line's number and its cells
Row = tuple[int, dict[str, str]]  # a line's number and its cells by column


def read_sheet(path: Path, required: tuple[str, ...]) -> list[Row]:
    """The rows below the first line that names the required columns, in whatever case."""
    try:
        text = path.read_text(encoding="utf-8-sig")
        for delimiter in DELIMITERS:
            lines = _lines(text, delimiter)
            for index, (_, cells) in enumerate(lines):
                header = _as_header(cells)
                if set(required) <= set(header):
                    return _rows(path, header, lines[index + 1 :])
    except (OSError, UnicodeError, csv.Error) as error:
        raise UserError(f"cannot read {path} as UTF-8 CSV: {error}") from error
    raise UserError(
        f"{path} needs a header line with the columns {', '.join(required)}, "
        "separated by commas, semicolons or tabs"
    )


def _lines(text: str, delimiter: str) -> list[Line]:
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    return [(reader.line_num, [cell.strip() for cell in cells]) for cells in reader]


def _as_header(cells: list[str]) -> list[str]:
    return [cell.lower() for cell in cells]


def _rows(path: Path, header: list[str], lines: list[Line]) -> list[Row]:
    for name in header:
        if name and header.count(name) > 1:
            raise UserError(f"{path} has two columns called '{name}'")
    rows = []
    for number, cells in lines:
        if any(cells[len(header) :]):
            raise UserError(
                f"{path}, line {number}: more values than columns. Is there a decimal comma, "
                "or a name with a comma that needs quotes?"
            )
        repeats_header = _as_header(cells) == header  # as when two files were joined
        if any(cells) and not repeats_header:
            padded = cells + [""] * len(header)
            rows.append((number, dict(zip(header, padded, strict=False))))
    return rows
