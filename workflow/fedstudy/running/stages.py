"""The stages that draw from a study's folder: as Snakemake's rules, or all in redraw.py.

A stage writes nothing. It returns each file's content by its path in the folder, and may read
there what earlier stages returned.
"""

from collections.abc import Callable
from multiprocessing import get_context

from fedstudy.analysis.measures import per_run
from fedstudy.analysis.results import Results, csv_bytes
from fedstudy.analysis.summary import pool, summarise
from fedstudy.render.contents import Contents
from fedstudy.render.formats.canvas import Picture
from fedstudy.render.formats.latex_table import table_source, tabular_source
from fedstudy.render.outline import table_files
from fedstudy.render.page import page_source
from fedstudy.render.paper import Document, build_paper
from fedstudy.render.topics.overview import overview
from fedstudy.replication import report
from fedstudy.replication.article.document import article

Files = dict[str, bytes]
_inherited: list[Picture] = []  # filled only in the workers that draw figures


def contents_of(results: Results) -> Contents:
    """What every study gets, joined with what concerns the paper."""
    return Contents(results, report.additions(results))


def summary(results: Results) -> Files:
    runs = per_run(results)
    results.summary = summarise(runs, results)  # the overview needs it before it is written
    frames = {"summary": results.summary, "pooled": pool(runs, results)} | report.judge(
        runs, results
    )
    files = {f"{name}.csv": csv_bytes(frame) for name, frame in frames.items()}
    return files | {"overview.txt": overview(results).encode()}


def tables(results: Results) -> Files:
    files = {}
    for table in contents_of(results).tables:
        as_float, bare = table_files(table.name)
        files[as_float] = table_source(table, results.study.name).encode()
        files[bare] = tabular_source(table).encode()
    return files


def figures(results: Results, cores: int = 1) -> Files:
    pictures = contents_of(results).all_pictures
    if cores == 1:
        drawn = [picture.files() for picture in pictures]
    else:  # a picture cannot be pickled, so the workers inherit them all and are sent a number
        with get_context("fork").Pool(cores, _inherited.extend, [pictures]) as workers:
            drawn = workers.map(_draw_inherited, range(len(pictures)), chunksize=1)
    return {name: content for files in drawn for name, content in files.items()}


def _draw_inherited(number: int) -> Files:
    return _inherited[number].files()


def page(results: Results) -> Files:
    return {"report.html": page_source(contents_of(results)).encode()}


def paper(results: Results) -> Files:
    contents = contents_of(results)
    return {"paper.pdf": build_paper(contents, article(contents) or Document())}


STAGES: dict[str, Callable[[Results], Files]] = {
    stage.__name__: stage for stage in (summary, tables, figures, page, paper)
}
