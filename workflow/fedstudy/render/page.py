"""report.html: one page that needs no other file and no network."""

from base64 import b64encode
from datetime import timedelta
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from fedstudy.render.contents import Contents
from fedstudy.render.findings import findings
from fedstudy.render.outline import figure_file

# A figure's section, by the first word of its name. All others stand under "Figures".
SECTIONS = {"curves": "Curves", "partitions": "Partitions"}


def page_source(contents: Contents) -> str:
    results = contents.results
    sections: dict[str, list[tuple[str, str]]] = {"Figures": [], "Curves": [], "Partitions": []}
    for picture in contents.pictures:
        section = SECTIONS.get(picture.name.split("-")[0], "Figures")
        image = (results.folder / figure_file(picture.name, "png")).read_bytes()
        sections[section].append((picture.caption, b64encode(image).decode()))
    environment = Environment(
        loader=FileSystemLoader(Path(__file__).with_name("templates")),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return environment.get_template("page.html.jinja").render(
        name=results.study.name,
        findings=list(findings(contents)),
        contents=contents,
        sections=sections,
        settings=(results.folder / "study.yaml").read_text(encoding="utf-8"),
        provenance=results.provenance,
        job_time=timedelta(seconds=results.provenance["job_seconds"]),
    )
