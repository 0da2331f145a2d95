"""`fedstudy.run`: run a study from a script or a notebook."""

import codecs
import json
import os
import re
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from io import BufferedReader
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from fedstudy.core.errors import UserError
from fedstudy.core.locations import PACKAGE, study_file
from fedstudy.core.specs import digest
from fedstudy.running.folder import StudyFolder
from fedstudy.scheduling.bar import TERMINAL_VARIABLE
from fedstudy.study.reading import StudyFile

if TYPE_CHECKING:
    from fedstudy.api.results import StudyResults

UNNAMED = "study"  # the name of a dictionary that gives none
MISTAKE = 2  # the command's exit status when it refuses a study


class RunsFailedError(UserError):
    """Some jobs failed. `results` has the cells that finished, and is None if there are none."""

    def __init__(self, message: str, results: "StudyResults | None") -> None:
        super().__init__(message)
        self.results = results


def run(
    study: str | os.PathLike[str] | Mapping[str, Any],
    *,
    cores: int | None = None,
    profile: str | None = None,
    quiet: bool = False,
    **overrides: Any,
) -> "StudyResults":
    """Do what `fedstudy run` does, and return the results. Finished runs come from the cache.

    `study` is a file, a bundled study's name, or a dictionary with the keys of a study file, whose
    paths start at the working folder. `overrides` are keys of the study, as under `--config`.
    `cores` and `profile` are Snakemake's. `quiet` hides the progress and the closing table.
    """
    from fedstudy.api.results import StudyResults

    overrides = json.loads(_as_json(overrides))
    with _as_file(study) as path:
        read = StudyFile(path, overrides).study
        folder = Path(read.results_dir).expanduser() / read.name
        arguments = [str(path.absolute())]
        if cores:
            arguments += ["--cores", str(cores)]
        if profile:
            arguments += ["--profile", profile]
        if overrides:
            arguments += ["--config", *(f"{k}={_as_json(v)}" for k, v in overrides.items())]
        status, output = _command(arguments, quiet=quiet)
        if status == MISTAKE:
            raise UserError(output.rpartition("error: ")[2].strip())
    if status:
        failures = output[output.find("Failed: ") :] if "Failed: " in output else output[-2000:]
        has_results = (folder / "runs.csv").exists() and not StudyFolder(folder).is_superseded
        results = StudyResults(folder, path.absolute().parent) if has_results else None
        raise RunsFailedError(f"not all of {folder} could be made.\n{failures.strip()}", results)
    return StudyResults(folder, path.absolute().parent)


@contextmanager
def _as_file(study: str | os.PathLike[str] | Mapping[str, Any]) -> Iterator[Path]:
    """A dictionary is written into the working folder for a while, as paths start at the file."""
    if not isinstance(study, Mapping):
        yield study_file(os.fspath(study))
        return
    keys = {"name": UNNAMED, **study}
    # Always the same file for one name, since a study's folder belongs to one file.
    path = Path(f".fedstudy-{digest(str(keys['name']))}.yaml")
    path.write_text(_as_json(keys), encoding="utf-8")
    try:
        yield path
    except UserError as error:
        raise UserError(re.sub(rf"^.*?{path.name}(, line \d+)?.*?: ", "", str(error))) from None
    finally:
        path.unlink(missing_ok=True)


def _as_json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, default=_plain)


def _plain(value: Any) -> Any:
    """What a study file would hold in place of a path, a range or one of NumPy's values."""
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, range):
        return list(value)
    if hasattr(value, "tolist") and not callable(value):
        return value.tolist()
    raise UserError(
        f"a study holds only text, numbers, lists and dictionaries, not {value!r:.60}. Jobs run "
        "in processes of their own, so save code or data in a file, and name that: 'file.py:name'"
    )


def _command(arguments: Sequence[str], *, quiet: bool) -> tuple[int, str]:
    """Run it in a process of its own, since Snakemake takes over signals, logging and the exit."""
    environment = os.environ | {"PYTHONIOENCODING": "utf-8"}
    environment.pop("MPLBACKEND", None)  # a notebook's own, which jobs cannot use
    if sys.stdout.isatty() and not quiet:
        environment[TERMINAL_VARIABLE] = "1"
    # This very copy of fedstudy, even if only the caller's sys.path leads to it.
    program = f"import sys; sys.path.insert(0, {str(PACKAGE.parent)!r}); import fedstudy.__main__"
    process = subprocess.Popen(
        [sys.executable, "-P", "-c", program, "run", *arguments],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        env=environment,
    )
    output = cast(BufferedReader, process.stdout)
    with process:
        try:
            text = _relay(output, quiet=quiet)
        except KeyboardInterrupt:  # the command got it too, and is stopping its jobs
            _relay(output, quiet=quiet)
            raise
    return process.returncode, text


def _relay(output: BufferedReader, *, quiet: bool) -> str:
    """Through `sys.stdout`, which is all that a notebook shows."""
    pieces = []
    for piece in codecs.iterdecode(iter(output.read1, b""), "utf-8", "replace"):
        pieces.append(piece)
        if not quiet:
            print(piece, end="", flush=True)
    return "".join(pieces)
