"""The progress bar on a terminal, with a line for each running job beneath it."""

import logging
import os
import sys

from rich.cells import cell_len, set_cell_size
from rich.console import Console, Group
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Column, Table
from rich.text import Text

from fedstudy.render.formats.widths import in_columns
from fedstudy.running.status import Status
from fedstudy.scheduling.watch import Outlook

TERMINAL_VARIABLE = "TTY_COMPATIBLE"  # rich's own way to say that a pipe leads to a terminal
BAR_WIDTH = 20
NARROW = 60  # columns, below which a run's line has only its round
SPARE_LINES = 4  # of the screen, since a display that is higher than it cannot be redrawn


def is_on_terminal() -> bool:
    leads_to_one = sys.stderr.isatty() or os.getenv(TERMINAL_VARIABLE) == "1"
    return leads_to_one and not Console(stderr=True).is_dumb_terminal


class Bar:
    """Whatever is printed while it shows appears above it. It leaves nothing on the screen."""

    def __init__(self) -> None:
        self.live = Live(
            console=Console(stderr=True),
            auto_refresh=False,
            transient=True,
            redirect_stdout=sys.stdout.isatty(),
        )
        terminal = sys.stderr
        self.live.start()
        # Snakemake's handler holds on to the stream that rich has just replaced.
        self._handlers = [
            handler
            for handler in logging.getLogger("snakemake.logging").handlers
            if isinstance(handler, logging.StreamHandler) and handler.stream is terminal
        ]
        self._redirect_logging()

    def _redirect_logging(self) -> None:
        for handler in self._handlers:
            handler.setStream(sys.stderr)

    def show(self, outlook: Outlook | None, other_jobs: list[Status]) -> None:
        """A command that trains nothing has no `outlook`, and shows only its jobs."""
        width, height = self.live.console.size
        room = max(1, height - SPARE_LINES)
        lines = [(status.title, status.message) for status in other_jobs]
        heading = []
        if outlook:
            heading.append(_whole_study(outlook, width))
            lines += _running(outlook, width)
        self.live.update(Group(*heading, *_job_rows(lines, width, room)), refresh=True)

    def close(self) -> None:
        self.live.stop()
        self._redirect_logging()


def _whole_study(outlook: Outlook, width: int) -> Table:
    row = Table.grid(Column(width=min(BAR_WIDTH, width // 4)), Column(), padding=(0, 1))
    row.add_row(ProgressBar(total=1, completed=outlook.share_done), Text(outlook.line()))
    return row


def _running(outlook: Outlook, width: int) -> list[tuple[str, str]]:
    """A title and details for each run that has a core."""
    lines = []
    for run in outlook.runs:
        if run.status.state == "running":
            rounds = f"round {run.status.round}/{run.job.spec.rounds}"
            left = outlook.time_left(run)
            extras = [run.score, left and f"{left} left"] if width >= NARROW else []
            details = "  ".join(filter(None, [rounds, *extras]))
            lines.append((" / ".join(run.entry.words()), run.status.message or details))
    return lines


def _job_rows(lines: list[tuple[str, str]], width: int, room: int) -> list[Text]:
    """Labels go in as `Text`, or rich would read their brackets as styles."""
    if len(lines) > room:
        lines[room:] = [(f"and {len(lines) - room} more", "")]
    longest = max((len(details) for _, details in lines), default=0)
    for_titles = max(width // 2, width - longest - 4)
    rows = in_columns([("", _end_of(title, for_titles), details) for title, details in lines])
    return [Text(row, no_wrap=True, overflow="ellipsis") for row in rows]


def _end_of(title: str, width: int) -> str:
    """The strategy and the seed come last, and matter most."""
    return title if cell_len(title) <= width else "…" + set_cell_size(title[::-1], width - 1)[::-1]
