"""A job's status file, through which it tells the workflow how far it is and why it failed."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Literal, Self

from fedstudy.core.files import write


@dataclass
class Status:
    """A job that is still "running" when the workflow ends has been killed."""

    title: str
    log: str
    state: Literal["waiting", "running", "done", "failed"] = "running"
    message: str = ""  # a download's progress, what a run waits for, or the cause of a failure
    notice: str = ""  # something that the user should know, though the job goes on
    first_round: int = 0  # where this attempt took the run up
    round: int = 0
    seconds: float = 0.0  # spent on the rounds from `first_round` to `round`
    score: float | None = None  # at the latest test

    def as_json(self) -> str:
        return json.dumps(asdict(self))

    @classmethod
    def read(cls, path: Path) -> Self | None:
        try:
            return cls(**json.loads(path.read_bytes()))
        except (OSError, ValueError, TypeError):
            return None


class StatusFile:
    """Keeps a job's status on disk."""

    def __init__(self, path: Path, title: str, log: Path) -> None:
        self.path = path
        self.status = Status(title, str(log))
        self.update()

    def update(self, **changes: Any) -> None:
        vars(self.status).update(changes)
        write(self.path, self.status.as_json().encode(), durable=False)

    def notify(self, notice: str) -> None:
        print(notice, flush=True)
        self.update(notice=notice)

    def report(self, message: str) -> None:
        print(message, flush=True)
        self.update(message=message)
