"""The marks beside a row's label or number, and the notes that any table of those rows needs."""

import math
import re
from collections.abc import Iterable
from functools import partial
from typing import Any

import pandas as pd

from fedstudy.analysis.results import Results
from fedstudy.analysis.scores import with_scores
from fedstudy.render.scores import Scores
from fedstudy.study.schema import Study

BROKEN_NOTE = (
    "† A run diverged (its weights or loss stopped being finite) or collapsed (its final model "
    "gives one constant answer). It counts in the mean, and its cell is never bold."
)
PERSONALISED_NOTE = (
    "‡ Clients are tested with models of their own, so compare by client {0}. The global "
    "model's {0} gives this row no rank, bold or verdict."
)
CONSTANT_NOTE = (
    "¶ No better than one constant answer for every example: the most common training label, or "
    "for regression the mean"
)
REFERENCE_NOTE = "§ A reference that does not federate. It gets no rank, bold or verdict."
FEWER_CLIENTS_NOTE = "Brackets give the mean clients a round, where the heading says more."


def with_marks(summary: pd.DataFrame, results: Results) -> pd.DataFrame:
    """The rows of summary.csv or pooled.csv, with four more columns.

    `is_broken`: a run diverged or collapsed. `competes`: it may be bold or be called the best.
    `is_trivial`: its score is no better than the constant answer's.
    `fewer_clients`: its clients a round, where the experiment's heading says more.
    """
    is_broken = summary["diverged"] + summary["collapsed"] > 0
    clients = summary["clients_mean"].round(2).mask(summary["reference"])
    is_trivial = summary.get("no_better_than_constant", pd.Series(False, summary.index))
    fewest = partial(_fewest_by_chance, results.study)
    return summary.assign(
        is_broken=is_broken,
        is_trivial=is_trivial,
        competes=~is_broken & ~is_trivial & ~summary["personalised"] & ~summary["reference"],
        fewer_clients=clients.where(clients < summary["experiment"].map(fewest)),
    )


def _fewest_by_chance(study: Study, experiment: str) -> float:
    """The lowest mean of clients a round that sampling alone explains."""
    own = study.experiments[experiment]
    if not (rate := study.poisson_rate(experiment)):
        return study.sampled(experiment)
    expected = rate * own.clients
    return expected - 3 * math.sqrt(expected * (1 - rate) / own.rounds)


def symbols(row: Any, score: str | None = None) -> str:
    """For one of the row's scores, or for its label.

    In a personalised row, ‡ is about the global model and ¶ about the clients' own.
    """
    is_trivial = row.is_trivial and not (row.personalised and score == "score")
    sort = "§" if row.reference else "‡" if row.personalised and score != "client_score" else ""
    return ("†" if row.is_broken else "") + ("¶" if is_trivial else "") + sort


def mark(row: Any, score: str | None = None) -> str:
    """To follow the label or a score of a row that `with_marks` gave."""
    if pd.isna(row.fewer_clients):
        return symbols(row, score)
    return f"{symbols(row, score)} ({row.fewer_clients:g} a round)"


def without_mark(label: str) -> str:
    return re.sub(r"†?¶?[§‡]?( \([\d.]+ a round\))?$", "", label, count=1)


def may_lead(rows: pd.DataFrame, score: str) -> pd.Series:
    """Whether each row may be called the best. Personalised ones compete by `client_score`.

    Their ¶ is no bar to that, since their rivals are not held to the clients' own constant answers.
    """
    if score == "client_score":
        is_trivial = rows["is_trivial"] & ~rows["personalised"]
        return ~(rows["is_broken"] | is_trivial | rows["reference"])
    return rows["competes"]


def has_personalised_method(rows: pd.DataFrame) -> bool:
    return bool((rows["personalised"] & ~rows["reference"]).any())


def explain_symbols(rows: pd.DataFrame) -> str:
    """For a figure's caption."""
    text = " † marks a run that diverged or collapsed." if rows["is_broken"].any() else ""
    if rows["is_trivial"].any():
        text += " ¶ marks a score that is no better than one constant answer."
    if has_personalised_method(rows):
        text += " ‡ marks the global model of a strategy whose clients use their own."
    if rows["reference"].any():
        text += " § marks a reference that does not federate."
    return text


def _constant_note(cells: pd.DataFrame, scores: Scores) -> str:
    if "no_better_than_constant" not in cells:
        return ""
    marked = cells[cells["no_better_than_constant"]]
    shared = marked[~marked["personalised"]].drop_duplicates("dataset").itertuples()
    each = ", ".join(f"{scores.text(row, row.constant_score)} on {row.dataset}" for row in shared)
    note = f"{CONSTANT_NOTE}, which scores {each}." if each else f"{CONSTANT_NOTE}."
    if marked["personalised"].any():
        note += " Clients with models of their own are held to their own constant answers."
    return note


def _skipping_notes(results: Results, rows: pd.DataFrame) -> list[str]:
    if "round_skipped" not in results.rounds:
        return []
    rounds = results.rounds.merge(rows[["experiment", "strategy"]].drop_duplicates())
    shares = rounds.groupby("strategy", sort=False)["round_skipped"].mean()
    each = ", ".join(f"{label} {100 * share:.3g}%" for label, share in shares[shares > 0].items())
    return [f"Rounds skipped for having fewer replies than the rule needs: {each}."] if each else []


def proximal_notes(study: Study, labels: Iterable[str]) -> list[str]:
    """Unless told, a reader would take such a row's numbers for a finding about FedProx."""
    rows = {label: study.strategies[label] for label in labels}
    return [
        f"{label} has μ = 0, and so no proximal term: its rule is FedAvg's."
        for label, row in rows.items()
        if row.kind == "fedprox"
        and row.arguments["proximal_mu"] == 0
        and "proximal_mu" not in row.tune
    ]


def caveats(results: Results, rows: pd.DataFrame, *, may_show_times: bool = True) -> list[str]:
    """The notes for a table of these rows."""
    summary = with_scores(results.summary)
    cells = summary.merge(rows[["experiment", "strategy"]].drop_duplicates())
    datasets = results.study.datasets
    scores = Scores({label: datasets[label].scored_by.score for label in cells["dataset"]}, cells)
    applies = {
        BROKEN_NOTE: rows["is_broken"].any(),
        _constant_note(cells, scores): rows["is_trivial"].any(),
        PERSONALISED_NOTE.format(scores.words): has_personalised_method(rows),
        REFERENCE_NOTE: rows["reference"].any(),
        FEWER_CLIENTS_NOTE: rows["fewer_clients"].notna().any(),
    }
    notes = [note for note, is_needed in applies.items() if is_needed]
    notes += _skipping_notes(results, rows)
    notes += proximal_notes(results.study, rows["strategy"])
    runs = results.runs.merge(rows[["experiment", "strategy"]].drop_duplicates())
    for column, words in (("hardware", "hardware"), ("engine", "training engines")):
        names = sorted({name for joined in runs[column] for name in joined.split(" + ")} - {""})
        if may_show_times and len(names) > 1:
            notes.append(
                f"These runs used different {words} ({'; '.join(names)}), so their times do not "
                "compare."
            )
    return notes
