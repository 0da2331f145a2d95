"""The replication article: the words and numbers that templates/replication.tex leaves open."""

from pathlib import Path

from fedstudy.analysis.contrast import FEWEST_SEEDS
from fedstudy.render.contents import Contents
from fedstudy.render.experiment import ExperimentResults
from fedstudy.render.formats.table import counted, number, percent
from fedstudy.render.paper import Document
from fedstudy.replication import claims
from fedstudy.replication.claims_table import claims_headline
from fedstudy.replication.roles import DP, FEDAVG, IID, MNIST, NO_ATTACK, Roles, find_roles

TEMPLATE = Path(__file__).with_name("templates") / "replication.tex"


def article(contents: Contents) -> Document | None:
    """None for a study that does not hold the paper's grid, or lacks some of its runs."""
    results = contents.results
    roles = find_roles(results.study)
    if roles is None or len(results.missing):
        return None
    main = ExperimentResults(results, roles.main)
    words = {
        "MainSize": main.size,
        "Seeds": counted(len(main.seeds), "seed"),
        "FewestSeeds": counted(FEWEST_SEEDS, "seed"),
        "Datasets": ", ".join(main.axis("dataset")),
        "Far": str(claims.FAR),
        "Substantial": str(claims.SUBSTANTIAL),
        "Close": str(claims.CLOSE),
        "ClaimsHeadline": claims_headline(results.read("claims")),
    }
    return Document(TEMPLATE, main.name, words | _clipping_words(main, roles))


def _clipping_words(main: ExperimentResults, roles: Roles) -> dict[str, str]:
    """How Flower's adaptive clipping, and the published one, end on IID MNIST."""
    labels = roles.labels
    by_setting = main.summary.groupby(["dataset", "distribution", "attack"])
    rows = by_setting.get_group((labels[MNIST], labels[IID], labels[NO_ATTACK]))
    rows = rows.set_index("strategy")
    words = {
        "Mnist": labels[MNIST],
        "Baseline": labels[FEDAVG],
        "BaselineAccuracy": percent(rows.loc[labels[FEDAVG], "accuracy_mean"]),
    }
    corrected = [label for label, row in main.strategies.items() if row.kind == "dp-adaptive"]
    for prefix, label in zip(("Flower", "Corrected"), [labels[DP], *corrected], strict=False):
        words[f"{prefix}Label"] = label
        words[f"{prefix}Accuracy"] = percent(rows.loc[label, "accuracy_mean"])
        words[f"{prefix}Clip"] = number(rows.loc[label, "clip_norm_mean"], 3)
        words[f"{prefix}Norm"] = number(rows.loc[label, "update_norm_mean"], 3)
    return words
