"""The files that drawing writes, known before any run exists. Paths are relative to the folder.

Snakemake's rules declare their outputs from this, so it imports no pandas, matplotlib or torch.
"""

import re

from fedstudy.render.outline import SETUP_TABLE, STILL_FORMATS, Outline, figure_file, table_files
from fedstudy.replication import roles
from fedstudy.study.schema import Study, plain_name

# What release 0.1.0 wrote. These never change, whatever later releases draw.
FIRST_RELEASE_FILES = (
    r"(rounds|runs|partitions|summary|claims|tuning|published)\.csv",
    r"study\.yaml|provenance\.json|overview\.txt|report\.html|paper\.pdf",
    r"tables/study\.(setup|claims)\.tex",
)
FIRST_RELEASE_TABLES = "statistics|measures|ranks|privacy|attacks|tuning|published|reference"
FIRST_RELEASE_FIGURES = (
    "partitions|accuracy|curves-accuracy|curves-loss|clipping|epsilon|attacks|alpha|tuning"
)


def declared_outputs(study: Study) -> dict[str, list[str]]:
    """What each stage is certain to write.

    Two kinds of table are left out, since they exist only where cells match: those beside
    published values, and those beside the reference results.
    """
    summary = ["summary.csv", "pooled.csv", "overview.txt"]
    tables = [SETUP_TABLE]
    figures = []
    for label in study.typed_experiments():
        outline = Outline(study, label)
        tables += map(outline.table_name, outline.tables())
        for layout in outline.figures().values():
            figures += layout.files + layout.in_column(outline.strategies).files
    if found := roles.find_roles(study):
        summary.append("claims.csv")
        tables += [roles.CLAIMS_TABLE, *roles.recut_tables(study, found).values()]
    if roles.candidate_experiments(study):
        summary.append("specifications.csv")
        tables.append(roles.SPECIFICATIONS_TABLE)
        figures += [figure_file(roles.SPECIFICATIONS_FIGURE, kind) for kind in STILL_FORMATS]
    return {
        "summary": summary,
        "tables": [file for name in tables for file in table_files(name)],
        "figures": figures,
        "page": ["report.html"],
        "paper": ["paper.pdf"],
    }


def first_release_could_write(study: Study, path: str) -> bool:
    """Whether a file may be release 0.1.0's own, in a folder whose study.yaml holds `study`.

    That release kept no list of what it wrote, so only its names tell its files from the user's.
    """
    experiment = "|".join(rf"{re.escape(plain_name(label))}(-\d+)*" for label in study.experiments)
    patterns = [
        *FIRST_RELEASE_FILES,
        rf"tables/({experiment})(\.({FIRST_RELEASE_TABLES}))?\.tex",
        rf"figures/({FIRST_RELEASE_FIGURES})-({experiment})(\.([2-9]|[1-9]\d+))?\.(png|pdf)",
    ]
    return any(re.fullmatch(pattern, path) for pattern in patterns)
