"""Find the folders of the training and the test set."""

import re
from dataclasses import dataclass

from fedstudy.core.errors import UserError
from fedstudy.data.readers.folder.files import Tree, canonical, ignoring

# In order of preference: a validation set serves as the test set only where there is no other.
TRAIN_NAMES = ("train", "training", "train_set", "training_set")
TEST_NAMES = ("test", "testing", "test_set", "testing_set", "val", "valid", "validation")


@dataclass(frozen=True)
class Found:
    """An image, and what the folders around it say."""

    name: str  # its path from the dataset's top folder
    is_test: bool
    site: str | None  # the client whose folder lies above the split
    split_folder: str  # the path of its train/ or test/, or "" where there is no split
    folders: tuple[str, ...]  # those between the split and the file


def find_images(tree: Tree) -> list[Found]:
    if _split_folder(tree, "", TRAIN_NAMES):
        return _images_of_splits(tree, "", site=None)
    if test_folder := _split_folder(tree, "", TEST_NAMES):
        raise UserError(f"{tree.root} has {test_folder}/ but no train/")
    folders = tree.subfolders("")
    sites = [folder for folder in folders if _split_folder(tree, folder, TRAIN_NAMES)]
    if not sites:
        _refuse_misnamed_splits(tree, folders)
        return _images_in(tree, "", is_test=False, site=None)
    # One folder around everything is what unpacking an archive leaves, and is no client.
    images = []
    for folder in folders:
        site = canonical(folder) if len(sites) > 1 else None
        if folder in sites or _split_folder(tree, folder, TEST_NAMES):
            images += _images_of_splits(tree, folder, site)
        elif tree.images(folder):
            raise UserError(
                f"{tree.root / folder} has no train/, unlike {sites[0]}. Give it one, or add "
                f"{ignoring(folder)}"
            )
    return images


def _images_of_splits(tree: Tree, parent: str, site: str | None) -> list[Found]:
    images = []
    for names in (TRAIN_NAMES, TEST_NAMES):
        if folder := _split_folder(tree, parent, names):
            images += _images_in(tree, folder, is_test=names is TEST_NAMES, site=site)
    if not any(image.is_test for image in images):
        _refuse_misnamed_test(tree, parent)
    return images


def _refuse_misnamed_splits(tree: Tree, folders: list[str]) -> None:
    """Folders such as seg_train/ and seg_test/ would otherwise be taken for classes."""
    train = [folder for folder in folders if "train" in folder.lower()]
    test = [folder for folder in folders if re.search("test|val", folder.lower())]
    if train and test and len(folders) <= 3:
        raise UserError(
            f"{tree.root} seems to be split into {train[0]}/ and {test[0]}/. Call them train/ and "
            "test/, with a folder per class in each"
        )


def _refuse_misnamed_test(tree: Tree, parent: str) -> None:
    """Before a share of train/ is held out, make sure that no real test set is passed over."""
    train = _split_folder(tree, parent, TRAIN_NAMES)
    for folder in tree.subfolders(parent):
        if folder != train and tree.images(folder):
            raise UserError(
                f"{tree.root / folder} holds images, and there is no test/ beside it. If it is the "
                f"test set, call it test/; otherwise add {ignoring(folder)}"
            )


def _split_folder(tree: Tree, parent: str, names: tuple[str, ...]) -> str | None:
    folders = tree.subfolders(parent)
    for name in names:
        matches = [folder for folder in folders if folder.rpartition("/")[2].lower() == name]
        if len(matches) > 1:
            raise UserError(f"{tree.root} has both {matches[0]}/ and {matches[1]}/; merge them")
        if matches:
            return matches[0]
    return None


def _images_in(tree: Tree, folder: str, *, is_test: bool, site: str | None) -> list[Found]:
    images = []
    for name in tree.images(folder):
        *folders, _ = canonical(name.removeprefix(folder).lstrip("/")).split("/")
        images.append(Found(name, is_test, site, folder, tuple(folders)))
    if not images:
        raise UserError(f"{tree.root / folder} holds no images; they belong in a folder per class")
    return images
