"""The last lines of a finished study."""

from pathlib import Path


def farewell(folder: Path, *, has_latex: bool) -> str:
    overview = (folder / "overview.txt").read_text(encoding="utf-8")
    paper = (
        ""
        if has_latex
        else "\nFor paper.pdf, install latexmk and TeX Live with IEEEtran, then run this again."
    )
    if not has_latex and (folder / "paper.pdf").exists():
        paper += " The one there now was not drawn again."
    return f"\n{overview}Results are in {folder}: start with report.html.{paper}"
