"""Read the client of each image from clients.csv."""

from dataclasses import replace
from pathlib import Path

from fedstudy.core.errors import UserError
from fedstudy.core.sheets import read_sheet
from fedstudy.data.readers.folder.files import canonical
from fedstudy.data.readers.folder.levels import Example


def with_listed_clients(root: Path, examples: list[Example]) -> list[Example]:
    """The examples, with their clients from clients.csv if there is one."""
    sheets = [path for path in sorted(root.iterdir()) if path.name.lower() == "clients.csv"]
    if not sheets:
        return examples
    sheet = sheets[-1]  # the name in lower case, should there be two
    if any(example.client for example in examples):
        raise UserError(f"both {sheet} and the folders name clients; remove the file")
    clients = _clients_by_path(sheet, {canonical(example.name) for example in examples})
    assigned = []
    for example in examples:
        client = clients.get(canonical(example.name))
        if client is None and not example.is_test:
            raise UserError(f"{sheet} gives no client for {example.name}")
        assigned.append(replace(example, client=client))
    return assigned


def _clients_by_path(sheet: Path, images: set[str]) -> dict[str, str]:
    clients: dict[str, str] = {}
    for line, row in read_sheet(sheet, ("path", "client")):
        path = canonical(row["path"]).replace("\\", "/").removeprefix("./")
        if path not in images:
            path = f"train/{path}"
        if path not in images:
            continue  # an image that has since been removed, or a remark
        client = canonical(row["client"])
        if not client and path.startswith("test/"):
            continue
        if not client or clients.setdefault(path, client) != client:
            raise UserError(f"{sheet}, line {line}: {row['path']} needs exactly one client")
    return clients
