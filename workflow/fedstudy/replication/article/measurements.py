"""The numbers that the article quotes from a study's runs, as means over all seeds."""

from collections.abc import Iterator, Sequence
from statistics import fmean

from fedstudy.analysis.measures import final_rounds, per_run
from fedstudy.analysis.results import RUN, Results
from fedstudy.render.formats.table import number
from fedstudy.render.formats.words import listed
from fedstudy.replication.article.answers import estimate, lead
from fedstudy.replication.contrasts import AGGREGATION_TIME, Setting, leads, non_iid_harm, settings
from fedstudy.replication.evidence import NotTestedError, PaperCell, PaperRuns, RunIndex
from fedstudy.replication.roles import DATASETS, DISTRIBUTIONS, STRATEGIES, Roles


class Measurements:
    """Strategies, datasets and distributions are asked for by their roles."""

    def __init__(self, results: Results, roles: Roles) -> None:
        norms = final_rounds(results)[[*RUN, "clip_norm", "update_norm"]]
        self.runs = PaperRuns(RunIndex(per_run(results).merge(norms)), roles)
        self.labels = roles.labels | {role: label for role, (_, label) in roles.controls.items()}

    def has(self, strategy: str, setting: Setting) -> bool:
        return strategy in self.labels and self.runs.has(PaperCell(strategy, *setting))

    def settings_of(self, *strategies: str) -> list[Setting]:
        """Those in which all of these rows ran, with some seed in common."""

        def can_be_paired(setting: Setting) -> bool:
            try:
                return bool(self.runs.seeds(PaperCell(own, *setting) for own in strategies))
            except NotTestedError:
                return False

        ran = [one for one in settings() if all(self.has(own, one) for own in strategies)]
        return list(filter(can_be_paired, ran))

    def mean(self, strategy: str, setting: Setting, metric: str = "accuracy") -> float:
        return self.runs.mean(PaperCell(strategy, *setting), metric)

    def accuracy(self, strategy: str, where: Sequence[Setting]) -> str:
        """In percent."""
        return number(100 * fmean(self.mean(strategy, setting) for setting in where), 1)

    def change(self, before: str, after: str, where: Sequence[Setting]) -> str:
        """What taking one row in place of another does to accuracy, paired by seed."""
        return estimate(*self._in_points(after, before, where))

    def against(self, strategy: str, rival: str, where: Sequence[Setting]) -> str:
        return lead(*self._in_points(strategy, rival, where), self.labels[rival])

    def _in_points(
        self, strategy: str, rival: str, where: Sequence[Setting]
    ) -> tuple[float, float, float]:
        contrast = leads(self.runs, [strategy], [rival], where).contrast
        low, high = contrast.interval()
        return 100 * contrast.effect, 100 * low, 100 * high

    def costs_of_skew(self) -> Iterator[str]:
        """For each dataset, in points, over all strategies."""
        for dataset in DATASETS:
            harm = non_iid_harm(self.runs, STRATEGIES, [dataset]).contrast.effect
            yield number(100 * harm, 1)

    def leaders(self, dataset: str, *, at_scale: bool = False) -> str:
        """Such as "FedAvg with IID data (98.0%) and FedProx with non-IID data (97.1%)"."""
        parts = []
        for setting in settings([dataset], DISTRIBUTIONS, at_scale=at_scale):
            means = {own: round(self.mean(own, setting), 12) for own in STRATEGIES}
            best = [own for own in STRATEGIES if means[own] == max(means.values())]
            names = " or ".join(self.labels[own] for own in best)
            accuracy = self.accuracy(best[0], [setting])
            parts.append(f"{names} with {self.labels[setting[1]]} data ({accuracy}%)")
        return listed(parts)

    def broken_runs(self) -> dict[str, int]:
        """How many collapsed or diverged in the main experiment, for each row that has any."""
        counts = {}
        for own in STRATEGIES:
            cells = [PaperCell(own, *setting) for setting in settings()]
            counts[self.labels[own]] = int(self.runs.values(cells, "broken").sum())
        return {label: count for label, count in counts.items() if count}

    def aggregation_times(self) -> list[tuple[str, float]]:
        """Each strategy's label and milliseconds a round, the quickest first."""
        times = {self.labels[own]: 1000 * self._usual(own, AGGREGATION_TIME) for own in STRATEGIES}
        return sorted(times.items(), key=lambda pair: pair[1])

    def training_seconds(self) -> float:
        return fmean(self._usual(own, "train_time") for own in STRATEGIES)

    def _usual(self, strategy: str, metric: str) -> float:
        return fmean(self.mean(strategy, setting, metric) for setting in settings())
