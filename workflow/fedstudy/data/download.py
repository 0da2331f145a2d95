"""Fetch one file with a known checksum from whichever mirror delivers it."""

import hashlib
import re
from collections.abc import Callable
from http import HTTPStatus
from http.client import HTTPException, HTTPResponse
from pathlib import Path
from time import monotonic
from urllib.error import HTTPError
from urllib.parse import urlsplit
from urllib.request import Request, urlopen

SILENCE_SECONDS = 30  # without a byte, after which a connection counts as broken
REPORT_SECONDS = 5
# A mirror crawls if it is below this speed over the window, and far from the end.
WINDOW_SECONDS = 20
CRAWL_BYTES_PER_SECOND = 250_000
CHUNK_BYTES = 2**16
Report = Callable[[str], None]


class DownloadError(Exception):
    """No mirror delivered the file. The message gives each one's reason."""


class _CrawlingError(Exception):
    def __init__(self, speed: float) -> None:
        self.speed = speed


def download(addresses: list[str], md5: str, partial: Path, report: Report) -> None:
    """Complete `partial`, which may hold what an earlier call got, until it has that MD5."""
    if _has_checksum(partial, md5):
        return
    untried = list(addresses)
    crawling: dict[str, float] = {}  # the speed of each mirror that we left
    failures = []
    while untried or crawling:
        if untried:
            address = untried.pop(0)
            may_leave = bool(untried or crawling)
        else:  # all that work are slow, so stay with the best
            address = max(crawling, key=crawling.__getitem__)
            del crawling[address]
            may_leave = False
        host = urlsplit(address).hostname  # the rest of an address may hold a token
        try:
            _complete(address, md5, partial, _Progress(f"{host}", may_leave, report))
            return
        except _CrawlingError as error:
            crawling[address] = error.speed
            report(f"{host} is slow, at {error.speed / 1000:.0f} kB/s")
        except (OSError, HTTPException, ValueError) as error:
            failures.append(f"{host}: {error}")
            report(failures[-1])
    raise DownloadError("; ".join(failures))


class _Progress:
    """Reports how one mirror is doing, and raises _CrawlingError if we should leave it."""

    def __init__(self, host: str, may_leave: bool, report: Report) -> None:
        self.host = host
        self.may_leave = may_leave
        self.report = report
        self.window_start = monotonic()
        self.window_bytes = 0
        self.last_report = self.window_start
        report(f"connecting to {host}")

    def add(self, count: int, position: int, total: int | None) -> None:
        now = monotonic()
        self.window_bytes += count
        seconds = now - self.window_start
        speed = self.window_bytes / max(seconds, 0.001)
        if now - self.last_report >= REPORT_SECONDS or position == total:
            self.last_report = now
            of_total = f" of {total / 1e6:.1f}" if total else ""
            self.report(
                f"{position / 1e6:.1f}{of_total} MB from {self.host}, {speed / 1000:,.0f} kB/s"
            )
        if seconds < WINDOW_SECONDS:
            return
        is_nearly_done = total is not None and total - position <= self.window_bytes
        if self.may_leave and speed < CRAWL_BYTES_PER_SECOND and not is_nearly_done:
            raise _CrawlingError(speed)
        self.window_start = now
        self.window_bytes = 0


def _complete(address: str, md5: str, partial: Path, progress: _Progress) -> None:
    had_earlier_bytes = _size(partial) > 0
    _fetch_with_reconnects(address, partial, progress)
    if _has_checksum(partial, md5):
        return
    partial.unlink(missing_ok=True)
    if not had_earlier_bytes:
        raise ValueError("its file has the wrong checksum")
    _complete(address, md5, partial, progress)  # the fault may have been in the earlier bytes


def _fetch_with_reconnects(address: str, partial: Path, progress: _Progress) -> None:
    """Connect again after a break, for as long as each connection gets us further."""
    while True:
        size_before = _size(partial)
        try:
            _fetch_rest(address, partial, progress)
            return
        except (OSError, HTTPException):
            if _size(partial) == size_before:
                raise


def _fetch_rest(address: str, partial: Path, progress: _Progress) -> None:
    kept = _size(partial)
    headers = {"User-Agent": "fedstudy"}
    if kept:
        headers["Range"] = f"bytes={kept}-"
    try:
        response = urlopen(Request(address, headers=headers), timeout=SILENCE_SECONDS)
    except HTTPError as error:
        if kept and error.code == HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE:
            return  # there is no more, so the checksum decides
        raise
    with response:
        if response.headers.get_content_type() == "text/html":
            raise ValueError("it sent a web page in place of the file")
        position = _first_byte(response)
        total = None if response.length is None else position + response.length
        with partial.open("ab") as file:
            # read1 returns what has arrived, so even a trickle lets us measure the speed.
            while chunk := response.read1(CHUNK_BYTES):
                # A server that ignores Range starts again; skip the bytes that we have.
                file.write(chunk[max(kept - position, 0) :])
                position += len(chunk)
                progress.add(len(chunk), position, total)
    if total is not None and position < total:
        raise ConnectionError(f"the connection broke after {position:,} of {total:,} bytes")


def _first_byte(response: HTTPResponse) -> int:
    stated = re.match(r"bytes (\d+)-", response.headers.get("Content-Range", ""))
    return int(stated[1]) if stated else 0


def _size(path: Path) -> int:
    return path.stat().st_size if path.exists() else 0


def _has_checksum(path: Path, md5: str) -> bool:
    if not path.exists():
        return False
    return hashlib.md5(path.read_bytes(), usedforsecurity=False).hexdigest() == md5
