"""A dataset given as image files in train/<class>/ and test/<class>/."""

import os
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from fedstudy.core.errors import UserError
from fedstudy.core.sheets import read_sheet
from fedstudy.data.store import Dataset

OWNERS = "clients.csv"
SUFFIXES: tuple[str, ...]
SUFFIXES = (".png", ".jpg", ".jpeg", ".jfif", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".ppm")
SUFFIXES += (".pgm", ".heic", ".heif", ".avif", ".dcm")  # refused if unreadable, never skipped
SIDEWAYS = (5, 6, 7, 8)  # values of the EXIF orientation tag


def list_images(root: Path) -> list[str]:
    """Paths below `root`, in an order that no file system changes."""
    names = []
    for split in ("train", "test"):
        found = [name for name in _walk(root, split) if name.lower().endswith(SUFFIXES)]
        if loose := [name for name in found if name.count("/") < 2]:
            raise UserError(f"{root / loose[0]} has no class: move it into {split}/<class>/")
        if not found:
            raise UserError(f"{root / split} holds no images; they belong in {split}/<class>/")
        names += sorted(found, key=canonical)
    known = {class_of(name) for name in names if name.startswith("train/")}
    if unknown := sorted({class_of(name) for name in names} - known):
        raise UserError(
            f"{root} has class '{unknown[0]}' in test/ but not in train/; check its name"
        )
    return names


def _walk(root: Path, folder: str) -> Iterator[str]:
    for entry in os.scandir(root / folder) if (root / folder).is_dir() else ():
        if not entry.name.startswith((".", "__MACOSX")):
            name = f"{folder}/{entry.name}"
            yield from _walk(root, name) if entry.is_dir() else [name]


def canonical(name: str) -> str:
    return unicodedata.normalize("NFC", name)  # macOS decomposes accents in file names


def class_of(name: str) -> str:
    return canonical(name.split("/")[1])


@contextmanager
def _opened(path: Path) -> Iterator[Image.Image]:
    try:
        with Image.open(path) as image:
            yield image
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
        raise UserError(
            f"{path} is not a readable image ({error}). Replace or remove it."
        ) from error


def shape_of(path: Path) -> tuple[int, int, int]:
    """(channels, height, width) of the upright image."""
    with _opened(path) as image:
        width, height = image.size
        if image.getexif().get(0x0112) in SIDEWAYS:
            width, height = height, width
        grey = Image.getmodebase(image.mode) == "L" or (image.mode == "P" and _grey_palette(image))
        return 1 if grey else 3, height, width


def _grey_palette(image: Image.Image) -> bool:
    palette = image.getpalette() or []
    return palette[0::3] == palette[1::3] == palette[2::3]


def read_owners(root: Path, names: list[str]) -> np.ndarray | None:
    if not (root / OWNERS).exists():
        return None
    owner: dict[str, str] = {}
    for line, row in read_sheet(root / OWNERS, ("path", "client")):
        typed = canonical(row["path"]).replace("\\", "/").removeprefix("./")
        name = f"train/{typed.removeprefix('train/')}"
        if not row["client"] or owner.setdefault(name, row["client"]) != row["client"]:
            raise UserError(f"{root / OWNERS}, line {line}: {row['path']} needs exactly one client")
    train = [canonical(name) for name in names if name.startswith("train/")]
    if missing := [name for name in train if name not in owner]:
        raise UserError(f"{root / OWNERS} gives no client for {missing[0]}")
    return np.unique([owner[name] for name in train], return_inverse=True)[1]


def read(root: Path, shape: tuple[int, int, int]) -> Dataset:
    names = list_images(root)
    channels, height, width = shape
    images = np.empty((len(names), height, width, channels), np.uint8)
    for row, name in zip(images, names, strict=True):
        with _opened(root / name) as image:
            row[:] = _pixels(image, shape).reshape(row.shape)
    classes, labels = np.unique([class_of(name) for name in names], return_inverse=True)
    cut = sum(name.startswith("train/") for name in names)
    return Dataset(
        images[:cut],
        labels[:cut],
        images[cut:],
        labels[cut:],
        classes.tolist(),
        read_owners(root, names),
    )


def _pixels(image: Image.Image, shape: tuple[int, int, int]) -> np.ndarray:
    channels, height, width = shape
    image = ImageOps.exif_transpose(image)
    if image.mode.startswith("I"):  # 16 bits, which convert() would clip to white
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    if image.mode == "F":
        raise ValueError("floating-point images have no fixed range; use an npz dataset")
    if image.has_transparency_data:  # what lies under transparent pixels is arbitrary
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    image = image.convert("L" if channels == 1 else "RGB")
    return np.asarray(image.resize((width, height), Image.Resampling.BILINEAR))
