"""The nine claims of arXiv:2605.11010 as comparisons. docs/claims.md explains the margins."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import product

import pandas as pd

from fedstudy.analysis.results import RUN
from fedstudy.replication.roles import DATASETS, STRATEGIES, Roles
from fedstudy.replication.verdicts import Part, judge_claim

FAR, SUBSTANTIALLY, CLOSE = 10.0, 5.0, 2.0  # percentage points of accuracy
MIDDLE = (2.5, 5.5)  # mean rank among the seven
MNIST, FASHION, CIFAR = DATASETS
AVG, AVGM, ADAM, ADAGRAD, MEDIAN, PROX, DP = STRATEGIES
BOTH = IID, SKEWED = "iid", "dirichlet"
CELLS = list(product(DATASETS, BOTH))
SCALES = {"accuracy": 100, "largest_fall": 100, "median_agg_time": 1000, "loss": 1}


def _without(*kinds: str) -> list[str]:
    return [kind for kind in STRATEGIES if kind not in kinds]


def _mean(series: Iterable[pd.Series]) -> pd.Series:
    return pd.concat(series, axis=1).mean(axis=1, skipna=False)


@dataclass(frozen=True)
class Measure:
    """One metric of one experiment, looked up by kinds. Every value is a series over seeds."""

    runs: pd.DataFrame
    roles: Roles
    experiment: str
    metric: str = "accuracy"

    def __call__(self, strategy: str, dataset: str, distribution: str) -> pd.Series:
        labels = (self.roles.labels[kind] for kind in (dataset, distribution, "none", strategy))
        return SCALES[self.metric] * self.runs.loc[(self.experiment, *labels), self.metric]

    def name(self, *kinds: str) -> str:
        return ", ".join(self.roles.labels[kind] for kind in kinds)

    def leads(
        self, high: Sequence[str], low: Sequence[str], cells: Sequence[tuple[str, str]]
    ) -> dict[str, pd.Series]:
        return {
            f"{self.name(a)} − {self.name(b, *cell)}": self(a, *cell) - self(b, *cell)
            for a, b, cell in product(high, low, cells)
        }

    def gap(self, strategies: Sequence[str], dataset: str) -> pd.Series:
        """IID less non-IID, averaged over the strategies."""
        return _mean(self(kind, dataset, IID) - self(kind, dataset, SKEWED) for kind in strategies)

    def gaps(self, strategies: Sequence[str]) -> dict[str, pd.Series]:
        return {
            self.name(kind, data): self.gap([kind], data)
            for kind, data in product(strategies, DATASETS)
        }

    def widest_gap(self, strategies: Sequence[str], dataset: str) -> dict[str, pd.Series]:
        return {
            f"gap on {self.name(dataset)} − gap on {self.name(other)}": self.gap(
                strategies, dataset
            )
            - self.gap(strategies, other)
            for other in DATASETS
            if other != dataset
        }

    def best(self, strategy: str, dataset: str) -> list[Part]:
        return [
            Part(
                f"Best on {self.name(dataset, split)}",
                self.leads([strategy], _without(strategy), [(dataset, split)]),
            )
            for split in BOTH
        ]


def judge_claims(runs: pd.DataFrame, roles: Roles) -> pd.DataFrame:
    accuracy = Measure(runs.set_index(RUN).sort_index(), roles, roles.main)
    claims = [_skew, _privacy, _adam, _adagrad, _median, _momentum, _proximal, _times, _scale]
    rows = [
        row
        for number, claim in enumerate(claims, 1)
        for row in judge_claim(number, *claim(accuracy))
    ]
    judged_on = accuracy.name(*DATASETS, *BOTH, *STRATEGIES)
    counts = dict.fromkeys(["comparisons", "supported", "contradicted"], "Int64")
    return pd.DataFrame(rows, columns=list(rows[1])).astype(counts).assign(judged_on=judged_on)


Claim = tuple[str, list[Part]]


def _skew(accuracy: Measure) -> Claim:
    rises = {name: -gap for name, gap in replace(accuracy, metric="loss").gaps(STRATEGIES).items()}
    return f"Non-IID data hurts everywhere, most on {accuracy.name(CIFAR)}", [
        Part("Accuracy falls", accuracy.gaps(STRATEGIES)),
        Part("Loss rises", rises, unit="nats"),
        Part(
            f"The fall is largest on {accuracy.name(CIFAR)}", accuracy.widest_gap(STRATEGIES, CIFAR)
        ),
    ]


def _privacy(accuracy: Measure) -> Claim:
    time = replace(accuracy, metric="median_agg_time")
    return f"{accuracy.name(DP)} is far less accurate, and slowest to aggregate", [
        Part("Far below every other strategy", accuracy.leads(_without(DP), [DP], CELLS), FAR),
        Part("Slowest to aggregate", time.leads([DP], _without(DP), CELLS), unit="ms"),
    ]


def _adam(accuracy: Measure) -> Claim:
    behind = accuracy.leads([AVG], [ADAM], [(CIFAR, split) for split in BOTH])
    return (
        f"{accuracy.name(ADAM)} is best on {accuracy.name(MNIST)}, but deteriorates on "
        f"{accuracy.name(CIFAR)}",
        [
            *accuracy.best(ADAM, MNIST),
            Part(
                f"Substantially below {accuracy.name(AVG)} on {accuracy.name(CIFAR)}",
                behind,
                SUBSTANTIALLY,
            ),
        ],
    )


def _adagrad(accuracy: Measure) -> Claim:
    return f"{accuracy.name(ADAGRAD)} is below the other strategies without DP", [
        Part(
            f"On {accuracy.name(data)}",
            accuracy.leads(_without(ADAGRAD, DP), [ADAGRAD], [(data, split) for split in BOTH]),
        )
        for data in (FASHION, CIFAR)
    ]


def _median(accuracy: Measure) -> Claim:
    return f"{accuracy.name(MEDIAN)} is best on {accuracy.name(FASHION)}", accuracy.best(
        MEDIAN, FASHION
    )


def _momentum(accuracy: Measure) -> Claim:
    on_iid = accuracy.leads([AVGM], [AVG], [(data, IID) for data in DATASETS])
    return f"{accuracy.name(AVGM)} does well on IID data and drops on non-IID data", [
        Part(f"Close to {accuracy.name(AVG)} or above it on IID data", on_iid, -CLOSE),
        Part("Lower on non-IID data", accuracy.gaps([AVGM])),
        Part(f"The drop is largest on {accuracy.name(MNIST)}", accuracy.widest_gap([AVGM], MNIST)),
    ]


def _proximal(accuracy: Measure) -> Claim:
    fall = replace(accuracy, metric="largest_fall")
    worst_steps = {f"worst change, {accuracy.name(*cell)}": -fall(PROX, *cell) for cell in CELLS}
    tables = (pd.DataFrame({kind: accuracy(kind, *cell) for kind in STRATEGIES}) for cell in CELLS)
    rank = _mean(table.rank(axis=1, ascending=False)[PROX] for table in tables)
    inside = {
        f"mean rank − {MIDDLE[0]}": rank - MIDDLE[0],
        f"{MIDDLE[1]} − mean rank": MIDDLE[1] - rank,
    }
    return f"{accuracy.name(PROX)} is stable and mid-ranked", [
        Part("No large fall in the last rounds", worst_steps, -CLOSE),
        Part("Mid-ranked", inside, unit="ranks"),
    ]


def _times(accuracy: Measure) -> Claim:
    time, fast = replace(accuracy, metric="median_agg_time"), [AVG, AVGM]
    return f"{time.name(AVG)} and {time.name(AVGM)} aggregate fastest", [
        *(
            Part(
                f"Faster than {time.name(a)} and {time.name(b)}",
                time.leads([a, b], fast, CELLS),
                unit="ms",
            )
            for a, b in ((ADAM, ADAGRAD), (MEDIAN, DP))
        ),
        Part(
            "Training and communication times barely differ (depends on the simulator; not tested)",
            testable=False,
        ),
    ]


def _scale(small: Measure) -> Claim:
    statement = "With more clients and rounds, the adaptive strategies lead"
    if small.roles.scale is None:
        return statement, [Part("The study has no such experiment")]
    large, cells = replace(small, experiment=small.roles.scale), [(MNIST, split) for split in BOTH]
    before, after = (replace(size, metric="median_agg_time") for size in (small, large))
    rises = {
        small.name(kind): _mean(after(kind, *cell) - before(kind, *cell) for cell in cells).dropna()
        for kind in STRATEGIES
    }
    narrowing = (small.gap(STRATEGIES, MNIST) - large.gap(STRATEGIES, MNIST)).dropna()
    return statement, [
        Part(f"{small.name(ADAM)} is best", large.leads([ADAM], _without(ADAM), cells)),
        Part(
            f"{small.name(ADAGRAD)} beats the rest",
            large.leads([ADAGRAD], _without(ADAM, ADAGRAD), cells),
        ),
        Part("The IID gap narrows", {"small gap − large gap": narrowing}),
        Part("Aggregation time rises", rises, unit="ms"),
    ]
