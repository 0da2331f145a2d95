"""Made-up results in which the paper is always right, or always wrong."""

from madeup import PAPER

CONTROLS = {
    "SGD": {"kind": "fedavg", "training": {"optimizer": "sgd"}},
    "Quiet": {"kind": "dp-adaptive-flower", "noise_multiplier": 0},
}
WITH_CONTROLS = {"strategies": CONTROLS | PAPER["strategies"]}
# Accuracy in % on IID MNIST, FMNIST and CIFAR-10, in a world where the paper is always right.
WORLD = {
    "FedAvg": (92, 87, 70),
    "FedAvgM": (91, 86.5, 69),
    "FedAdam": (97, 84, 58),
    "FedAdagrad": (95, 70, 50),
    "FedMedian": (91.5, 90, 66),
    "FedProx": (93, 85, 68),
    "DP": (35, 30, 20),
    "SGD": (90, 85, 68),
    "Quiet": (85, 80, 60),
}
MILLISECONDS = {"FedAvg": 1, "FedAvgM": 1, "FedProx": 1, "DP": 9}


def as_claimed(labels, number):
    strategy = labels["strategy"]
    dataset = list(PAPER["datasets"]).index(labels["dataset"])
    is_large = labels["experiment"] == "scale"
    points = WORLD[strategy][dataset]
    if labels["distribution"] == "non-IID":
        drop = 12 if (strategy, dataset) == ("FedAvgM", 0) else (2, 5, 9)[dataset]
        points -= drop / 2 if is_large else drop
    if (strategy, labels["seed"], is_large) == ("FedProx", 0, False) and dataset == 0:
        points -= 1.2  # so that ranks differ between seeds
    return {
        "accuracy": points / 100,
        "loss": 1 - points / 100,
        "agg_time": MILLISECONDS.get(strategy, 3) * (1 + is_large) / 1000,
    }


def opposite(labels, number):
    claimed = as_claimed(labels, number)
    swing = 0.1 * (number % 2) * (labels["strategy"] == "FedProx")
    return {
        "accuracy": 1 - claimed["accuracy"] + swing,
        "loss": 1 - claimed["loss"],
        "agg_time": 0.1 - claimed["agg_time"],
    }
