"""Find the images in a folder, and make sure that no image is passed over."""

import os
import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

from fedstudy.core.errors import UserError
from fedstudy.data.readers.folder.images import looks_like_image


def _endings(alternatives: str) -> re.Pattern[str]:
    return re.compile(rf"\.({alternatives})$", re.IGNORECASE)


READ = _endings(
    "a?png|jpe?g|jpe|jfif|mpo|bmp|dib|gif|tiff?|webp|avif|p[pgbn]m|jp2|j2k|jpx|tga|pcx|qoi"
)
UNREADABLE = _endings(
    r"hei[cf]|jxl|svg|psd|exr|hdr|dcm|dicom|ima|nii|nii\.gz|mh[ad]|nrrd|fits?|svs|ndpi|czi|nd2"
    "|raw|dng|cr[23]|nef|arw|orf|raf|rw2|np[yz]|mp4|avi|mov"
    "|icloud"  # what macOS leaves in place of a file that it has moved to the cloud
)
NOTES = _endings("txt|md|csv|tsv|json|xml|xmp|ya?ml|html?|log|db|ini|py|ipynb|xlsx?|docx?")
# Made by operating systems and network drives, often with a small copy of each image.
SYSTEM_NAMES = re.compile(
    r"\..*(?<!\.icloud)|__MACOSX.*|__pycache__|@eaDir|@__thumb|@Recycle|#recycle|#snapshot"
    r"|\$RECYCLE\.BIN|System Volume Information|lost\+found",
    re.IGNORECASE,
)


def canonical(name: str) -> str:
    """One form for accents, which macOS stores decomposed in file names."""
    return unicodedata.normalize("NFC", name)


@dataclass(frozen=True)
class Tree:
    """The files below `root`, named by their path from it, without those to ignore."""

    root: Path
    ignore: Sequence[str]

    def subfolders(self, folder: str) -> list[str]:
        return [name for name, is_folder in self._entries(folder) if is_folder]

    def images(self, folder: str) -> list[str]:
        """All images in `folder` and below. Refuses any that we cannot read."""
        images = []
        for subfolder in self.subfolders(folder):
            files = list(self._files_below(subfolder, parents=()))
            found = self._images_among(files)
            unknown = [name for name in files if not NOTES.search(name)]
            if unknown and not found:
                raise UserError(
                    f"{self.root / subfolder} holds files such as {Path(unknown[0]).name}, but no "
                    f"image that can be read. Convert them to PNG, or add {ignoring(subfolder)}"
                )
            images += found
        own_files = [name for name, is_folder in self._entries(folder) if not is_folder]
        return images + self._images_among(own_files)

    def _images_among(self, files: list[str]) -> list[str]:
        images = []
        for name in files:
            if READ.search(name):
                images.append(name)
            elif not NOTES.search(name):
                self._refuse_if_image(name)
        return images

    def _refuse_if_image(self, name: str) -> None:
        path = self.root / name
        if UNREADABLE.search(name) or looks_like_image(path):
            pattern = f"*{path.suffix}" if path.suffix else name
            raise UserError(
                f"{path} seems to be an image, but its format or extension is not one that is "
                f"read. Convert such files to PNG, or add {ignoring(pattern)}"
            )

    def _files_below(self, folder: str, parents: tuple[Path, ...]) -> Iterator[str]:
        target = (self.root / folder).resolve()
        if target in parents:
            raise UserError(f"links lead in a circle at {self.root / folder}; remove the link")
        for name, is_folder in self._entries(folder):
            if is_folder:
                yield from self._files_below(name, (*parents, target))
            else:
                yield name

    def _entries(self, folder: str) -> list[tuple[str, bool]]:
        """The name of everything in `folder`, and whether it is a folder itself."""
        entries = []
        try:
            for entry in list(os.scandir(self.root / folder)):
                name = f"{folder}/{entry.name}" if folder else entry.name
                if SYSTEM_NAMES.fullmatch(entry.name) or self._is_ignored(name, entry.name):
                    continue
                if folder and entry.is_symlink():
                    entry.stat()  # a broken link may stand for a whole class
                entries.append((name, entry.is_dir()))
        except OSError as error:
            raise UserError(f"cannot read {error.filename}: {error.strerror}") from error
        return sorted(entries)

    def _is_ignored(self, *names: str) -> bool:
        for typed in self.ignore:
            pattern = canonical(typed).rstrip("/")
            for name in map(canonical, names):
                if name == pattern or fnmatchcase(name, pattern):
                    return True
        return False


def ignoring(pattern: str) -> str:
    """The key that leaves `pattern` out, as a message shows it."""
    return f"'ignore: [\"{pattern}\"]'"
