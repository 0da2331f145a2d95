"""What a plug-in reads, so that a change to any of it redoes the runs that use the plug-in.

A read is named "<kind>:<what>", and has a fingerprint, which is None for something absent:

    module:<path>     a Python file of the user's; its meaning
    file:<path>       any other file; its content
    folder:<path>     a folder that was listed; the names in it
    entry:<path>      a path that was only asked about; whether it is a file or a folder
    package:<name>    an installed package; its version
    fedstudy:<module> a module of ours; its meaning, with all that it imports

A path is absolute, relative to the working folder, or starts with STUDY_FOLDER.
"""

import hashlib
import os
import stat
from functools import cached_property
from importlib import metadata
from pathlib import Path

from fedstudy.core.errors import UserError
from fedstudy.core.source import PackageSource, package_version, parse
from fedstudy.core.specs import digest

Reads = dict[str, str | None]
STUDY_FOLDER = "<study>/"


class Fingerprints:
    """Names reads, and finds their present fingerprints."""

    def __init__(self, study_folder: Path, package: PackageSource | None = None) -> None:
        self.study_folder = Path(os.path.normpath(study_folder))
        self._package = package
        self._file_digests: dict[tuple[int, ...], str] = {}

    @cached_property
    def package(self) -> PackageSource:
        return self._package or PackageSource()

    def name(self, kind: str, path: Path) -> str:
        """Paths beside the study are named from there, so that they move with it."""
        path = Path(os.path.normpath(path))
        if path.is_relative_to(self.study_folder):
            return f"{kind}:{STUDY_FOLDER}{path.relative_to(self.study_folder)}"
        return f"{kind}:{path}"

    def now(self, name: str) -> str | None:
        kind, _, what = name.partition(":")
        path = Path(what.replace(STUDY_FOLDER, f"{self.study_folder}/", 1))
        try:
            match kind:
                case "module":
                    return parse(path.read_bytes(), path.name).digest
                case "file":
                    return self._content(path)
                case "folder":
                    names = [entry.name for entry in path.iterdir() if not _is_clutter(entry)]
                    return digest(sorted(names))
                case "entry":
                    return "folder" if stat.S_ISDIR(path.stat().st_mode) else "file"
                case "package":
                    return package_version(what)
                case _:
                    return self.package.digest(what)
        except (OSError, ValueError, metadata.PackageNotFoundError):
            return None

    def _content(self, path: Path) -> str | None:
        if not path.is_file():  # reading a pipe would take its content away from the plug-in
            return None
        status = path.stat()
        version = (status.st_dev, status.st_ino, status.st_size, status.st_ctime_ns)
        if version not in self._file_digests:
            with path.open("rb") as file:
                self._file_digests[version] = hashlib.file_digest(file, "sha256").hexdigest()[:20]
        return self._file_digests[version]


def _is_clutter(entry: Path) -> bool:
    """Python, Snakemake and editors make such entries as they go."""
    return entry.name.startswith(".") or entry.name == "__pycache__"


def portable_digest(reads: Reads) -> str:
    """A digest that is the same wherever the files lie."""
    lines = []
    for name, fingerprint in reads.items():
        kind, _, what = name.partition(":")
        lines.append(f"{kind} {Path(what).name} {fingerprint}")
    return digest(sorted(lines))


def require_unchanged(expected: Reads, found: Reads) -> None:
    """A result must not be stored under a key that stands for other files."""
    for name in expected.keys() & found.keys():
        if expected[name] != found[name]:
            what = name.partition(":")[2].removeprefix(STUDY_FOLDER)
            raise UserError(f"{what} changed after the study was planned. Run the command again.")
