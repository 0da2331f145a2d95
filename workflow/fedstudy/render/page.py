"""report.html: one page that needs no other file and no network."""

from base64 import b64encode
from dataclasses import dataclass
from datetime import timedelta
from functools import partial
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from matplotlib.colors import to_hex

from fedstudy.render.contents import Contents
from fedstudy.render.findings import findings
from fedstudy.render.formats.canvas import Picture, Styles
from fedstudy.render.formats.table import Row, Table
from fedstudy.render.incomplete import notice
from fedstudy.render.marks import without_mark
from fedstudy.render.opening import opening
from fedstudy.render.outline import figure_file

# A figure's section, by the first word of its name. All others stand under "Figures".
SECTIONS = {"curves": "Curves", "partitions": "Partitions"}


@dataclass(frozen=True)
class Shown:
    """A figure on the page. It is its SVG file's own markup, or else its PNG file in base 64."""

    caption: str
    svg: str = ""
    png: str = ""


def page_source(contents: Contents) -> str:
    results = contents.results
    sections: dict[str, list[Shown]] = {"Figures": [], "Curves": [], "Partitions": []}
    for picture in contents.pictures:
        section = SECTIONS.get(picture.name.split("-")[0], "Figures")
        sections[section].append(_shown(picture, results.folder))
    colours = Styles(results.study).colours
    used = {label for experiment in contents.experiments for label in experiment.strategies}
    places = {label: place for place, label in enumerate(colours) if label in used}
    openings = [(opening(one), contents.comparison(one)) for one in contents.experiments]
    shown_first = {table.name for _, table in openings}
    leading = [*contents.main_tables, *contents.additions.tables, *contents.outside_tables]
    environment = Environment(
        loader=FileSystemLoader(Path(__file__).with_name("templates")),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return environment.get_template("page.html.jinja").render(
        name=results.study.name,
        notice=notice(results),
        openings=openings,
        open_tables=[table for table in leading if table.name not in shown_first],
        folded_tables=[one for one in contents.companion_tables if one.name not in shown_first],
        findings=list(findings(contents)),
        contents=contents,
        sections={section: shown for section, shown in sections.items() if shown},
        strategies=[(place, label, to_hex(colours[label])) for label, place in places.items()],
        strategy_of=partial(_strategy_of, places),
        settings=(results.folder / "study.yaml").read_text(encoding="utf-8"),
        provenance=results.provenance,
        job_time=timedelta(seconds=results.provenance["job_seconds"]),
    )


def _shown(picture: Picture, folder: Path) -> Shown:
    if "svg" in picture.formats:
        svg = (folder / figure_file(picture.name, "svg")).read_text(encoding="utf-8")
        return Shown(picture.caption, svg=svg)
    png = (folder / figure_file(picture.name, "png")).read_bytes()
    return Shown(picture.caption, png=b64encode(png).decode())


def _strategy_of(places: dict[str, int], table: Table, row: Row) -> int | None:
    """The place in the study of the strategy that a row is about, if it is about one."""
    if "Strategy" not in table.columns[: table.labels]:
        return None
    text = row[table.columns.index("Strategy")].text
    return places.get(text, places.get(without_mark(text)))
