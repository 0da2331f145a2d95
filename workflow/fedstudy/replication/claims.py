"""The claims in the text of arXiv:2605.11010, one by one. docs/claims.md explains the margins."""

from typing import NoReturn

from fedstudy.replication import contrasts
from fedstudy.replication.contrasts import (
    AGGREGATION_TIME,
    is_highest,
    leads,
    non_iid_harm,
    settings,
)
from fedstudy.replication.evidence import NotTestedError, PaperRuns
from fedstudy.replication.roles import (
    CIFAR,
    DATASETS,
    DP,
    FASHION,
    FEDADAGRAD,
    FEDADAM,
    FEDAVG,
    FEDAVGM,
    FEDMEDIAN,
    FEDPROX,
    IID,
    MNIST,
    NON_IID,
    STRATEGIES,
    WITH_SGD,
)  # fmt: skip
from fedstudy.replication.verdicts import Claim

# Points of accuracy.
FAR = 10
SUBSTANTIAL = 5
CLOSE = 2

LEAST_TAU = 0.5  # between two rankings that agree

AT_SCALE = settings([MNIST], at_scale=True)
IID_AT_SCALE = settings([MNIST], [IID], at_scale=True)
NON_IID_AT_SCALE = settings([MNIST], [NON_IID], at_scale=True)
AVERAGING = [FEDAVG, FEDAVGM]


def all_but(*strategies: str) -> list[str]:
    return [strategy for strategy in STRATEGIES if strategy not in strategies]


def _depends_on_the_simulator(_: PaperRuns) -> NoReturn:
    raise NotTestedError("These times depend on the simulator, and ours is not the paper's.")


