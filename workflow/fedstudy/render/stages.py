"""The stages that draw from a study's folder: as Snakemake's rules, or all through `redraw`."""

import shutil
from collections.abc import Callable
from pathlib import Path

from fedstudy.analysis.results import Results, write_csv
from fedstudy.analysis.summary import per_run, summarise
from fedstudy.core.files import write
from fedstudy.core.locations import REFERENCE
from fedstudy.render.contents import Contents
from fedstudy.render.experiment import experiments
from fedstudy.render.farewell import farewell
from fedstudy.render.formats.latex import table_source
from fedstudy.render.main_tables import accuracy_table
from fedstudy.render.page import page_source
from fedstudy.render.paper import build_paper
from fedstudy.replication.claims import judge_claims
from fedstudy.replication.roles import find_roles

TERMINAL_COLUMNS = 4


def summary(results: Results) -> None:
    runs, folder = per_run(results), results.folder
    write_csv(folder / "summary.csv", summarise(runs, results.study))
    (folder / "claims.csv").unlink(missing_ok=True)
    if roles := find_roles(results.study):
        write_csv(folder / "claims.csv", judge_claims(runs, roles))
    short = [
        part
        for one in experiments(results)
        for part in accuracy_table(one).narrowed(TERMINAL_COLUMNS)
    ]
    write(folder / "overview.txt", "".join(f"{table.as_text()}\n\n" for table in short).encode())


def tables(results: Results) -> None:
    sources = {table.name: table_source(table) for table in Contents(results).tables}
    folder = _emptied(results.folder / "tables")
    for name, source in sources.items():
        write(folder / f"{name}.tex", source.encode())


def figures(results: Results) -> None:
    pictures = Contents(results).pictures
    folder = _emptied(results.folder / "figures")
    for picture in pictures:
        picture.save(folder)


def page(results: Results) -> None:
    write(results.folder / "report.html", page_source(Contents(results)).encode())


def paper(results: Results) -> None:
    build_paper(Contents(results))


STAGES: dict[str, Callable[[Results], None]] = {
    stage.__name__: stage for stage in (summary, tables, figures, page, paper)
}


def redraw(folder: Path) -> str:
    """Returns the closing message. The reference results are drawn in a copy."""
    if folder.resolve() == REFERENCE:
        folder = shutil.copytree(
            REFERENCE, REFERENCE.with_name("reference-redrawn"), dirs_exist_ok=True
        )
    results, has_latex = Results(folder), shutil.which("latexmk") is not None
    for stage in STAGES.values():
        if stage is not paper or has_latex:
            stage(results)
    return farewell(folder, has_latex=has_latex)


def _emptied(folder: Path) -> Path:
    """So that nothing of an earlier version of the study lingers."""
    folder.mkdir(exist_ok=True)
    for path in folder.iterdir():
        if path.suffix in (".tex", ".pdf", ".png"):
            path.unlink()
    return folder
