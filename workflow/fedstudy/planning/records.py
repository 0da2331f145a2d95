"""A run's record: what it measured, and how it was made."""

import json
import zipfile
from typing import Any

from fedstudy.core.errors import UserError
from fedstudy.core.reads import Fingerprints, Reads, portable_digest
from fedstudy.core.specs import RunSpec, digest
from fedstudy.planning.layout import Cache

FORMAT = 2
Record = dict[str, Any]


def parse_record(text: bytes) -> Record:
    """A record of this or any earlier format, in today's form."""
    record = json.loads(text)
    if record["format"] > FORMAT:
        raise UserError("a run's record was written by a later fedstudy; upgrade to open it")
    return _from_format_1(record) if record["format"] == 1 else record


def _from_format_1(record: Record) -> Record:
    """Format 1 did not note the engine or what a run read, and gave clients no test examples."""
    attempts = [attempt | {"engine": None} for attempt in record.pop("sittings")]
    if final := record.get("final"):
        clients = len(final["holdout_size"])
        final |= {
            "personalised": False,
            "test_size": [0] * clients,
            "test_accuracy": [None] * clients,
        }
    return record | {"format": FORMAT, "attempts": attempts, "reads": {}}


def finished_record(cache: Cache, run: str) -> Record | None:
    """The run's record, if both it and the final model are there and whole."""
    try:
        record = parse_record(cache.record(run).read_bytes())
    except (OSError, ValueError, KeyError, TypeError):
        return None
    return record if zipfile.is_zipfile(cache.checkpoint(run)) else None


def score_of(row: dict[str, Any]) -> float | None:
    """A round's row holds a score of its own only where that is not the accuracy."""
    return row.get("score", row.get("accuracy"))


def latest_score(record: Record) -> float | None:
    """With `eval_every`, not every round has one."""
    scores = map(score_of, reversed(record["rounds"]))
    return next((score for score in scores if score is not None), None)


def present_reads(record: Record, fingerprints: Fingerprints) -> Reads:
    """The present fingerprints of what the run read beyond what its key covers."""
    return {name: fingerprints.now(name) for name in record["reads"]}


def revised(spec: RunSpec, cache: Cache, fingerprints: Fingerprints) -> RunSpec:
    """The spec, under another key if something that its stored run read has changed since.

    Planning cannot see what a plug-in will open in its tenth round, or whether a job gets a GPU.
    The stored run is left where it is, so undoing the change brings it back.
    """
    while record := finished_record(cache, spec.name):
        present = present_reads(record, fingerprints)
        if present == record["reads"]:
            break
        spec = spec.changed(revision=digest([spec.revision, portable_digest(present)]))
    return spec
