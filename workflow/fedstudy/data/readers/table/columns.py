"""Decide whether a table's column holds numbers or categories, and encode it."""

import re
from collections.abc import Collection, Iterable, Iterator
from functools import cached_property

import numpy as np
import pandas as pd

from fedstudy.core.errors import UserError
from fedstudy.data.readers.names import MISSING, refuse_two_spellings
from fedstudy.data.readers.rows import Column
from fedstudy.data.readers.table.numbers import COMMA, POINT, NumberTexts

# "None" is not among these, since it may be a category, or among numbers mean 0.
NO_CATEGORY = {*MISSING, "?", "na", "null"}
NO_NUMBER = {*NO_CATEGORY, "n.a.", ".", "-", "--", "\N{EN DASH}", "\N{EM DASH}"}
MISSING_LEVEL = "(missing)"
LEVEL_MARK = " = "  # between a column's name and a category's, in the name of an input
MOST_CATEGORIES = 100
MOST_NUMBERED_CATEGORIES = 12  # that start with a digit, as ranges of age do
FEWEST_ROWS_TO_JUDGE = 20  # below this, any column's values may all differ
DIGITS_OF_A_CODE = 7  # or more, and equally many in every row
LEAST_SPREAD = 0.1  # of a category's column, so that a rare one is scaled up tenfold at most
IDENTIFIER_NAME = re.compile(
    r"(?i:^(.*[\W_])?(id|uuid|mrn)$|^id[\W_]|^index$|^unnamed: )|[a-z]I[dD]$"
)


class TableColumn:
    """One column's cells. `missing` are the study's own words for a missing value."""

    def __init__(self, name: str, cells: pd.Series, missing: Collection[str]) -> None:
        self.name = name
        self.cells = cells
        self.missing = {word.lower() for word in missing}
        self.is_typed = pd.api.types.is_numeric_dtype(cells)  # as Parquet's columns are

    @cached_property
    def texts(self) -> pd.Series:
        return self.cells.astype("str").fillna("")

    @cached_property
    def number_texts(self) -> NumberTexts:
        is_missing = self.texts.str.lower().isin(NO_NUMBER | self.missing)
        return NumberTexts(self.name, self.texts[~is_missing])

    @property
    def levels(self) -> pd.Series:
        """The cells as categories, of which the missing ones form one."""
        is_missing = self.texts.str.lower().isin(NO_CATEGORY | self.missing)
        return self.texts.mask(is_missing, MISSING_LEVEL)

    @property
    def is_empty(self) -> bool:
        return bool(self.cells.isna().all() if self.is_typed else self.number_texts.cells.empty)

    @cached_property
    def holds_numbers(self) -> bool:
        """Whether at least half of its distinct values are numbers."""
        if self.is_typed or self.number_texts.is_number.all():
            return True
        is_first_of_its_value = ~self.number_texts.cells.duplicated()
        return bool(self.number_texts.is_number[is_first_of_its_value].mean() >= 0.5)

    def numbers(self, given_mark: str | None, usual_mark: str | None) -> np.ndarray:
        """With NaN for what is missing."""
        if self.is_typed:
            values = self.cells.astype(np.float64)
        else:
            found = self.number_texts
            if not found.is_number.all():
                row = found.is_number.idxmin()
                word = found.cells[row][:60]
                raise UserError(
                    f"row {row} has '{word}' among the numbers of '{self.name}'. Correct it. If "
                    f"it marks a missing value, add 'missing: [\"{word}\"]'; if the column holds "
                    f"categories, add 'categorical: [{self.name}]'"
                )
            values = found.values(given_mark, usual_mark).reindex(self.cells.index)
        if (is_infinite := np.isinf(values)).any():
            raise UserError(f"row {is_infinite.idxmax()} has an infinite value in '{self.name}'")
        codes = pd.to_numeric(pd.Series(sorted(self.missing), dtype=object), errors="coerce")
        return values.mask(values.isin(codes)).to_numpy()

    def names(self) -> np.ndarray:
        """The cells as text, with each accented letter in one form."""
        codes, distinct = self.texts.factorize()
        return distinct.str.normalize("NFC").to_numpy(str)[codes]


class Categories:
    """A column of categories. Only those that occur in training rows get a column of their own."""

    def __init__(self, column: TableColumn, is_train: np.ndarray) -> None:
        self.name = column.name
        codes, distinct = column.levels.factorize()
        merged, self.levels = distinct.str.normalize("NFC").factorize(sort=True)
        self.codes = merged[codes]
        known = np.unique(self.codes[is_train])
        self.encoded = known[1:] if len(known) == 2 else known  # one column tells two apart

    @property
    def names(self) -> list[str]:
        return [f"{self.name}{LEVEL_MARK}{level}" for level in self.levels[self.encoded]]

    def columns(self, is_train: np.ndarray, is_test: np.ndarray) -> Iterator[Column]:
        train, test = self.codes[is_train], self.codes[is_test]
        for code in self.encoded:
            yield Column(train == code, test == code, LEAST_SPREAD)

    def objection(self) -> str | None:
        """What the column seems to hold, if that is not categories."""
        count, rows = len(self.levels), len(self.codes)
        example = f"such as '{self.levels[-1][:40]}'"
        starts_with_digit = self.levels.str.match(r"\W?\d")
        if count > MOST_NUMBERED_CATEGORIES and starts_with_digit.mean() > 0.5:
            example = f"such as '{self.levels[starts_with_digit][0][:40]}'"
            return f"has {count:,} different values {example}: dates, codes or numbers with units"
        if count > MOST_CATEGORIES or (rows >= FEWEST_ROWS_TO_JUDGE and count > rows / 2):
            return f"has {count:,} different values {example}: identifiers or free text"
        refuse_two_spellings(f"category of '{self.name}'", list(self.levels))
        return None


def usual_mark(columns: Iterable[TableColumn], delimiter: str | None) -> str | None:
    """The file's decimal mark, for a column such as 1.234 that does not show its own."""
    texts = [one.number_texts for one in columns if not one.is_typed and one.holds_numbers]
    shown = {mark for column in texts for mark in column.shown_marks}
    if shown:
        return shown.pop() if len(shown) == 1 else None
    has_commas = any(column.texts.str.contains(COMMA, regex=False).any() for column in texts)
    return None if has_commas or delimiter == ";" else POINT


def numbers_the_rows(values: np.ndarray) -> bool:
    """Whether these are whole numbers that all differ, and rise, leave few gaps or are codes."""
    if len(values) < FEWEST_ROWS_TO_JUDGE or (values % 1 != 0).any():
        return False
    steps = np.diff(np.sort(values))
    rises = (np.diff(values) > 0).all()
    lengths = {len(f"{value:.0f}") for value in (values.min(), values.max())}
    are_codes = len(lengths) == 1 and min(lengths) >= DIGITS_OF_A_CODE
    return bool(steps.min() > 0 and (np.median(steps) == 1 or rises or are_codes))
