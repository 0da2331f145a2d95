"""Gather what templates/article.tex and its sections need."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from fedstudy.analysis.contrast import FEWEST_SEEDS, TIE_MARGIN
from fedstudy.analysis.measures import LAST_ROUNDS
from fedstudy.analysis.results import Results
from fedstudy.analysis.statistics import LEVEL
from fedstudy.render.contents import Contents
from fedstudy.render.experiment import ExperimentResults
from fedstudy.render.formats.canvas import Panels, Picture
from fedstudy.render.outline import Layout
from fedstudy.render.paper import Document
from fedstudy.render.topics.privacy import WEAK_EPSILON, draw_norms, norms_caption
from fedstudy.replication import claims, original, roles
from fedstudy.replication.article.answers import Answers, clauses
from fedstudy.replication.article.measurements import Measurements
from fedstudy.replication.article.open_settings import departures, open_settings, short
from fedstudy.replication.article.search import published_search
from fedstudy.replication.contrasts import settings
from fedstudy.replication.original_form import OriginalForm

TEMPLATE = Path(__file__).with_name("templates") / "article.tex"
# Measured once, with the bundled studies check-*.yaml. A test keeps docs/checks.md equal to it.
OUTSIDE_CHECKS = Path(__file__).with_name("outside_checks.csv")
METHOD = {
    "confidence": round(100 * (1 - LEVEL)),
    "tie_margin": round(100 * TIE_MARGIN),
    "fewest_seeds": FEWEST_SEEDS,
    "last_rounds": LAST_ROUNDS,
    "far": claims.FAR,
    "substantial": claims.SUBSTANTIAL,
    "close": claims.CLOSE,
    "least_tau": claims.LEAST_TAU,
    "weak_epsilon": WEAK_EPSILON,
    "topics": claims.TOPICS,
}
HISTORY = {
    "first_seeds": [0, 1, 2],  # of the run after which the claims and statistics were revised
    "flower_versions": ["1.17", "1.42"],  # whose adaptive clipping we have read
    "repaired_flower": "1.47",
}


def article(contents: Contents) -> Document | None:
    """None for a study that does not hold the paper's grid, or lacks some of its runs."""
    results = contents.results
    found = roles.find_roles(results.study)
    if found is None or len(results.missing):
        return None
    main = ExperimentResults(results, found.main)
    form = OriginalForm(results, found)
    search = published_search()
    measured = Measurements(results, found)
    pictures = {
        "skew": [form.skew_figure()],
        "accuracy": form.accuracy_figure(),
        "search": [search.report.picture()] if search else [],
        "clipping": [_norms_figure(main, measured.labels)],
    }
    pictures = {name: _for_the_text(name, own) for name, own in pictures.items()}
    leading_tables = [form.table(label) for label in (found.main, found.scale) if label]
    values: dict[str, Any] = {
        "original": original,
        "method": METHOD,
        "role": roles,
        "label": measured.labels,
        "settings": settings,
        "study": results.study,
        "main": main,
        "scale": found.scale and ExperimentResults(results, found.scale),
        "claim": Answers(results.read("claims")),
        "clauses": clauses,
        "measured": measured,
        "our_settings": open_settings(results.study, found),
        "departures": list(departures(results.study, found)),
        "search": search,
        "checks": list(outside_checks().itertuples()),
        "delta": short(results.study.delta),
        "epsilon": _corrected_epsilon(results, found),
        "leading_tables": leading_tables,
        "pictures": pictures,
    }
    return Document(TEMPLATE, values | HISTORY, [one for own in pictures.values() for one in own])


def outside_checks() -> pd.DataFrame:
    checks = pd.read_csv(OUTSIDE_CHECKS)
    checks["gap"] = checks["ours"] - checks["theirs"]
    checks["agrees"] = checks["gap"].abs() <= 2 * checks["theirs_std"]
    return checks


def _for_the_text(name: str, pages: list[Picture]) -> list[Picture]:
    """Under names that no figure of the appendix has, and only in the format that LaTeX needs."""
    return [
        replace(picture, name=f"article-{name}.{page}", formats=("pdf",))
        for page, picture in enumerate(pages, start=1)
    ]


def _norms_figure(main: ExperimentResults, labels: dict[str, str]) -> Picture:
    """Only what the text discusses: the two kinds of adaptive clipping, on IID data."""
    wanted = {
        "dataset": roles.DATASETS,
        "distribution": [roles.IID],
        "attack": [roles.NO_ATTACK],
        "strategy": [role for role in (roles.DP, roles.CORRECTED) if role in labels],
    }
    rounds = main.rounds
    for column, own in wanted.items():
        rounds = rounds[rounds[column].isin([labels[role] for role in own])]
    layout = Layout("norms", ["dataset", "distribution"], len(roles.DATASETS), height=1.3)
    return Picture(
        layout.name, norms_caption(main), lambda: draw_norms(main.styles, Panels(rounds, layout))
    )


def _corrected_epsilon(results: Results, found: roles.Roles) -> float | None:
    if roles.CORRECTED not in found.controls:
        return None
    by_row = results.summary.groupby(["experiment", "strategy"])["epsilon"].max()
    return by_row[found.controls[roles.CORRECTED]]
