"""What each metric is, its unit and which way is better. CSV files, tables and plots read this."""

from dataclasses import dataclass
from typing import Literal

FRACTION = "fraction"  # of examples, from 0 to 1; shown in percent


@dataclass(frozen=True)
class Metric:
    """A number that is recorded for each round or run. `better` is None where neither way is."""

    meaning: str
    unit: str = ""
    better: Literal["higher", "lower"] | None = None


@dataclass(frozen=True)
class Score:
    """The metric by which a dataset's runs are ranked, compared and tuned."""

    name: str  # as a study gives it
    words: str  # within a sentence
    short: str  # over a column
    unit: str
    better: Literal["higher", "lower"]

    @property
    def sign(self) -> int:
        """Multiplied by this, a higher value is always better."""
        return 1 if self.better == "higher" else -1


# Columns of rounds.csv.
ROUND_METRICS = {
    "accuracy": Metric("The global model's accuracy on the test set", FRACTION, "higher"),
    "score": Metric("The global model's value of the dataset's `metric` on the test set"),
    "loss": Metric("The global model's mean loss on the test set", "", "lower"),
    "train_loss": Metric("The clients' mean objective in training, with a method's own terms"),
    "agg_time": Metric("The strategy's aggregation call", "s", "lower"),
    "train_time": Metric("All clients' training, added together", "s", "lower"),
    "comm_time": Metric("Encoding and decoding every message, both ways", "s", "lower"),
    "bytes_down": Metric("The size of the messages to all clients", "bytes", "lower"),
    "bytes_up": Metric("The size of the replies from all clients", "bytes", "lower"),
    "clients": Metric("How many clients replied", "clients"),
    "nonfinite_clients": Metric("How many replies held NaN or infinity", "clients", "lower"),
    "failed_clients": Metric("How many clients failed to give a result", "clients", "lower"),
    "update_norm": Metric("The median distance from the global model to a client's reply"),
    "clip_norm": Metric("The norm to which the round's updates were clipped"),
}
# Measured once, on a run's final model: columns of runs.csv.
FINAL_METRICS = {
    "balanced_accuracy": Metric("The mean recall over the test set's classes", FRACTION, "higher"),
    "holdout_accuracy": Metric(
        "The accuracy on all clients' holdout data, each with its own model", FRACTION, "higher"
    ),
    "worst_client_accuracy": Metric(
        "The lowest accuracy of any client's own model on its holdout data", FRACTION, "higher"
    ),
    "client_accuracy": Metric(
        "The mean over clients of each one's own model on its own test data", FRACTION, "higher"
    ),
    "holdout_score": Metric("As `holdout_accuracy`, for the dataset's `metric`"),
    "client_score": Metric("As `client_accuracy`, for the dataset's `metric`"),
    "client_spread": Metric("The standard deviation of the clients' own scores"),
    "worst_tenth": Metric("The mean of the worst tenth of the clients' own scores"),
}
# Worked out from a run's rounds, for summary.csv.
DERIVED_METRICS = {
    "last_accuracy": Metric("The mean test accuracy of the last five rounds", FRACTION, "higher"),
    "last_score": Metric("As `last_accuracy`, for the dataset's `metric`"),
    "rounds_to_target": Metric(
        "Rounds until the score first reaches the target", "rounds", "lower"
    ),
    "bytes_to_target": Metric("Bytes sent both ways until then", "bytes", "lower"),
    "modelled_time": Metric("A round's transfers on the study's `network`, modelled", "s", "lower"),
}
METRICS = ROUND_METRICS | FINAL_METRICS | DERIVED_METRICS
# Columns of rounds.csv that only some attacks add.
ATTACK_METRICS = {
    "attack_success": Metric(
        "The share of triggered test examples that get the attackers' answer", FRACTION, "lower"
    ),
    "attack_factor": Metric("The z or scale that the attackers' search chose"),
}
# Each of these equals its twin where a dataset is scored by accuracy.
SCORE_TWINS = {f"{of}score": f"{of}accuracy" for of in ("", "last_", "holdout_", "client_")}
# The unit and better direction of these are those of the dataset's `metric`.
IN_SCORE_UNITS = {*SCORE_TWINS, "worst_tenth"}

# summary.csv has a column `<metric>_<statistic>` for each of these.
STATISTICS = ("mean", "std", "ci_low", "ci_high")

_LABELS = "experiment dataset distribution attack strategy seed round"
_RUN_COLUMNS = """
    diverged own_model_diverged collapsed personalised reference engine tuned chosen
    noise_multiplier key settings hardware commit seconds metric constant_score
"""
_SUMMARY_COLUMNS = """
    seeds target reached_target epsilon epsilon_protects baseline difference p_value p_holm verdict
    seeds_won seeds_needed rank mean_rank no_better_than_constant client_difference client_p_holm
    client_verdict
"""
_OTHER_COLUMNS = frozenset(f"{_LABELS} {_RUN_COLUMNS} {_SUMMARY_COLUMNS} attack_success".split())


def is_reserved(name: str) -> bool:
    """Whether a metric reported under this name would collide with a column of our own."""
    if name in METRICS or name in _OTHER_COLUMNS:
        return True
    summarised = [*METRICS, "difference"]
    return any(name == f"{own}_{statistic}" for own in summarised for statistic in STATISTICS)
