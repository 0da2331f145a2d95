import struct
import zlib

import numpy as np
import pytest
from helpers import write_folder
from PIL import Image

from fedstudy.core.errors import UserError

GREY = np.arange(0, 256, 11, dtype=np.uint8).reshape(4, 6)
COLOUR = np.stack([GREY, GREY[::-1], GREY // 2], axis=-1)


@pytest.fixture
def paths(tmp_path):
    """Four places for images, without an extension, in the order in which they are read."""
    paths = [tmp_path / "f" / name / "x" for name in ("train/a", "train/b", "test/a", "test/b")]
    for path in paths:
        path.parent.mkdir(parents=True)
    return paths


def save_wide_png(path, values):
    """Pillow cannot write 16-bit colour."""
    height, width, bands = values.shape
    header = struct.pack(">2I5B", width, height, 16, {2: 4, 3: 2, 4: 6}[bands], 0, 0, 0)
    rows = b"".join(b"\0" + row.astype(">u2").tobytes() for row in values)
    content = b"\x89PNG\r\n\x1a\n"
    for chunk in (b"IHDR" + header, b"IDAT" + zlib.compress(rows), b"IEND"):
        content += struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk))
    path.with_suffix(".png").write_bytes(content)


def save_wide_tiff(path, values, deflate, planes=1):
    height, width, _ = values.shape
    strip = values.astype("<u2").tobytes()
    strip = zlib.compress(strip) if deflate else strip
    tags = {256: width, 257: height, 258: 16, 259: 8 if deflate else 1, 262: 2}
    tags |= {273: 8 + 2 + 10 * 12 + 4, 277: 3, 278: height, 279: len(strip), 284: planes}
    entries = b"".join(struct.pack("<HHII", tag, 4, 1, value) for tag, value in tags.items())
    header = b"II*\0" + struct.pack("<IH", 8, len(tags))
    path.with_suffix(".tif").write_bytes(header + entries + bytes(4) + strip)


def save_grey(path, values, suffix=".png", dtype=np.uint16):
    Image.fromarray(values.astype(dtype)).save(path.with_suffix(suffix))


def with_alpha(values):
    return np.dstack([values, np.full(GREY.shape, 65535)])


WIDE_FILES = {
    "grey png": (GREY, save_grey),
    "32-bit tiff": (GREY, lambda path, values: save_grey(path, values, ".tif", np.int32)),
    "big-endian tiff": (GREY, lambda path, values: save_grey(path, values, ".tif", ">u2")),
    "grey png with alpha": (GREY, lambda path, values: save_wide_png(path, with_alpha(values))),
    "colour png": (COLOUR, save_wide_png),
    "colour png with alpha": (COLOUR, lambda path, values: save_wide_png(path, with_alpha(values))),
    "colour tiff": (COLOUR, lambda path, values: save_wide_tiff(path, values, False)),
    "deflated colour tiff": (COLOUR, lambda path, values: save_wide_tiff(path, values, True)),
}


