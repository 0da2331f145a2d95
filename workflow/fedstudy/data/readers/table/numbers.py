"""Read numbers as spreadsheets write them, with a decimal point or a decimal comma."""

import numpy as np
import pandas as pd

from fedstudy.core.errors import UserError

POINT = "."
COMMA = ","
OTHER_MARK = {POINT: COMMA, COMMA: POINT}
GROUPING = " '\N{RIGHT SINGLE QUOTATION MARK}\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}"
PLAIN_NUMBER = r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?"
SYMBOLS = "%$€£¥"


def _pattern(mark: str) -> str:
    grouped = rf"[1-9]\d{{0,2}}([{OTHER_MARK[mark]}{GROUPING}]\d{{3}})+"
    return rf"[-+]?(({grouped}|\d+)([{mark}]\d*)?|[{mark}]\d+)([eE][-+]?\d+)?"


class NumberTexts:
    """A column's cells that are not missing, and which of them are numbers under each mark."""

    def __init__(self, name: str, cells: pd.Series) -> None:
        self.name = name
        self.cells = cells
        self.texts = _without_symbol(cells.str.replace("\N{MINUS SIGN}", "-"))
        self.fits = {mark: self.texts.str.fullmatch(_pattern(mark)) for mark in OTHER_MARK}
        self.is_number = self.fits[POINT] | self.fits[COMMA]

    @property
    def shown_marks(self) -> set[str]:
        """The decimal marks that some cell shows, since it is no number under the other."""
        fits = self.fits
        return {mark for mark, other in OTHER_MARK.items() if (fits[mark] & ~fits[other]).any()}

    def values(self, given: str | None, usual: str | None) -> pd.Series:
        """`given` is the study's decimal mark, and `usual` the one in the rest of the file."""
        mark = given or self._own_mark(usual)
        if not self.fits[mark].all():
            row = self.fits[mark].idxmin()
            raise UserError(
                f"row {row} has '{self.cells[row]}' in '{self.name}', where the decimal mark is "
                f"'{mark}'. Use one mark throughout a column"
            )
        texts = self.texts
        if not texts.str.fullmatch(PLAIN_NUMBER).all() or mark == COMMA:
            texts = texts.str.replace(f"[{OTHER_MARK[mark]}{GROUPING}]", "", regex=True)
            texts = texts.str.replace(mark, POINT)
        return texts.astype("float64[pyarrow]").astype(np.float64)

    def _own_mark(self, usual: str | None) -> str:
        if shown := self.shown_marks:
            return max(sorted(shown), key=lambda mark: self.fits[mark].sum())
        has_point, has_comma = (self.texts.str.contains(mark, regex=False) for mark in OTHER_MARK)
        if usual is None and (has_point | has_comma).any():
            row = (has_point | has_comma).idxmax()
            raise UserError(
                f"row {row} has '{self.cells[row]}' in '{self.name}', which could have decimals or "
                "thousands. Give the decimal mark, as 'decimal: \".\"' or 'decimal: \",\"'"
            )
        return usual or POINT


def _without_symbol(texts: pd.Series) -> pd.Series:
    """A percent or currency sign says nothing if every cell has it."""
    for symbol in SYMBOLS:
        if len(texts) and symbol in texts.iloc[0] and texts.str.contains(symbol, regex=False).all():
            return texts.str.replace(rf"\s*[{symbol}]\s*", "", regex=True)
    return texts
