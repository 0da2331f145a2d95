"""The project's published specification analysis, which chose the default study's settings."""

from collections import Counter, defaultdict

from fedstudy.analysis.results import Results
from fedstudy.core.locations import SPECIFICATIONS
from fedstudy.replication.article.open_settings import open_settings
from fedstudy.replication.roles import CIFAR, NAMES
from fedstudy.replication.specification_report import (
    ALWAYS,
    NEVER,
    SOMETIMES,
    SpecificationReport,
)

FIRST_GUESS = "First guess: FedAvgM 0.9, FedAdam 0.1, FedAdagrad 0.1, FedProx 0.01"


class Search:
    """What the article says about it."""

    def __init__(self, results: Results) -> None:
        study = results.study
        self.judged = results.read("specifications")
        self.report = SpecificationReport(self.judged, study)
        self.runs = results.provenance["runs"]
        self.specifications = len(self.report.order)
        seeds = [study.axis(label, "seeds") for label in self.report.names]
        self.seeds = sorted({seed for own in seeds for seed in own})

        self.always = self.report.groups.get(ALWAYS, [])
        self.sometimes = self.report.groups.get(SOMETIMES, [])
        self.never = self.report.groups.get(NEVER, [])
        counts = self.judged.groupby("specification")["claims_shown"].first()
        self.most_shown = counts.max()
        self.tied = (counts == self.most_shown).sum()
        self.shown_by_set = {
            label: (counts[names].min(), counts[names].max())
            for label, names in self.report.names.items()
        }

        by_name = self.report.by_name
        settings_of = {name: open_settings(study, one.roles) for name, one in by_name.items()}
        self.first_guess = settings_of.get(FIRST_GUESS)
        chosen = self.report.chosen["specification"]
        self.chosen = settings_of[chosen]
        self.cifar_label = by_name[chosen].roles.labels[CIFAR]
        self.client_settings = {
            label: settings_of[names[0]] for label, names in self.report.names.items()
        }
        self.candidates = {
            setting: list(dict.fromkeys(values[setting] for values in settings_of.values()))
            for setting in self.chosen
        }

    def deciding_choices(self) -> Counter[str]:
        """For how many claims each choice is the best predictor of which specifications show it."""
        choices: dict[str, dict[str, str]] = defaultdict(dict)  # each specification's, by choice
        for name, one in self.report.by_name.items():
            choices["the clients' settings"][name] = one.roles.main
            for role, row in one.choices.items():
                choices[f"{NAMES[role]}'s parameters"][name] = row
        decided: Counter[str] = Counter()
        for claim in self.sometimes:
            shown = self.report.shown.loc[claim].astype(float)
            explained = {
                choice: shown.groupby(made).transform("mean").var()
                for choice, made in choices.items()
            }
            decided[max(explained, key=explained.__getitem__)] += 1
        return decided

    def needing_one_set(self) -> dict[str, list[str]]:
        """The claims that appear under just one set of client settings, by that set."""
        claims = defaultdict(list)
        for claim in self.sometimes:
            shown = self.report.shown.loc[claim]
            sets = [label for label, names in self.report.names.items() if shown[names].any()]
            if len(sets) == 1:
                claims[sets[0]].append(claim)
        return claims

    def effects(self, claim: str) -> tuple[float, float]:
        """The least and the greatest that any specification gives."""
        effects = self.judged.loc[self.judged["claim"] == claim, "effect"]
        return effects.min(), effects.max()


def published_search() -> Search | None:
    is_there = (SPECIFICATIONS / "specifications.csv").exists()
    return Search(Results(SPECIFICATIONS)) if is_there else None
