"""Every claim with its answers: as claims.csv, as a table, and in sentences."""

from typing import Any

import pandas as pd

from fedstudy.analysis.contrast import FEWEST_SEEDS
from fedstudy.render.formats.table import BLANK, Row, Table, bounds, number, texts
from fedstudy.replication.claims import TOPICS
from fedstudy.replication.evidence import PaperRuns, RunIndex
from fedstudy.replication.roles import (
    CLAIMS_TABLE,
    DATASETS,
    DISTRIBUTIONS,
    STRATEGIES,
    WITH_SGD,
    WITHOUT_NOISE,
    Roles,
)
from fedstudy.replication.verdicts import FAILS, HOLDS, INCONCLUSIVE, NOT_TESTED, SHOWN, TIED

COLUMNS = [
    "claim", "topic", "statement", "quantifier", "pattern", "cells_shown", "cells", "verdict",
    "effect", "ci_low", "ci_high", "margin", "unit", "seeds", "seeds_needed", "note",
]  # fmt: skip
COUNTS = dict.fromkeys(["cells_shown", "cells", "seeds", "seeds_needed"], "Int64")


def judge_claims(runs: pd.DataFrame, roles: Roles) -> pd.DataFrame:
    """claims.csv. `runs` is what `per_run` gives."""
    paper_runs = PaperRuns(RunIndex(runs), roles)
    rows = [
        {"claim": claim.name, "topic": topic, **claim.judge(paper_runs)}
        for topic, claims in TOPICS.items()
        for claim in claims
    ]
    labels = [roles.labels[role] for role in (*DATASETS, *DISTRIBUTIONS, *STRATEGIES)]
    labels += [roles.controls[own][1] for own in (WITH_SGD, WITHOUT_NOISE) if own in roles.controls]
    return pd.DataFrame(rows, columns=COLUMNS).astype(COUNTS).assign(judged_on=", ".join(labels))


def claims_table(claims: pd.DataFrame) -> Table:
    def row_of(row: Any) -> Row:
        if row.pattern == NOT_TESTED:
            return texts(row.topic.capitalize(), row.statement, NOT_TESTED, *[BLANK] * 6)
        return texts(
            row.topic.capitalize(),
            row.statement,
            row.pattern,
            row.verdict,
            f"{row.cells_shown:.0f} of {row.cells:.0f}",
            number(row.effect, 2, signed=True) + ("†" if row.note else ""),
            bounds(row.ci_low, row.ci_high, 2),
            f"> {row.margin:g} {row.unit}".replace("-", "−"),
            number(row.seeds_needed, 0),
        )

    notes = [
        "The pattern is the paper's own standard: whether the means show the claim, and in how "
        "many cells. The verdict comes from one contrast per seed, averaged over those cells, and "
        f"needs {FEWEST_SEEDS} seeds. Seeds is how many would probably settle an open claim. A "
        "failure is a difference under our assumptions, not an error of the paper's authors.",
        f"Judged on: {claims['judged_on'].iloc[0]}.",
    ]
    if (claims.loc[claims["pattern"] != NOT_TESTED, "note"] != "").any():
        notes.append("† A run behind it collapsed or diverged, so its interval is wider.")
    columns = [
        "",
        "Claim",
        "Pattern",
        "Verdict",
        "Cells",
        "Effect",
        "95% interval",
        "Needs",
        "Seeds",
    ]
    return Table(
        CLAIMS_TABLE,
        "The paper's claims, judged under our assumed settings",
        columns,
        [list(map(row_of, own.itertuples())) for _, own in claims.groupby("topic", sort=False)],
        labels=4,
        repeated=1,
        notes=notes,
    )


def claims_headline(claims: pd.DataFrame) -> str:
    tested = claims[claims["pattern"] != NOT_TESTED]
    shown = (tested["pattern"] == SHOWN).sum()
    verdicts = ", ".join(
        f"{verdict} for {(tested['verdict'] == verdict).sum()}"
        for verdict in (HOLDS, FAILS, TIED, INCONCLUSIVE)
    )
    return (
        f"Under our assumed settings, the means show {shown} of the {len(tested)} claims that this "
        f"study tests. The verdict from the seeds is: {verdicts}."
    )


def untested_claims(claims: pd.DataFrame) -> list[str]:
    untested = claims[claims["pattern"] == NOT_TESTED]
    return [f"Not tested: {row.statement}. {row.note}" for row in untested.itertuples()]
