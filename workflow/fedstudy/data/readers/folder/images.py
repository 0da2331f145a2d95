"""Decode one image file into 8-bit pixels."""

import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import ExifTags, Image, ImageOps
from PIL.TiffImagePlugin import TiffImageFile

from fedstudy.core.errors import UserError

SIDEWAYS = (5, 6, 7, 8)  # values of the EXIF orientation tag
PILLOW_ERRORS = (OSError, SyntaxError, ValueError, EOFError, Image.DecompressionBombError)
# Pillow's name for how a file stores 16-bit colour: big-endian, little-endian or native.
WIDE_COLOUR = re.compile(r"(?P<bands>\w+);16(?P<order>[BLN])")
OTHER_ORDER = {"B": "L", "L": "B", "N": "B" if sys.byteorder == "little" else "L"}


class ImageFacts(NamedTuple):
    """What planning needs to know of the upright image."""

    channels: int
    height: int
    width: int
    peak: int | None  # the largest value, for a file with more than 8 bits


def looks_like_image(path: Path) -> bool:
    """Judged by the content, for a file whose extension does not tell."""
    if not path.is_file():
        return False
    try:
        with path.open("rb") as file:
            if file.read(132).endswith(b"DICM"):  # scanners write DICOM with no extension
                return True
            Image.open(file)
    except PILLOW_ERRORS:
        return False
    return True


def inspect(path: Path) -> ImageFacts:
    with _opened(path) as image:
        if _has_second_frame(image):
            raise UserError(
                f"{path} holds several frames or pages, and only the first would be used. "
                "Save each as a file of its own"
            )
    with _opened(path) as image:
        if image.mode == "F":
            raise UserError(f"{path} holds floats, which have no fixed range. Use an npz dataset")
        wide = _wide_values(path, image)
        width, height = image.size
        # Pillow already gives the size of a TIFF as it is upright.
        if image.format != "TIFF" and image.getexif().get(ExifTags.Base.Orientation) in SIDEWAYS:
            width, height = height, width
        channels = 1 if _is_grey(image) else 3
        return ImageFacts(channels, height, width, None if wide is None else int(wide.max()))


def pixels(path: Path, shape: tuple[int, int, int], bits: int | None) -> np.ndarray:
    """(height, width, channel). `bits` is how many bits the dataset's wide files use."""
    channels, height, width = shape
    with _opened(path) as stored:
        wide = _wide_values(path, stored)
        image = ImageOps.exif_transpose(stored)
        if wide is not None and bits is not None:
            narrow = Image.fromarray(np.minimum(wide >> (bits - 8), 255).astype(np.uint8))
            if image.mode == "RGBA":
                narrow.putalpha(image.getchannel("A"))
            image = narrow
        if image.has_transparency_data:  # what lies under transparent pixels is arbitrary
            white = Image.new("RGBA", image.size, "white")
            image = Image.alpha_composite(white, image.convert("RGBA"))
        image = image.convert("L" if channels == 1 else "RGB")
        image = image.resize((width, height), Image.Resampling.BILINEAR)
        return np.asarray(image).reshape(height, width, channels)


@contextmanager
def _opened(path: Path) -> Iterator[Image.Image]:
    try:
        with Image.open(path) as image:
            yield image
    except PILLOW_ERRORS as error:
        raise UserError(
            f"{path} is not a readable image ({error}). Replace or remove it."
        ) from error


def _has_second_frame(image: Image.Image) -> bool:
    """Previews do not count: phones put one into a JPEG (as MPO), and scanners into a TIFF."""
    if image.format == "MPO" or not getattr(image, "is_animated", False):
        return False
    first_width = image.width
    image.seek(1)
    return image.width > first_width // 2 + 1


def _is_grey(image: Image.Image) -> bool:
    if image.mode == "P":
        palette = image.getpalette() or []
        return palette[0::3] == palette[1::3] == palette[2::3]
    return Image.getmodebase(image.mode) == "L"


def _wide_values(path: Path, image: Image.Image) -> np.ndarray | None:
    """The upright values of a file with more than 8 bits, without alpha. None for other files."""
    if image.mode.startswith("I"):
        values = np.asarray(ImageOps.exif_transpose(image)).astype(np.int64)
        if values.min() < 0:
            raise UserError(f"{path} holds negative values. Save them as floats in an npz dataset")
        return values
    tiles = getattr(image, "tile", [])  # Pillow empties this list once it has decoded the file
    if image.mode not in ("RGB", "RGBA") or not tiles:
        return None
    if _hides_low_bytes(image, tiles[0]):
        raise UserError(
            f"{path} holds 16-bit colour in a form of {image.format} that is not read. "
            "Convert it to PNG"
        )
    layout = WIDE_COLOUR.fullmatch(str(_decoder_arguments(tiles[0])[0]))
    if layout is None:
        return None
    # Pillow keeps only the high byte of 16-bit colour. Told the opposite byte order, it keeps
    # the low byte, so two readings give the whole value.
    high = np.asarray(ImageOps.exif_transpose(image))[..., :3]
    if layout["bands"] == "LA":  # has no opposite order, but its four bytes can pass as RGBA
        low = _decoded_as(path, "RGBA")[..., 1:2]
    else:
        low = _decoded_as(path, f"{layout['bands']};16{OTHER_ORDER[layout['order']]}")[..., :3]
    return high.astype(np.int64) * 256 + low


def _hides_low_bytes(image: Image.Image, tile: tuple) -> bool:
    """Whether this is 16-bit colour of which Pillow cannot give the whole values."""
    if isinstance(image, TiffImageFile):
        has_plane_per_colour = image.tag_v2.get(ExifTags.Base.PlanarConfiguration) == 2
        return has_plane_per_colour and 16 in image.tag_v2.get(ExifTags.Base.BitsPerSample, ())
    return image.format == "PPM" and _decoder_arguments(tile)[-1] == 65535


def _decoder_arguments(tile: tuple) -> tuple:
    """They start with the layout of the stored pixels."""
    arguments = tile[3]
    return arguments if isinstance(arguments, tuple) and arguments else (arguments,)


def _decoded_as(path: Path, layout: str) -> np.ndarray:
    with Image.open(path) as image:
        image.tile = [
            tile._replace(args=(layout, *_decoder_arguments(tile)[1:])) for tile in image.tile
        ]
        return np.asarray(ImageOps.exif_transpose(image))
