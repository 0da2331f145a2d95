"""Decide which level of folders names the class, and which the client."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from fedstudy.core.errors import UserError
from fedstudy.data.readers.folder.files import canonical, ignoring
from fedstudy.data.readers.folder.splits import Found
from fedstudy.data.readers.names import listed

THUMBNAILS = re.compile(r"_*thumb(nail)?s?([_ -]?(cache|\d[\dx]*))?", re.IGNORECASE)
NEVER_CLASSES = ("images", "imgs", "unlabeled", "unlabelled")


@dataclass(frozen=True)
class Example:
    """An image with its class and client."""

    name: str  # its path from the dataset's top folder
    is_test: bool
    label: str
    client: str | None
    name_in_class: str  # its path without the folders of the split and the class

    @property
    def standard_name(self) -> str:
        """Its path in the plain layout, by which examples are sorted and checksummed."""
        split = "test" if self.is_test else "train"
        return f"{split}/{self.label}/{self.name_in_class}"


def label_images(root: Path, images: list[Found], levels: Sequence[str] | None) -> list[Example]:
    named_depth = len(levels) if levels else 1
    images = [
        image for image in images if not any(map(THUMBNAILS.fullmatch, image.folders[named_depth:]))
    ]
    for image in images:
        if not image.folders:
            _refuse_without_class(root, image)
    train = [image for image in images if not image.is_test]
    test = [image for image in images if image.is_test]
    train_levels = levels or _evident_levels(root, train, test)
    test_levels = train_levels
    if all(len(image.folders) == 1 for image in test):
        test_levels = ["class"]  # one test set for all clients
    examples = [_example(root, image, train_levels) for image in train]
    classes = {example.label for example in examples}
    for name in sorted(classes):
        if name.lower() in NEVER_CLASSES:
            raise UserError(
                f"{root} has a folder '{name}' where the classes should be. Sort the images into "
                "a folder per class, or say which level names the class with 'levels'"
            )
    examples += [_example(root, image, test_levels) for image in test]
    test_classes = {example.label for example in examples if example.is_test}
    if len(test_classes) == 1 and not test_classes <= classes:
        _refuse_without_class(root, test[0])
    return examples


def _evident_levels(root: Path, train: list[Found], test: list[Found]) -> list[str]:
    """The levels, where the folders can be read in only one way."""
    outer = _names_at(0, train)
    inner = _names_at(1, train)
    test_outer = _names_at(0, test)
    test_inner = _names_at(1, test)
    if test and not test_outer & outer:
        test_classes = test_inner or test_outer
        if len(test_classes) > 1 and test_classes <= inner:
            return ["client", "class"] if len(outer) > 1 else ["other", "class"]
    if test and not test_inner:
        return ["class"]  # the test set shows which names are classes
    depth = max((len(image.folders) for image in train), default=0)
    for level in range(1, depth):
        if _could_be_classes(level, train + test):
            between = "other, " * (level - 1)
            raise UserError(
                f"{root} has the folders {listed(sorted(outer))}, and within them "
                f"{listed(sorted(_names_at(level, train)))}. Say which are the classes: "
                f"'levels: [client, {between}class]', 'levels: [class, {between}client]' or "
                "'levels: [class]'. Write 'other' for a level that is neither class nor client"
            )
    return ["class"]


def _names_at(level: int, images: list[Found]) -> set[str]:
    return {image.folders[level] for image in images if level < len(image.folders)}


def _could_be_classes(level: int, images: list[Found]) -> bool:
    """Classes are several, and recur. A lone images/, or a folder per patient, is not that."""
    parents = defaultdict(set)
    for image in images:
        if level < len(image.folders):
            parents[image.folders[level]].add((image.split_folder, image.folders[:level]))
    has_one_outer_folder = len(_names_at(0, images)) == 1
    recurs = any(len(places) > 1 for places in parents.values())
    return len(parents) > 1 and (recurs or has_one_outer_folder)


def _example(root: Path, image: Found, levels: Sequence[str]) -> Example:
    if len(image.folders) < len(levels):
        expected = "/".join(f"<{level}>" for level in levels)
        raise UserError(f"{root / image.name} belongs in {root / image.split_folder / expected}/")
    named = dict(zip(levels, image.folders, strict=False))
    for name in named.values():
        if THUMBNAILS.fullmatch(name) and name.lower() != "thumb":  # which is also a finger
            raise UserError(
                f"{root / image.name} lies in '{name}', which may hold thumbnails. If so, add "
                f"{ignoring(name)}; otherwise give the folder another name"
            )
    if image.site and "client" in named:
        raise UserError(
            f"{root} has folders for clients both above and below the split. In 'levels', write "
            "'other' for the level below"
        )
    path = [*image.folders, canonical(image.name.rpartition("/")[2])]
    del path[levels.index("class")]
    if image.site:
        path.insert(0, image.site)
    client = image.site or named.get("client")
    return Example(image.name, image.is_test, named["class"], client, "/".join(path))


def _refuse_without_class(root: Path, image: Found) -> None:
    if image.is_test:
        raise UserError(
            f"{root / image.split_folder} has no class folders like those of the training set: "
            f"it holds {image.name}. Sort its images into a folder per class, or else add "
            f"{ignoring(image.split_folder)} to test on val/ or on a share of train/"
        )
    raise UserError(
        f"{root / image.name} has no class: move it into {root / image.split_folder / '<class>'}/"
    )
