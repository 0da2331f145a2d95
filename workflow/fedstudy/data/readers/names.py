"""Turn the names of classes and clients into numbers, and refuse names that look like slips."""

import re
import unicodedata
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from fedstudy.core.errors import UserError
from fedstudy.data.store import NO_CLIENT

# What spreadsheets and pandas write for a missing value. "NA" may well be a real name.
MISSING = ("", "nan", "<na>", "n/a", "#n/a", "#ref!", "#value!", "#name?", "#div/0!", "#num!")
MISSING_CLIENT = (*MISSING, "none", "null", "?", "-")


@dataclass(frozen=True)
class Numbered:
    """Names in sorted order, and the position in them of each training and test example."""

    names: list[str]
    train: np.ndarray
    test: np.ndarray


def number_classes(train: np.ndarray, test: np.ndarray) -> Numbered:
    classes = _numbered(train, test)
    _refuse_slips("class", classes.names, test, MISSING, _plain_class)
    unknown = test[classes.test == NO_CLIENT]  # `_numbered` marks any unknown name so
    if len(unknown):
        raise UserError(
            f"the test set has the label '{unknown[0]}', which no training example has. "
            f"The training labels are {listed(classes.names)}"
        )
    if len(classes.names) < 2:
        raise UserError(f"all examples have the label '{classes.names[0]}'; a study needs two")
    return classes


def number_clients(train: np.ndarray, test: np.ndarray) -> Numbered:
    """A client that only the test set has, such as an outside site, gets `NO_CLIENT`."""
    clients = _numbered(train, test)
    _refuse_slips("client", clients.names, test, MISSING_CLIENT, _plain)
    return clients


def listed(names: list[str], most: int = 6) -> str:
    shown = ", ".join(names[:most])
    return shown if len(names) <= most else f"{shown} and {len(names) - most} more"


def _numbered(train: np.ndarray, test: np.ndarray) -> Numbered:
    # Joining them first gives both one type, should one hold numbers and the other text.
    joined = np.concatenate([train, test]) if len(test) else train
    values, train_numbers = np.unique(joined[: len(train)], return_inverse=True)
    test_values = joined[len(train) :]
    is_known = np.isin(test_values, values)
    test_numbers = np.where(is_known, np.searchsorted(values, test_values), NO_CLIENT)
    return Numbered([str(value) for value in values], train_numbers, test_numbers)


def _refuse_slips(
    role: str,
    train_names: list[str],
    test: np.ndarray,
    missing: tuple[str, ...],
    plain: Callable[[str], str],
) -> None:
    names = [*train_names, *map(str, np.unique(test))]
    for name in names:
        if name.strip().lower() in missing:
            raise UserError(f"some examples have no {role}, only '{name}'. Give each its {role}")
    refuse_two_spellings(role, names, plain)


def refuse_two_spellings(
    role: str, names: list[str], plain: Callable[[str], str] | None = None
) -> None:
    first_spelling: dict[str, str] = {}
    for name in names:
        first = first_spelling.setdefault((plain or _plain)(name), name)
        if first != name:
            look_alike = unicodedata.normalize("NFC", first) == unicodedata.normalize("NFC", name)
            show = ascii if look_alike else repr
            raise UserError(
                f"{show(first)} and {show(name)} look like two spellings of one {role}. "
                "Use one spelling, or names that differ clearly"
            )


def _plain_class(name: str) -> str:
    """Datasets of handwriting rightly tell the single characters 'A' and 'a' apart."""
    character = unicodedata.normalize("NFC", name).strip()
    return character if len(character) == 1 else _plain(name)


def _plain(name: str) -> str:
    """The name without what varies when people type it, or when a spreadsheet saves it."""
    name = unicodedata.normalize("NFKC", name).casefold()
    name = "".join(sign for sign in name if unicodedata.category(sign) != "Cf")  # invisible
    name = name.strip().rstrip(".,;")
    name = re.sub(r"^(\d+)[.,]0+$", r"\1", name)  # 1.0 is 1
    name = re.sub(r"(?<![\d.,])0+(?=\d)", "", name)  # site01 is site1
    name = re.sub(r"(?<=\d)[\s_-]+(?=\d)", " ", name)  # 1_2 is 1-2, but is not 12
    return re.sub(r"(?<=[^\W\d])[\s_-]+(?=\w)|(?<=\d)[\s_-]+(?=[^\W\d])", "", name)  # a_1 is a1
