"""report.html: one page that needs no other file and no network."""

from base64 import b64encode
from datetime import timedelta
from pathlib import Path

from jinja2 import Environment, StrictUndefined

from fedstudy.render.contents import Contents
from fedstudy.render.findings import findings


def page_source(contents: Contents) -> str:
    results = contents.results
    environment = Environment(
        autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    template = environment.from_string(
        (Path(__file__).with_name("templates") / "page.html.jinja").read_text(encoding="utf-8")
    )
    sections: dict[str, list[tuple[str, str]]] = {"Figures": [], "Curves": [], "Partitions": []}
    for picture in contents.pictures:
        section = {"curves": "Curves", "partitions": "Partitions"}.get(
            picture.name.split("-")[0], "Figures"
        )
        image = (results.folder / "figures" / f"{picture.name}.png").read_bytes()
        sections[section].append((picture.caption, b64encode(image).decode()))
    return template.render(
        name=results.study.name,
        findings=list(findings(contents)),
        contents=contents,
        sections=sections,
        settings=(results.folder / "study.yaml").read_text(encoding="utf-8"),
        provenance=results.provenance,
        job_time=timedelta(seconds=results.provenance["job_seconds"]),
    )
