"""The copy of fedstudy that jobs run, so that the checkout can be edited while they queue."""

import hashlib
import json
import subprocess
from importlib import metadata
from pathlib import Path

from fedstudy.core.files import write
from fedstudy.core.locations import PACKAGE, REFERENCE, ROOT, SPECIFICATIONS
from fedstudy.core.source import PackageSource
from fedstudy.core.specs import digest

# What a report reads of the published results. pyproject.toml puts the same files into a wheel.
PUBLISHED_FILES = [
    *(REFERENCE / name for name in ("provenance.json", "study.yaml", "summary.csv")),
    *(SPECIFICATIONS / name for name in ("provenance.json", "study.yaml", "specifications.csv")),
]


class Snapshot:
    """The package's files, with the few from the checkout's top level that drawing reads."""

    def __init__(self, package: PackageSource) -> None:
        self.files = package.files | {
            f"fedstudy/bundled/{path.relative_to(ROOT).as_posix()}": path.read_bytes()
            for path in PUBLISHED_FILES
            if path.is_file()
        }
        checksums = {name: hashlib.sha256(data).hexdigest() for name, data in self.files.items()}
        self.digest = digest(checksums)

    def write(self, folder: Path) -> None:
        """This also mends a copy that has lost some of its files."""
        for name, content in self.files.items():
            if not (folder / name).exists() or (folder / name).read_bytes() != content:
                write(folder / name, content, durable=False)


def current_commit() -> str | None:
    if ROOT.is_relative_to(PACKAGE):  # installed; pip notes the commit of a git+ address
        origin = json.loads(metadata.distribution("fedstudy").read_text("direct_url.json") or "{}")
        return origin.get("vcs_info", {}).get("commit_id")
    if not (ROOT / ".git").exists():
        return None
    command = ["git", "describe", "--always", "--dirty", "--abbrev=40", "--exclude=*"]
    try:
        done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=True)
    except (OSError, subprocess.CalledProcessError):
        return None
    return done.stdout.strip()
