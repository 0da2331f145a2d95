"""paper.pdf: a replication report for the paper's grid, a plain account of any other study."""

import shutil
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

from fedstudy.analysis.statistics import LEVEL
from fedstudy.core.errors import UserError
from fedstudy.core.locations import PACKAGE
from fedstudy.render.contents import Contents
from fedstudy.render.experiment import Experiment
from fedstudy.render.findings import findings
from fedstudy.render.formats.latex import escape
from fedstudy.render.formats.table import Table, counted, number, percent
from fedstudy.replication import claims
from fedstudy.replication.roles import Roles, find_roles
from fedstudy.replication.verdicts import FAILS, HOLDS, INCONCLUSIVE

# In the replication report, these figures of the main experiment stand with the text.
LEADING = ("partitions", "accuracy", "curves-accuracy", "curves-loss", "clipping")


def build_paper(contents: Contents) -> bytes:
    folder, roles = contents.results.folder, find_roles(contents.results.study)
    document = "study" if roles is None else "replication"
    main = Experiment(contents.results, roles.main) if roles else contents.experiments[0]
    with TemporaryDirectory(prefix="fedstudy-") as name:
        build = Path(name)
        for template in PACKAGE.glob("*/templates/*.tex"):
            shutil.copyfile(template, build / template.name)
        for inner in ("tables", "figures"):
            (build / inner).symlink_to((folder / inner).absolute())
        macros = _macros(contents, main) | (
            _replication_macros(contents, main, roles) if roles else {}
        )
        definitions = "".join(
            f"\\newcommand{{\\{key}}}{{{value}}}\n" for key, value in macros.items()
        )
        (build / "generated.tex").write_text(definitions, encoding="utf-8")
        command = ["latexmk", "-norc", "-pdf", "-interaction=nonstopmode", "-halt-on-error"]
        command += ["-no-shell-escape", document]
        done = subprocess.run(
            command, cwd=build, capture_output=True, text=True, errors="replace", check=False
        )
        if done.returncode:
            causes = [line for line in done.stdout.splitlines() if line.startswith("!")] or [
                done.stderr.strip()
            ]
            raise UserError(
                f"LaTeX failed: {causes[0]} It needs IEEEtran, booktabs, float and Times. If a "
                "table or figure is missing, give fedstudy the results folder to draw it again."
            )
        log = (build / f"{document}.log").read_text(errors="replace")
        for line in log.splitlines():
            if line.startswith(
                ("Overfull", "LaTeX Warning: Float too large", "LaTeX Warning: Reference")
            ):
                print(line)
        return (build / f"{document}.pdf").read_bytes()


def _inputs(tables: list[Table]) -> str:
    return "\n".join(rf"\input{{tables/{table.name}.tex}}" for table in tables)


def _claims_with(contents: Contents, verdict: str) -> str:
    assert contents.claims is not None
    whole = contents.claims[
        (contents.claims["part"] == "") & (contents.claims["verdict"] == verdict)
    ]
    return ", ".join(map(str, whole["claim"])) or "none"


def _bullets(lines: list[str]) -> str:
    items = "".join(rf"\item {escape(line)}" for line in lines)
    return rf"\begin{{itemize}}{items}\end{{itemize}}" if lines else ""


def _macros(contents: Contents, main: Experiment) -> dict[str, str]:
    provenance, first = contents.results.provenance, main.name
    figures = {
        p.name: rf"\studyfigure{{{p.name}}}{{{escape(p.caption)}}}" for p in contents.pictures
    }
    leading = [figures.pop(name) for kind in LEADING if (name := f"{kind}-{first}") in figures]
    paragraphs = [escape(headline) + _bullets(details) for headline, details in findings(contents)]
    words = {
        "StudyName": contents.results.study.name,
        "Runs": counted(provenance["runs"], "run"),
        "JobHours": number(provenance["job_seconds"] / 3600, 2),
        "Hardware": "; ".join(provenance["hardware"]),
        "Libraries": ", ".join(" ".join(pair) for pair in provenance["versions"].items()),
        "Commits": ", ".join(commit[:10] + commit[40:] for commit in provenance["commits"])
        or "unknown",
    }
    return {key: escape(text) for key, text in words.items()} | {
        "Main": first,
        "Findings": "\\par\n".join(paragraphs),
        "MainTables": _inputs(contents.main_tables),
        "OtherTables": _inputs([*contents.outside_tables, *contents.companion_tables]),
        "LeadingFigures": "\n".join(leading),
        "OtherFigures": "\n".join(figures.values()),
    }


def _replication_macros(contents: Contents, main: Experiment, roles: Roles) -> dict[str, str]:
    study, labels, rounds = contents.results.study, roles.labels, main.final
    cell = rounds[
        (rounds["dataset"] == labels[claims.MNIST])
        & (rounds["distribution"] == labels[claims.IID])
        & (rounds["attack"] == labels["none"])
    ]
    means = cell.groupby("strategy")[["accuracy", "clip_norm", "update_norm"]].mean(skipna=False)
    words = {
        "MainSize": main.size,
        "Seeds": counted(len(main.seeds), "seed"),
        "Datasets": ", ".join(main.axis("dataset")),
        "Mnist": labels[claims.MNIST],
        "Level": f"{LEVEL:.0%}",
        "Far": f"{claims.FAR:g}",
        "Substantially": f"{claims.SUBSTANTIALLY:g}",
        "Close": f"{claims.CLOSE:g}",
        "Baseline": labels[claims.AVG],
        "BaselineAccuracy": percent(means.loc[labels[claims.AVG], "accuracy"]),
        **{
            f"Claims{verdict.capitalize()}": _claims_with(contents, verdict)
            for verdict in (HOLDS, FAILS, INCONCLUSIVE)
        },
    }
    corrected = [label for label in means.index if study.strategies[label].kind == "dp-adaptive"]
    rows = zip(("Flower", "Corrected"), [labels[claims.DP], *corrected], strict=False)
    for prefix, label in rows:
        words[f"{prefix}Label"] = label
        words[f"{prefix}Accuracy"] = percent(means.loc[label, "accuracy"])
        words[f"{prefix}Clip"] = number(means.loc[label, "clip_norm"], 3)
        words[f"{prefix}Norm"] = number(means.loc[label, "update_norm"], 3)
    return {key: escape(text) for key, text in words.items()}
