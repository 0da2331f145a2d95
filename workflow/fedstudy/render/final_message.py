"""The last lines that a finished study prints. The scheduler imports this, so it has no pandas."""

import shutil
from pathlib import Path


def final_message(folder: Path) -> str:
    overview = (folder / "overview.txt").read_text(encoding="utf-8")
    message = f"\n{overview}Results are in {folder}: start with report.html."
    if shutil.which("latexmk"):
        return message
    message += "\nFor paper.pdf, install latexmk and TeX Live with IEEEtran, then run this again."
    if (folder / "paper.pdf").exists():
        message += " The one there now was not drawn again."
    return message
