"""From a table's columns to a dataset of rows."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from fedstudy.core.errors import UserError, suggest
from fedstudy.core.forms import REGRESSION
from fedstudy.data.readers import labels
from fedstudy.data.readers.holding_out import held_out, refuse_test_share
from fedstudy.data.readers.names import MISSING_CLIENT, listed
from fedstudy.data.readers.options import Options
from fedstudy.data.readers.rows import Column, with_rows
from fedstudy.data.readers.table.columns import (
    IDENTIFIER_NAME,
    Categories,
    TableColumn,
    numbers_the_rows,
    usual_mark,
)
from fedstudy.data.readers.table.files import Cells, plain_name, read_cells, require_within_limits
from fedstudy.data.store import Dataset

TRAINING = ("train", "training")
TESTING = ("test", "testing")
VALIDATION = ("val", "valid", "validation", "dev")
MOST_NUMBERED_CLASSES = 20  # with more, the study must say whether they are classes
LONGEST_WHOLE_NUMBER = 15  # digits that a float holds exactly
ROW_NUMBERS = "numbers the rows"  # an objection to a column


@dataclass(frozen=True, kw_only=True)
class TableOptions(Options):
    """The keys of a `table`. study/dataset_kinds.py describes each."""

    label: str
    client: str | None = None
    split: str | None = None
    ignore: Collection[str] = ()
    categorical: Collection[str] = ()
    numeric: Collection[str] = ()
    missing: Collection[str] = ()
    decimal: str | None = None


def read(path: Path, **keys: Any) -> Dataset:
    options = TableOptions(**keys)
    try:
        return _Reader(read_cells(path, options.label), options).dataset()
    except UserError as error:
        raise UserError(f"{path}: {error}") from error


class _Reader:
    """Each column is taken out of `columns` once it has its role. The rest are the inputs."""

    def __init__(self, cells: Cells, options: TableOptions) -> None:
        self.options = options
        self.unnamed = cells.unnamed
        self.columns = {
            name: TableColumn(name, column, options.missing)
            for name, column in cells.columns.items()
        }
        self.categorical = {self._find(name, "categorical") for name in options.categorical}
        self.numeric = {self._find(name, "numeric") for name in options.numeric}
        for name in {self._find(name, "ignore") for name in options.ignore}:
            del self.columns[name]
        self.usual_mark = usual_mark(self.columns.values(), cells.delimiter)

    def dataset(self) -> Dataset:
        options = self.options
        targets = self._targets(self._take(options.label, "label"))
        clients = self._names(self._take(options.client, "client")) if options.client else None
        if options.split:
            refuse_test_share(options)
            is_train, is_test = _splits(self._take(options.split, "split"))
        else:
            groupings = [clients, None if options.task == REGRESSION else targets]
            is_test = held_out(len(targets), [one for one in groupings if one is not None], options)
            is_train = ~is_test
        labelled = labels.of_numbers if options.task == REGRESSION else labels.of_classes
        dataset = labelled(targets[is_train], targets[is_test])
        if clients is not None:
            dataset = labels.with_clients(dataset, clients[is_train], clients[is_test])

        inputs = self._inputs(is_train)
        names: list[str] = []
        for name, one in inputs.items():
            names += one.names if isinstance(one, Categories) else [name]
        if not names:
            raise UserError("no column is left for a model to learn from")
        require_within_limits(len(targets), len(names))
        columns = _encoded(inputs, is_train, is_test)
        return with_rows(replace(dataset, columns=names), columns, len(names), options.standardize)

    def _find(self, typed: str, key: str) -> str:
        """The column's name as the file spells it."""
        if typed in self.columns:
            return typed
        alike = [name for name in self.columns if plain_name(name) == plain_name(typed)]
        if len(alike) != 1:
            choices = list(self.columns)[:30]
            raise UserError(f"there is no column '{typed}' for '{key}'. {suggest(typed, choices)}")
        return alike[0]

    def _take(self, typed: str, key: str) -> TableColumn:
        """A column in which no cell may be missing."""
        column = self.columns.pop(self._find(typed, key))
        if column.cells.empty:
            raise UserError("it has no rows below its header")
        words = {*MISSING_CLIENT, *column.missing}
        if key == "label":
            words -= {"none", "-"}  # which may well be classes
        if (is_missing := column.texts.str.lower().isin(words)).any():
            raise UserError(
                f"row {is_missing.idxmax()} has no {key} in '{column.name}'; "
                f"{is_missing.sum():,} in all lack one. Fill them in, or remove such rows, notes "
                "and totals"
            )
        return column

    def _numbers(self, column: TableColumn) -> np.ndarray:
        return column.numbers(self.options.decimal, self.usual_mark)

    def _names(self, column: TableColumn) -> np.ndarray:
        """Whole numbers as such, so that 1.0 is 1 and 10 follows 9. Anything else as text."""
        whole = rf"-?(0|[1-9]\d{{0,{LONGEST_WHOLE_NUMBER - 1}}})([.,]00?)?"
        if column.texts.str.fullmatch(whole).all():
            return column.texts.str.replace(r"[.,]0+", "", regex=True).astype(np.int64).to_numpy()
        return column.names()

    def _targets(self, column: TableColumn) -> np.ndarray:
        is_regression = self.options.task == REGRESSION
        are_numbers = column.holds_numbers and column.name not in self.categorical
        if is_regression and not are_numbers:
            raise UserError(f"for regression, '{column.name}' must hold numbers")
        if not are_numbers or column.cells.dtype == bool:
            return column.names()
        values = self._numbers(column)
        if (is_missing := np.isnan(values)).any():
            row = column.cells.index[is_missing.argmax()]
            raise UserError(f"row {row} has no label in '{column.name}'. Fill it in, or remove it")
        if is_regression:
            return values
        count = len(np.unique(values))
        is_whole = not (values % 1).any()
        if self.options.task is None and (count > MOST_NUMBERED_CLASSES or not is_whole):
            raise UserError(
                f"'{column.name}' holds {count:,} different numbers. To predict a number, add "
                "'task: regression'. If each is a class, add 'task: classes'"
            )
        return values.astype(np.int64) if is_whole else values

    def _inputs(self, is_train: np.ndarray) -> dict[str, np.ndarray | Categories]:
        inputs: dict[str, np.ndarray | Categories] = {}
        objections = {}
        for name in list(self.columns):
            column = self.columns.pop(name)  # which frees its cells once it is read
            if column.is_empty:
                continue
            if name in self.numeric or (column.holds_numbers and name not in self.categorical):
                inputs[name] = values = self._numbers(column)
                objection = ROW_NUMBERS if numbers_the_rows(values) else None
            else:
                inputs[name] = categories = Categories(column, is_train)
                objection = None if name in self.categorical else categories.objection()
            if name in self.numeric | self.categorical:
                continue
            if objection == ROW_NUMBERS and name in self.unnamed:
                del inputs[name]  # the index that pandas and R write by default
            elif objection or IDENTIFIER_NAME.search(name):
                objections[name] = objection or "is named like an identifier"
            elif not self.options.split and _names_splits(column):
                raise UserError(f"'{name}' says which rows are for testing. Add 'split: {name}'")
        if objections:
            reasons = "; ".join(f"'{name}' {why}" for name, why in list(objections.items())[:5])
            raise UserError(
                f"{reasons}. To leave such columns out, add 'ignore: [{', '.join(objections)}]'. "
                "To use one all the same, list it under 'categorical' or 'numeric'"
            )
        return inputs


