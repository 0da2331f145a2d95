"""The stages that draw from a study's folder: as Snakemake's rules, or all through `redraw`.

A stage writes nothing. It returns each file's content by its path in the folder, and may read
there what earlier stages returned.
"""

import shutil
from collections.abc import Callable
from pathlib import Path

from fedstudy.analysis.results import Results, csv_bytes
from fedstudy.analysis.summary import per_run, summarise
from fedstudy.core.files import write
from fedstudy.core.locations import REFERENCE
from fedstudy.render.contents import Contents
from fedstudy.render.experiment import experiments
from fedstudy.render.final_message import final_message
from fedstudy.render.formats.latex import table_source
from fedstudy.render.main_tables import accuracy_table
from fedstudy.render.outline import table_file
from fedstudy.render.page import page_source
from fedstudy.render.paper import build_paper
from fedstudy.replication.claims import judge_claims
from fedstudy.replication.roles import find_roles

TERMINAL_COLUMNS = 4

Files = dict[str, bytes]


def summary(results: Results) -> Files:
    runs = per_run(results)
    results.summary = summarise(runs, results.study)
    files = {"summary.csv": csv_bytes(results.summary)}
    if roles := find_roles(results.study):
        files["claims.csv"] = csv_bytes(judge_claims(runs, roles))
    short = [
        part
        for one in experiments(results)
        for part in accuracy_table(one).narrowed(TERMINAL_COLUMNS)
    ]
    return files | {"overview.txt": "".join(f"{table.as_text()}\n\n" for table in short).encode()}


def tables(results: Results) -> Files:
    return {table_file(one.name): table_source(one).encode() for one in Contents(results).tables}


def figures(results: Results) -> Files:
    files: Files = {}
    for picture in Contents(results).pictures:
        files |= picture.files()
    return files


def page(results: Results) -> Files:
    return {"report.html": page_source(Contents(results)).encode()}


def paper(results: Results) -> Files:
    return {"paper.pdf": build_paper(Contents(results))}


STAGES: dict[str, Callable[[Results], Files]] = {
    stage.__name__: stage for stage in (summary, tables, figures, page, paper)
}


def draw(results: Results, stage: str) -> None:
    """Run one stage, and write its files into the folder."""
    for path, content in STAGES[stage](results).items():
        write(results.folder / path, content)


def redraw(folder: Path) -> str:
    """Returns the closing message. The reference results are drawn in a copy."""
    if folder.resolve() == REFERENCE:
        folder = shutil.copytree(
            REFERENCE, REFERENCE.with_name("reference-redrawn"), dirs_exist_ok=True
        )
    results = Results(folder)
    has_latex = shutil.which("latexmk") is not None
    for stage in STAGES:
        if stage != "paper" or has_latex:
            draw(results, stage)
    return final_message(folder, has_latex=has_latex)