@pytest.mark.parametrize("bits", [8, 10, 12, 16])
@pytest.mark.parametrize("kind", WIDE_FILES)
def test_wide_files_give_the_8_bit_pixels_on_one_scale(paths, read_folder, kind, bits):
    pixels, save = WIDE_FILES[kind]
    for path, dimmer in zip(paths, [1, 5, 1, 1], strict=True):
        save(path, (pixels // dimmer).astype(np.int64) << (bits - 8))
    found = read_folder(channels=1 if pixels is GREY else 3).train_inputs
    np.testing.assert_array_equal(found.squeeze(), [pixels, pixels // 5])


def test_8_bit_files_among_wide_ones_keep_their_values(paths, read_folder):
    for path in paths[1:]:
        save_grey(path, GREY.astype(int) * 16)
    save_grey(paths[0], GREY, dtype=np.uint8)
    np.testing.assert_array_equal(read_folder().train_inputs.squeeze(), [GREY, GREY])


def test_wide_files_of_mixed_depths_are_refused_until_bits_is_given(paths, source_of, read_folder):
    for path, factor in zip(paths, [16, 16, 16, 256], strict=True):
        save_grey(path, GREY.astype(int) * factor)
    with pytest.raises(UserError, match=r"differ in depth: test/b/x.png reaches 64768"):
        read_folder()
    dataset = read_folder(bits=12)
    np.testing.assert_array_equal(dataset.train_inputs[0].squeeze(), GREY)
    assert dataset.test_inputs[1, -1].min() == 255
    assert len({source_of("folder", path="f", bits=bits).content for bits in (12, 16)}) == 2


@pytest.mark.parametrize("suffix", [".png", ".tif", ".webp"])
def test_a_sideways_image_is_turned_upright(paths, read_folder, suffix):
    exif = Image.Exif()
    exif[0x0112] = 6
    for path in paths:
        Image.fromarray(COLOUR).save(path.with_suffix(suffix), exif=exif, lossless=True)
    np.testing.assert_array_equal(read_folder().train_inputs[0], np.rot90(COLOUR, -1))


def test_mixed_sizes_modes_and_extensions(tmp_path, read_folder):
    folder = write_folder(tmp_path / "f", count=3) / "test/c2"
    Image.new("RGB", (50, 40), (10, 20, 30)).save(folder / "x1.BMP")
    Image.new("RGBA", (9, 9), (0, 0, 0, 0)).save(folder / "x2.PNG")
    Image.new("I;16", (9, 9), 100 * 256).save(folder / "x3.tif")
    Image.new("L", (9, 9), 7).save(folder / "x4.tga")
    with pytest.raises(UserError, match=r"differ in size.*Add 'size"):
        read_folder()
    pixels = read_folder(size=[8, 6]).test_inputs
    assert pixels.shape[1:] == (8, 6, 3)
    assert pixels[-4:, 0, 0].tolist() == [[10, 20, 30], [255] * 3, [100] * 3, [7] * 3]


@pytest.mark.parametrize("suffix", [".gif", ".tif", ".png", ".webp"])
def test_a_file_of_several_frames_is_refused(paths, read_folder, suffix):
    frames = [Image.fromarray(GREY), Image.fromarray(255 - GREY)]
    for path in paths:
        frames[0].save(path.with_suffix(suffix), save_all=True, append_images=frames[1:])
    with pytest.raises(UserError, match="several frames"):
        read_folder()


@pytest.mark.parametrize("suffix", [".tif", ".mpo"])
def test_a_preview_inside_a_file_is_no_frame(paths, read_folder, suffix):
    for path in paths:
        image = Image.fromarray(COLOUR)
        image.save(path.with_suffix(suffix), save_all=True, append_images=[image.reduce(2)])
    assert read_folder().train_inputs.shape == (2, 4, 6, 3)


@pytest.mark.parametrize(("dtype", "message"), [(np.float32, "floats"), (np.int32, "negative")])
def test_values_without_a_range_are_refused(paths, read_folder, dtype, message):
    for path in paths:
        save_grey(path, GREY.astype(int) - 100, ".tif", dtype)
    with pytest.raises(UserError, match=message):
        read_folder()


def test_a_16_bit_colour_ppm_is_refused(paths, read_folder):
    for path in paths:
        path.with_suffix(".ppm").write_bytes(b"P6 6 4 65535 " + COLOUR.astype(">u2").tobytes())
    with pytest.raises(UserError, match="16-bit colour in a form of PPM"):
        read_folder()


def test_a_16_bit_tiff_with_a_plane_per_colour_is_refused(paths, read_folder):
    for path in paths:
        save_wide_tiff(path, COLOUR, deflate=False, planes=2)
    with pytest.raises(UserError, match="16-bit colour in a form of TIFF"):
        read_folder()


def test_one_small_client_of_another_depth_is_noticed(tmp_path, read_folder):
    for site, count, factor in (("big", 12, 256), ("small", 1, 16)):
        for folder in ("train/a", "train/b", "test/a"):
            (tmp_path / "f" / site / folder).mkdir(parents=True)
            for number in range(count):
                save_grey(tmp_path / "f" / site / folder / str(number), GREY.astype(int) * factor)
    with pytest.raises(UserError, match=r"differ in depth.*small/train"):
        read_folder()


@pytest.mark.parametrize("kept", [0, 200])
def test_a_corrupt_image_is_named(tmp_path, read_folder, kept):
    path = write_folder(tmp_path / "f", count=3) / "train/c1/001.png"
    path.write_bytes(path.read_bytes()[:kept])
    with pytest.raises(UserError, match=r"c1/001\.png is not a readable image"):
        read_folder()
