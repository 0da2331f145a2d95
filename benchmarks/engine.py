"""Check that our round loop and Flower's engine reach the same weights from the same clients."""

import json
import sys
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch
from flwr.app import ConfigRecord, Context, Message
from flwr.serverapp import Grid
from flwr.serverapp import strategy as flower
from stock_flower import simulate

from fedstudy.data.partitions import make_partition
from fedstudy.data.sources import decode
from fedstudy.federation import simulation
from fedstudy.federation.messages import flatten, from_record, to_record
from fedstudy.planning.planner import make_plan

CLIENTS, ROUNDS, TOLERANCE = 5, 3, 1e-3
ROWS = {
    "FedAvg": {},
    "FedAvgM": {"server_momentum": 0.9},
    "FedAdam": {"eta": 0.01},
    "FedAdagrad": {"eta": 0.01},
    "FedMedian": {},
    "FedProx": {"proximal_mu": 0.1},
}
STUDY = {
    "seeds": [0],
    "training": {"optimizer": "sgd", "lr": 0.01, "momentum": 0.5},
    "datasets": {"D": {"kind": "fashion-mnist-sample", "augment": ["crop", "flip"]}},
    "distributions": {"P": {"kind": "dirichlet"}},
    "strategies": {name: {"kind": name.lower(), **keys} for name, keys in ROWS.items()},
    "experiments": {"main": {"clients": CLIENTS, "rounds": ROUNDS}},
}


@cache
def ours(path: Path, name: str) -> simulation.Simulation:
    grid = make_plan(path, {"results_dir": path.parent})[0].grid
    spec = next(grid.runs[entry.run] for entry in grid.entries if entry.strategy == name)
    dataset = decode(grid.sources[spec.partition.dataset])
    return simulation.Simulation(
        spec, dataset, make_partition(spec.partition, dataset), torch.device("cpu")
    )


def main(path: Path) -> None:
    path.write_text(json.dumps(STUDY))
    start, theirs = ours(path, "FedAvg").model, {}

    def train(message: Message, context: Context) -> Message:
        simulation.act_as_server = lambda: None  # here, Flower's runtime says who we are
        config, number = message.content["config"], int(context.node_config["partition-id"])
        return ours(path, config["row"]).clients.answer(config["server-round"], {number: message})[
            0
        ]

    def serve(grid: Grid) -> None:
        for name, keys in ROWS.items():
            strategy = getattr(flower, name)(fraction_evaluate=0.0, min_train_nodes=CLIENTS, **keys)
            result = strategy.start(
                grid, to_record(start), ROUNDS, train_config=ConfigRecord({"row": name})
            )
            theirs[name] = flatten(from_record(result.arrays))

    simulate(train, serve, CLIENTS)
    gaps = {}
    for name in ROWS:
        run = ours(path, name)
        for number in range(1, ROUNDS + 1):
            run.play_round(number)
        moved = np.linalg.norm(theirs[name] - flatten(start))
        gaps[name] = np.linalg.norm(theirs[name] - flatten(run.model)) / moved
        print(f"{name}: the weights differ by {gaps[name]:.1e} of the distance that they moved")
    sys.exit(int(not all(gap < TOLERANCE for gap in gaps.values())))


if __name__ == "__main__":
    import engine  # so that Ray's workers import these functions by name

    with TemporaryDirectory() as scratch:
        engine.main(Path(scratch, "engine.yaml"))