def _encoded(
    inputs: dict[str, np.ndarray | Categories], is_train: np.ndarray, is_test: np.ndarray
) -> Iterator[Column]:
    for one in inputs.values():
        if isinstance(one, Categories):
            yield from one.columns(is_train, is_test)
        else:
            yield Column(one[is_train], one[is_test])


def _names_splits(column: TableColumn) -> bool:
    if column.holds_numbers:
        return False
    words = set(column.texts.str.lower().unique())
    return len(words) > 1 and words <= {*TRAINING, *TESTING, *VALIDATION}


def _splits(column: TableColumn) -> tuple[np.ndarray, np.ndarray]:
    """The training rows and the test rows. Without test rows, validation rows serve as such."""
    words = column.texts.str.lower()
    is_train, is_test, is_validation = (words.isin(one) for one in (TRAINING, TESTING, VALIDATION))
    if not (is_known := is_train | is_test | is_validation).all():
        row = is_known.idxmin()
        raise UserError(
            f"row {row} has '{column.texts[row]}' in '{column.name}'. Use train or test"
        )
    is_test = is_test if is_test.any() else is_validation
    if not (is_train.any() and is_test.any()):
        found = listed(list(words.unique()))
        raise UserError(f"'{column.name}' must mark both train and test rows, but has only {found}")
    return is_train.to_numpy(), is_test.to_numpy()
