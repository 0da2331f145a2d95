"""paper.pdf: a LaTeX template, filled in by Jinja and typeset by latexmk.

Jinja's usual braces would clash with LaTeX's. So `<< value >>` prints a value, as text, and
`<% if ... %>` is a statement.
"""

import subprocess
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from fedstudy.core.errors import UserError
from fedstudy.core.files import write
from fedstudy.render.contents import Contents
from fedstudy.render.findings import findings
from fedstudy.render.formats.canvas import Picture
from fedstudy.render.formats.fonts import letter_pages
from fedstudy.render.formats.latex import escape, wide_letters
from fedstudy.render.formats.latex_table import table_source
from fedstudy.render.formats.table import Table, number, upper_bound
from fedstudy.render.formats.words import counted, listed
from fedstudy.render.outline import figure_file

TEMPLATES = Path(__file__).with_name("templates")
LATEXMK = ["latexmk", "-norc", "-pdf", "-interaction=nonstopmode", "-halt-on-error"]
LAYOUT_WARNINGS = (
    "Overfull",
    "LaTeX Warning: Float too large",
    "LaTeX Warning: Reference",
    "LaTeX Warning: Citation",
)


@dataclass(frozen=True)
class Document:
    """A template, and what it needs beyond the study's own contents."""

    template: Path = TEMPLATES / "study.tex"
    values: dict[str, Any] = field(default_factory=dict)
    pictures: list[Picture] = field(default_factory=list)  # drawn for this document alone


class _Source(str):
    """LaTeX that goes into the document as it is."""


def build_paper(contents: Contents, document: Document) -> bytes:
    source = paper_source(contents, document)
    with TemporaryDirectory(prefix="fedstudy-") as name:
        build = Path(name)
        write(build / "paper.tex", source.encode(), durable=False)
        _define_letters(build, source)
        _gather_figures(build, contents, document)
        _typeset(build)
        return (build / "paper.pdf").read_bytes()


def paper_source(contents: Contents, document: Document) -> str:
    environment = Environment(
        loader=FileSystemLoader([document.template.parent, TEMPLATES]),
        variable_start_string="<<",
        variable_end_string=">>",
        block_start_string="<%",
        block_end_string="%>",
        comment_start_string="<#",
        comment_end_string="#>",
        trim_blocks=True,
        keep_trailing_newline=True,
        undefined=StrictUndefined,
        finalize=lambda value: value if isinstance(value, _Source) else escape(str(value)),
    )
    environment.filters |= {one.__name__: one for one in (counted, listed, number, upper_bound)}
    results = contents.results

    def floats(tables: Iterable[Table]) -> _Source:
        return _Source("".join(table_source(table, results.study.name) for table in tables))

    def table_number(name: str) -> _Source:
        return _Source(rf"\ref{{tab:{results.study.name}:{name}}}")

    return environment.get_template(document.template.name).render(
        contents=contents,
        findings=findings(contents),
        provenance=results.provenance,
        # A commit is 40 digits, and then perhaps "-dirty".
        commits=[commit[:10] + commit[40:] for commit in results.provenance["commits"]],
        tables=floats,
        table_number=table_number,
        figures=_figures,
        figure_number=lambda name: _Source(rf"\ref{{fig:{name}}}"),
        **document.values,
    )


def _figures(pictures: Iterable[Picture]) -> _Source:
    lines = (rf"\studyfigure{{{one.name}}}{{{escape(one.caption)}}}" for one in pictures)
    return _Source("\n".join(lines))


def _define_letters(build: Path, source: str) -> None:
    """pdfLaTeX has no Chinese or Japanese, so each such letter is set as a small PDF picture."""
    letters, pdf = letter_pages(wide_letters(source))
    (build / "letters.pdf").write_bytes(pdf)
    pages = enumerate(letters, start=1)
    definitions = [f"\\letterpage{{{ord(letter):04X}}}{{{page}}}\n" for page, letter in pages]
    (build / "letters.tex").write_text("".join(definitions))


def _gather_figures(build: Path, contents: Contents, document: Document) -> None:
    (build / "figures").mkdir()
    for picture in contents.pictures:
        name = figure_file(picture.name, "pdf")
        (build / name).symlink_to((contents.results.folder / name).absolute())
    for picture in document.pictures:
        for name, content in picture.files().items():
            write(build / name, content, durable=False)


def _typeset(build: Path) -> None:
    command = [*LATEXMK, "-no-shell-escape", "paper"]
    done = subprocess.run(
        command, cwd=build, capture_output=True, text=True, errors="replace", check=False
    )
    if done.returncode:
        errors = (line for line in done.stdout.splitlines() if line.startswith("!"))
        raise UserError(
            f"LaTeX failed: {next(errors, done.stderr.strip())} It needs IEEEtran, booktabs, "
            "caption, float, geometry and Times. If a figure is missing, give fedstudy the results "
            "folder to draw it again."
        )
    for line in (build / "paper.log").read_text(errors="replace").splitlines():
        if line.startswith(LAYOUT_WARNINGS):
            print(line)
