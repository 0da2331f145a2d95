"""paper.pdf: a LaTeX template, filled in through macros and typeset by latexmk."""

import shutil
import subprocess
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory

from fedstudy.core.errors import UserError
from fedstudy.render.contents import Contents
from fedstudy.render.findings import findings
from fedstudy.render.formats.fonts import letter_pages
from fedstudy.render.formats.latex import escape, wide_letters
from fedstudy.render.formats.table import Table, counted, number
from fedstudy.render.outline import table_file

TEMPLATES = Path(__file__).with_name("templates")
# These figures of the main experiment stand with the text, and the others after the tables.
LEADING = ("partitions", "accuracy", "curves-accuracy", "curves-loss", "clipping")
LATEXMK = ["latexmk", "-norc", "-pdf", "-interaction=nonstopmode", "-halt-on-error"]
LAYOUT_WARNINGS = ("Overfull", "LaTeX Warning: Float too large", "LaTeX Warning: Reference")


@dataclass(frozen=True)
class Document:
    """A template, and what it needs beyond the macros that every template gets."""

    template: Path
    main: str  # the file name of the experiment whose figures lead
    words: dict[str, str] = field(default_factory=dict)  # plain text, by the name of its macro


def build_paper(contents: Contents, document: Document | None) -> bytes:
    """Without a `document`, this is a plain account of the study."""
    document = document or Document(TEMPLATES / "study.tex", contents.experiments[0].name)
    macros = _macros(contents, document)
    definitions = "".join(f"\\newcommand{{\\{name}}}{{{text}}}\n" for name, text in macros.items())
    with TemporaryDirectory(prefix="fedstudy-") as name:
        build = Path(name)
        shutil.copyfile(TEMPLATES / "preamble.tex", build / "preamble.tex")
        shutil.copyfile(document.template, build / "paper.tex")
        definitions += _define_letters(build, definitions, contents)
        (build / "generated.tex").write_text(definitions, encoding="utf-8")
        for inner in ("tables", "figures"):
            (build / inner).symlink_to((contents.results.folder / inner).absolute())
        _typeset(build)
        return (build / "paper.pdf").read_bytes()


def _define_letters(build: Path, definitions: str, contents: Contents) -> str:
    """pdfLaTeX has no Chinese or Japanese, so each such letter is set as a small PDF picture."""
    tables = (contents.results.folder / table_file(table.name) for table in contents.tables)
    sources = [definitions, *(path.read_text(encoding="utf-8") for path in tables if path.exists())]
    letters, pdf = letter_pages(wide_letters("".join(sources)))
    (build / "letters.pdf").write_bytes(pdf)
    pages = enumerate(letters, start=1)
    return "".join(f"\\letterpage{{{ord(letter):04X}}}{{{page}}}\n" for page, letter in pages)


def _typeset(build: Path) -> None:
    command = [*LATEXMK, "-no-shell-escape", "paper"]
    done = subprocess.run(
        command, cwd=build, capture_output=True, text=True, errors="replace", check=False
    )
    if done.returncode:
        errors = (line for line in done.stdout.splitlines() if line.startswith("!"))
        raise UserError(
            f"LaTeX failed: {next(errors, done.stderr.strip())} It needs IEEEtran, booktabs, float "
            "and Times. If a table or figure is missing, give fedstudy the results folder to draw "
            "it again."
        )
    for line in (build / "paper.log").read_text(errors="replace").splitlines():
        if line.startswith(LAYOUT_WARNINGS):
            print(line)


def _inputs(tables: list[Table]) -> str:
    return "\n".join(rf"\input{{{table_file(table.name)}}}" for table in tables)


def _bullets(lines: list[str]) -> str:
    items = "".join(rf"\item {escape(line)}" for line in lines)
    return rf"\begin{{itemize}}{items}\end{{itemize}}" if lines else ""


def _macros(contents: Contents, document: Document) -> dict[str, str]:
    provenance = contents.results.provenance
    # A commit is 40 digits, and then perhaps "-dirty".
    commits = [commit[:10] + commit[40:] for commit in provenance["commits"]]
    words = document.words | {
        "StudyName": contents.results.study.name,
        "Runs": counted(provenance["runs"], "run"),
        "JobHours": number(provenance["job_seconds"] / 3600, 2),
        "Hardware": "; ".join(provenance["hardware"]),
        "Libraries": ", ".join(" ".join(pair) for pair in provenance["versions"].items()),
        "Commits": ", ".join(commits) or "unknown",
    }
    figures = {
        picture.name: rf"\studyfigure{{{picture.name}}}{{{escape(picture.caption)}}}"
        for picture in contents.pictures
    }
    added = [figures.pop(picture.name) for picture in contents.additions.pictures]
    leading = [figures.pop(f"{topic}-{document.main}", "") for topic in LEADING]
    paragraphs = [escape(headline) + _bullets(details) for headline, details in findings(contents)]
    return {name: escape(text) for name, text in words.items()} | {
        "StudyLabel": contents.results.study.name,
        "Main": document.main,
        "Findings": "\\par\n".join(paragraphs),
        "AddedTables": _inputs(contents.additions.tables),
        "AddedFigures": "\n".join(added),
        "MainTables": _inputs(contents.main_tables),
        "OtherTables": _inputs([*contents.outside_tables, *contents.companion_tables]),
        "LeadingFigures": "\n".join(filter(None, leading)),
        "OtherFigures": "\n".join(figures.values()),
    }
