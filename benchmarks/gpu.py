"""The GPU tests and benchmark, on generated data of the real shapes. Needs only torch and numpy."""

import argparse
import sys
from collections.abc import Iterator
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter

sys.path.insert(0, str(Path(__file__).parents[1] / "workflow"))

import numpy as np
import plain
import torch
from cases import PAPER, Case, Data
from fedstudy.training.network import Network, build_model, copied

from fedstudy.core.settings import InputSettings, TrainingSettings
from fedstudy.running.devices import claim_device, hardware_name
from fedstudy.training.batches import Images, draw_epochs, split_batches
from fedstudy.training.client import Client, Task, Trained, Weights
from fedstudy.training.proximal import ProximalClient
from fedstudy.training.trainer import Trainer

METHODS = {
    "Adam": (TrainingSettings(), Client),
    "SGD": (TrainingSettings("sgd", 0.01, momentum=0.9), Client),
    "FedProx": (TrainingSettings(), ProximalClient),
}


def generate(case: Case, scale: float) -> Data:
    rng, (channels, height, width) = np.random.default_rng(0), case.shape
    sizes = int(scale * (40_000 if channels == 3 else 48_000)), int(scale * 10_000)
    x_train, x_test = (
        rng.integers(256, size=(n, height, width, channels), dtype=np.uint8) for n in sizes
    )
    # Ten classes, each shared by Dir(0.5), give clients these shares.
    shares = rng.dirichlet(
        np.full(case.clients, 0.5 if case.distribution == "dirichlet" else 1e6), 10
    ).mean(axis=0)
    members = np.split(np.arange(sizes[0]), (np.cumsum(shares[:-1]) * sizes[0]).astype(int))
    return Data(
        x_train, rng.integers(10, size=sizes[0]), x_test, rng.integers(10, size=sizes[1]), members
    )


class Federation:
    """FedAvg on our trainer, without Flower's messages."""

    def __init__(
        self, case: Case, data: Data, device: torch.device, method: str, *, lockstep: bool
    ) -> None:
        self.data, (self.settings, self.client) = data, METHODS[method]
        inputs = InputSettings((case.mean,), (case.std,), crop=True, flip=True)
        images, self.test = (Images(x, inputs, device) for x in (data.x_train, data.x_test))
        self.network = Network(
            build_model(case.factory(), case.shape, 10, seed=0), images, fused=False
        )
        self.trainer = Trainer(self.network, images, self.settings, lockstep=lockstep)
        self.start = copied(self.network.parameters)

    def train(self, number: int, start: Weights) -> list[Trained]:
        tasks, rng = [], np.random.default_rng(number)
        for index, own in enumerate(self.data.members):
            batches = split_batches(
                draw_epochs(own, self.data.y_train[own], 1, rng), 64, avoid_single=False
            )
            client = self.client(index, start, {"proximal-mu": 0.1}, self.settings, len(batches))
            tasks.append(Task(client, {}, batches, index))
        return self.trainer.train(tasks)

    def rounds(self) -> Iterator[float]:
        weights, labels = self.start, self.data.y_test
        shares = np.array(list(map(len, self.data.members))) / len(self.data.y_train)
        for number in count():
            pairs = list(zip(shares.tolist(), self.train(number, weights), strict=True))
            weights = {
                name: sum(share * one.parameters[name] for share, one in pairs) for name in weights
            }
            self.network.load(weights)
            yield self.network.evaluate(self.test, np.arange(len(labels)), labels)[0]


def flat(results: list[Weights]) -> torch.Tensor:
    return torch.stack(
        [torch.cat([tensor.flatten() for tensor in own.values()]) for own in results]
    )


def check(case: Case, device: torch.device, method: str, scale: float) -> bool:
    """Lockstep equals client-by-client training, repeats exactly, and uses its graph."""
    data = generate(case, min(scale, 0.04))
    single, stacked, again = (
        Federation(case, data, device, method, lockstep=on) for on in (False, True, True)
    )
    start, gap, repeats = single.start, 0.0, True
    for number in range(2):
        results = [
            [own.parameters for own in one.train(number, start)] for one in (single, stacked, again)
        ]
        expected, found, repeated = map(flat, results)
        gap = max(gap, ((found - expected).norm() / (expected - flat([start])).norm()).item())
        repeats &= torch.equal(found, repeated) and bool(found.isfinite().all())
        start = results[0][0]
    graph = all(stack.step != stack._step for stack in stacked.trainer.lockstep.stacks.values())
    passed = gap < 0.02 and repeats and graph == (device.type == "cuda")
    print(
        f"{'ok' if passed else 'FAILED'} {case.model} {method}: gap {gap:.1e}, repeats {repeats}, "
        f"graph {graph}"
    )
    return passed


def seconds_per_round(rounds: Iterator[float], timed: int) -> float:
    next(rounds)
    began = perf_counter()
    for _ in range(timed):
        next(rounds)  # returns a Python number, so the device has finished
    return (perf_counter() - began) / timed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda", choices=["cuda", "cpu"])
    parser.add_argument("--scale", type=float, default=1, help="share of the real data's size")
    options = parser.parse_args()
    data = {name: generate(case, options.scale) for name, case in PAPER.items()}
    # First, while torch still has its default settings.
    theirs = {
        name: seconds_per_round(plain.rounds(PAPER[name], data[name], options.device), 2)
        for name in PAPER
    }
    with TemporaryDirectory() as locks, claim_device(options.device, Path(locks)) as device:
        print(hardware_name(device), "with torch", torch.__version__)
        uneven = [PAPER["mnist-dirichlet"], PAPER["cifar-dirichlet"]]
        passed = [
            check(case, device, method, options.scale) for case in uneven for method in METHODS
        ]
        for name, case in PAPER.items():
            federation = Federation(
                case, data[name], device, "Adam", lockstep=device.type == "cuda"
            )
            ours = seconds_per_round(federation.rounds(), 5)
            print(
                f"{name}: {ours:.3f} s a round; the plain loop takes {theirs[name] / ours:.1f} "
                "times as long"
            )
    sys.exit(int(not all(passed)))


if __name__ == "__main__":
    main()