ACCURACY = [
    Claim(
        "non-iid-lowers-accuracy",
        "Non-IID data lowers every strategy's accuracy on every dataset",
        lambda runs: non_iid_harm(runs, STRATEGIES, DATASETS),
    ),
    Claim(
        "non-iid-hurts-cifar-most",
        "Non-IID data costs most accuracy on the CIFAR data",
        lambda runs: contrasts.wider_gap(runs, STRATEGIES, CIFAR, [MNIST, FASHION]),
    ),
    Claim(
        "non-iid-hurts-fmnist-more",
        "Non-IID data costs more on FMNIST than on MNIST",
        lambda runs: contrasts.wider_gap(runs, STRATEGIES, FASHION, [MNIST]),
    ),
    Claim(
        "cifar-is-hardest",
        "Every strategy is least accurate on the CIFAR data",
        contrasts.cifar_is_hardest,
    ),
    Claim(
        "dp-far-behind",
        "DP is far less accurate than the others everywhere",
        lambda runs: leads(runs, all_but(DP), [DP], settings()),
        FAR,
    ),
    Claim(
        "fedavgm-good-on-iid",
        "FedAvgM is accurate on IID data",
        lambda runs: leads(runs, [FEDAVGM], [FEDAVG], settings(DATASETS, [IID])),
        -CLOSE,
    ),
    Claim(
        "fedavgm-drops-on-non-iid",
        "FedAvgM drops notably on non-IID data",
        lambda runs: non_iid_harm(runs, [FEDAVGM], DATASETS),
        CLOSE,
    ),
    Claim(
        "fedavgm-drops-most-on-mnist",
        "FedAvgM's drop is largest on MNIST",
        lambda runs: contrasts.wider_gap(runs, [FEDAVGM], MNIST, [FASHION, CIFAR]),
    ),
    Claim(
        "fedadam-best-on-mnist",
        "FedAdam is the most accurate on MNIST",
        lambda runs: is_highest(runs, FEDADAM, all_but(FEDADAM), settings([MNIST])),
    ),
    Claim(
        "fedadam-deteriorates-on-cifar",
        "FedAdam deteriorates substantially on the CIFAR data",
        lambda runs: contrasts.deteriorates_on_cifar(runs, FEDADAM),
        SUBSTANTIAL,
    ),
    Claim(
        "fedadagrad-good-on-mnist",
        "FedAdagrad, like FedAdam, is accurate on MNIST",
        lambda runs: leads(runs, [FEDADAGRAD], [FEDAVG], settings([MNIST])),
        -CLOSE,
    ),
    Claim(
        "fedadagrad-behind-elsewhere",
        "FedAdagrad trails the others without DP on FMNIST and the CIFAR data",
        lambda runs: leads(runs, all_but(FEDADAGRAD, DP), [FEDADAGRAD], settings([FASHION, CIFAR])),
    ),
    Claim(
        "fedmedian-best-on-fmnist",
        "FedMedian is the most accurate on FMNIST",
        lambda runs: is_highest(runs, FEDMEDIAN, all_but(FEDMEDIAN), settings([FASHION])),
    ),
    Claim(
        "fedprox-stable",
        "FedProx converges stably everywhere",
        lambda runs: contrasts.worst_late_change(runs, FEDPROX, settings()),
        -CLOSE,
    ),
    Claim(
        "fedprox-mid-ranked",
        "FedProx is in the middle for accuracy",
        lambda runs: contrasts.is_mid_ranked(runs, FEDPROX),
        quantifier="most",
        unit="ranks",
    ),
    Claim(
        "no-strategy-dominates",
        "No strategy is the most accurate in all settings",
        contrasts.none_dominates,
    ),
]
LOSS = [
    Claim(
        "non-iid-raises-loss",
        "Non-IID data raises every strategy's loss on every dataset",
        lambda runs: non_iid_harm(runs, STRATEGIES, DATASETS, "loss"),
        unit="nats",
    ),
]
CONTROLS = [
    Claim(
        "adam-ahead-of-sgd",
        "Clients are more accurate with Adam than with SGD",
        lambda runs: leads(
            runs, [FEDAVG], [WITH_SGD], contrasts.settings_of_control(runs, WITH_SGD)
        ),
    ),
    Claim(
        "sgd-only-slightly-behind",
        "SGD is at most slightly behind Adam",
        lambda runs: leads(
            runs, [WITH_SGD], [FEDAVG], contrasts.settings_of_control(runs, WITH_SGD)
        ),
        -SUBSTANTIAL,
    ),
    Claim("noise-causes-dp-loss", "Noise causes DP's loss", contrasts.noise_explains_loss),
]
SCALE = [
    Claim(
        "scale-keeps-ranking",
        "More clients and rounds leave the ranking alone",
        contrasts.ranking_survives_scale,
        LEAST_TAU,
        unit="tau",
    ),
    Claim(
        "scale-fedadam-best",
        "At scale, FedAdam is the most accurate",
        lambda runs: is_highest(runs, FEDADAM, all_but(FEDADAM), AT_SCALE),
    ),
    Claim(
        "scale-fedadagrad-next",
        "At scale, FedAdagrad beats all but FedAdam",
        lambda runs: is_highest(runs, FEDADAGRAD, all_but(FEDADAM, FEDADAGRAD), AT_SCALE),
    ),
    Claim(
        "scale-narrows-gap",
        "At scale, the gap between IID and non-IID is smaller",
        contrasts.gap_narrows_at_scale,
        quantifier="most",
    ),
    Claim(
        "scale-fedmedian-good-on-non-iid",
        "At scale, FedMedian stays accurate on non-IID data",
        lambda runs: leads(runs, [FEDMEDIAN], [FEDAVG], NON_IID_AT_SCALE),
        -CLOSE,
    ),
    Claim(
        "scale-fedprox-stable",
        "At scale, FedProx stays stable",
        lambda runs: contrasts.worst_late_change(runs, FEDPROX, AT_SCALE),
        -CLOSE,
    ),
    Claim(
        "scale-fedavgm-good-on-iid",
        "At scale, FedAvgM is competitive on IID data",
        lambda runs: leads(runs, [FEDAVGM], [FEDAVG], IID_AT_SCALE),
        -CLOSE,
    ),
    Claim(
        "scale-fedavgm-behind-on-non-iid",
        "At scale, FedAvgM trails FedAdam, FedAdagrad and FedProx on non-IID data",
        lambda runs: leads(runs, [FEDADAM, FEDADAGRAD, FEDPROX], [FEDAVGM], NON_IID_AT_SCALE),
    ),
    Claim(
        "scale-dp-far-behind",
        "At scale, DP stays far less accurate",
        lambda runs: leads(runs, all_but(DP), [DP], AT_SCALE),
        FAR,
    ),
]
TIMING = [
    Claim(
        "dp-slowest",
        "DP is the slowest to aggregate",
        lambda runs: is_highest(runs, DP, all_but(DP), settings(), AGGREGATION_TIME),
        unit="ms",
    ),
    Claim(
        "adaptive-slower",
        "FedAdam and FedAdagrad mostly aggregate more slowly than FedAvg and FedAvgM",
        lambda runs: leads(runs, [FEDADAM, FEDADAGRAD], AVERAGING, settings(), AGGREGATION_TIME),
        quantifier="most",
        unit="ms",
    ),
    Claim(
        "fedmedian-slower",
        "FedMedian aggregates more slowly than FedAvg and FedAvgM",
        lambda runs: leads(runs, [FEDMEDIAN], AVERAGING, settings(), AGGREGATION_TIME),
        unit="ms",
    ),
    Claim(
        "scale-slows-aggregation",
        "Aggregation takes longer with more clients",
        contrasts.aggregation_slows_at_scale,
        unit="ms",
    ),
    Claim(
        "other-times-alike",
        "Training and communication times barely depend on the strategy or the scale",
        _depends_on_the_simulator,
    ),
]
TOPICS = {
    "accuracy": ACCURACY,
    "loss": LOSS,
    "controls": CONTROLS,
    "scale": SCALE,
    "timing": TIMING,
}
