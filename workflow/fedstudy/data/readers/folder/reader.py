"""List a folder's examples, settle on one shape and depth for them, and decode them."""

import hashlib
import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from fedstudy.core.errors import UserError
from fedstudy.data.readers.folder.clients import with_listed_clients
from fedstudy.data.readers.folder.files import Tree
from fedstudy.data.readers.folder.images import ImageFacts, pixels
from fedstudy.data.readers.folder.levels import Example, label_images
from fedstudy.data.readers.folder.splits import find_images
from fedstudy.data.readers.names import Numbered, number_classes, number_clients
from fedstudy.data.readers.options import DEFAULT_TEST_SHARE, MOST_BYTES
from fedstudy.data.store import NO_CLIENT, Dataset

# An image that stays below a sixteenth of the range is nearly black. A few may truly be so.
DARK_BITS = 4
MOST_DARK_SHARE = 0.1


@dataclass(frozen=True)
class Listing:
    """A folder's examples, those for training first, in an order that no file system changes."""

    root: Path
    examples: list[Example]
    classes: Numbered
    client_names: list[str] | None = None
    owners: np.ndarray | None = None
    test_owners: np.ndarray | None = None


def list_examples(
    root: Path,
    levels: Sequence[str] | None,
    test_share: float | None,
    split_seed: int,
    ignore: Sequence[str],
) -> Listing:
    if not root.is_dir():
        raise UserError(f"{root} is not a folder. Unpack an archive; for arrays, use 'kind: npz'")
    examples = label_images(root, find_images(Tree(root, ignore)), levels)
    examples = with_listed_clients(root, examples)
    if not any(example.is_test for example in examples):
        examples = _hold_out(root, examples, test_share or DEFAULT_TEST_SHARE, split_seed)
    elif test_share is not None:
        raise UserError(f"{root} has a test set of its own, so remove 'test_share'")
    examples.sort(key=lambda example: (example.is_test, example.standard_name))
    try:
        return _numbered(root, examples)
    except UserError as error:
        raise UserError(f"{root}: {error}") from error


def _hold_out(root: Path, examples: list[Example], share: float, seed: int) -> list[Example]:
    """Mark that share of each class of each client as test, leaving one image for training."""

    def random_rank(example: Example) -> bytes:
        # A hash gives the same order everywhere, and adding an image moves few others.
        return hashlib.sha256(ascii((seed, example.standard_name)).encode()).digest()

    groups = defaultdict(list)
    for example in sorted(examples, key=random_rank):
        groups[example.label, example.client or ""].append(example)
    marked = []
    owed = 0.0  # what rounding has left over, so that many small groups still give the share
    for _, group in sorted(groups.items()):
        exact = share * len(group)
        count = min(max(round(exact + owed), 0), math.ceil(exact), len(group) - 1)
        owed += exact - count
        marked += [replace(example, is_test=True) for example in group[:count]]
        marked += group[count:]
    if not any(example.is_test for example in marked):
        raise UserError(f"{root} has too few images to hold out a 'test_share' of {share:g}")
    return marked


def _numbered(root: Path, examples: list[Example]) -> Listing:
    train = [example for example in examples if not example.is_test]
    test = examples[len(train) :]
    classes = number_classes(
        np.array([example.label for example in train]),
        np.array([example.label for example in test]),
    )
    if train[0].client is None:
        return Listing(root, examples, classes)
    clients = number_clients(
        np.array([example.client for example in train]),
        np.array([example.client for example in test if example.client]),
    )
    test_owners = None
    if len(clients.test):
        test_owners = np.full(len(test), NO_CLIENT)
        test_owners[[bool(example.client) for example in test]] = clients.test
    return Listing(root, examples, classes, clients.names, clients.train, test_owners)


def common_shape(
    listing: Listing, facts: list[ImageFacts], size: list[int] | None, channels: int | None
) -> tuple[int, int, int]:
    """(channels, height, width), where the study's `size` and `channels` come first."""
    height = size[0] if size else facts[0].height
    width = size[-1] if size else facts[0].width
    for example, image in zip(listing.examples, facts, strict=True):
        if not size and (image.height, image.width) != (height, width):
            raise UserError(
                f"the images differ in size: {listing.examples[0].name} is {height}x{width} but "
                f"{example.name} is {image.height}x{image.width}. Add 'size: 32', say, to resize "
                "them"
            )
    channels = channels or max(image.channels for image in facts)
    if len(facts) * channels * height * width > MOST_BYTES:
        raise UserError(
            f"decoded, the images pass the limit of {MOST_BYTES >> 30} GiB. Give a smaller 'size'"
        )
    return channels, height, width


def common_bits(listing: Listing, facts: list[ImageFacts], given: int | None) -> int | None:
    """How many bits the wide files use: 8, 10, 12 and so on. None if there are no such files.

    One number serves them all, since a scale for each image would erase real differences.
    """
    peaks = {
        example: image.peak
        for example, image in zip(listing.examples, facts, strict=True)
        if image.peak is not None
    }
    if not peaks:
        return None
    if given is not None:
        return given
    brightest = max(peaks, key=peaks.__getitem__)
    bits = max(8, 2 * math.ceil(peaks[brightest].bit_length() / 2))
    dark = {example for example, peak in peaks.items() if 0 < peak < 2 ** (bits - DARK_BITS)}
    if bits > 8 and (suspect := _one_of_many_dark(list(peaks), dark)):
        raise UserError(
            f"the images in {listing.root} seem to differ in depth: {brightest.name} reaches "
            f"{peaks[brightest]}, but {suspect.name} only {peaks[suspect]}, and {len(dark)} "
            "would be nearly black. Save them at one depth, or give the true one, as in "
            f"'bits: {bits}'. Values beyond it become white"
        )
    return bits


def _one_of_many_dark(examples: list[Example], dark: set[Example]) -> Example | None:
    """A dark image, if they are common in a split or are all that a client has."""
    by_split = defaultdict(list)
    by_client = defaultdict(list)
    for example in examples:
        by_split[example.is_test].append(example)
        by_client[example.client].append(example)
    for group in by_split.values():
        found = [example for example in group if example in dark]
        if len(found) > MOST_DARK_SHARE * len(group):
            return found[0]
    for group in by_client.values():
        if dark.issuperset(group):
            return group[0]
    return None


def read(listing: Listing, shape: tuple[int, ...], bits: int | None) -> Dataset:
    channels, height, width = shape
    images = np.empty((len(listing.examples), height, width, channels), np.uint8)
    for index, example in enumerate(listing.examples):
        images[index] = pixels(listing.root / example.name, (channels, height, width), bits)
    train_count = len(listing.classes.train)
    return Dataset(
        train_inputs=images[:train_count],
        train_labels=listing.classes.train,
        test_inputs=images[train_count:],
        test_labels=listing.classes.test,
        classes=listing.classes.names,
        owners=listing.owners,
        test_owners=listing.test_owners,
        client_names=listing.client_names,
    )
