"""Small CSV files that people type, or save from a spreadsheet."""

import csv
import io
from pathlib import Path

from fedstudy.core.errors import UserError


def read_sheet(path: Path, required: tuple[str, ...]) -> list[tuple[int, dict[str, str]]]:
    """(line number, row) below the first line that names the required columns."""
    try:
        text = path.read_text(encoding="utf-8-sig")
        for delimiter in ",;\t":
            reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
            lines = [(reader.line_num, [cell.strip() for cell in row]) for row in reader]
            for index, (_, cells) in enumerate(lines):
                header = [cell.lower() for cell in cells]
                if set(required) <= set(header):
                    return _rows(path, header, lines[index + 1 :])
    except (OSError, UnicodeError, csv.Error) as error:
        raise UserError(f"cannot read {path} as UTF-8 CSV: {error}") from error
    raise UserError(f"{path} needs a header line with the columns {', '.join(required)}")


def _rows(
    path: Path, header: list[str], lines: list[tuple[int, list[str]]]
) -> list[tuple[int, dict[str, str]]]:
    if twice := [name for name in header if name and header.count(name) > 1]:
        raise UserError(f"{path} has two columns called '{twice[0]}'")
    rows = []
    for line, cells in lines:
        if any(cells[len(header) :]):
            raise UserError(
                f"{path}, line {line}: more values than columns. Is there a decimal comma?"
            )
        if any(cells) and [cell.lower() for cell in cells] != header:
            rows.append((line, dict(zip(header, cells + [""] * len(header), strict=False))))
    return rows
