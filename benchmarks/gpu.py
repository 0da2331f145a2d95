"""A GPU's checks and timings, on generated data of the real shapes. Needs only torch and numpy."""

import argparse
import multiprocessing
import sys
from collections.abc import Iterator
from dataclasses import asdict, replace
from itertools import count
from pathlib import Path
from time import perf_counter
from typing import Any

sys.path.insert(0, str(Path(__file__).parents[1] / "workflow"))

import numpy as np
import plain
import torch
from cases import CASES, CLASSES, PAPER, TARGETS, Case, Data

from fedstudy.core.settings import InputSettings, TrainingSettings
from fedstudy.training.batches import Examples
from fedstudy.training.client import Weights
from fedstudy.training.engines.choice import choose_engine, repeatable_arithmetic
from fedstudy.training.engines.gpu import engine as gpu
from fedstudy.training.engines.plain import Engine
from fedstudy.training.evaluation import predict
from fedstudy.training.inputs.images import Images
from fedstudy.training.method import Method
from fedstudy.training.model import SharedModel, build_model
from fedstudy.training.proximal import PROXIMAL_MU
from fedstudy.training.tasks import Task
from fedstudy.training.trainer import Request, Trainer

# Each method's training settings, and what its strategy sends
METHODS = {
    "Adam": (TrainingSettings(), {}),
    "SGD": (TrainingSettings("sgd", 0.01, momentum=0.9), {}),
    "FedProx": (TrainingSettings(), {PROXIMAL_MU: 0.1}),
}
TEST_EXAMPLES = 10_000
LARGEST_GAP = 0.02  # from plain torch, as a share of the distance that training moved the weights


def generate(case: Case, scale: float) -> Data:
    rng = np.random.default_rng(0)
    channels, height, width = case.source.shape
    scale *= case.share
    training = max(2 * case.clients, int(scale * case.source.examples * (1 - case.holdout)))
    testing = max(1, int(scale * TEST_EXAMPLES))
    # The clients' sizes when each class is shared out by a Dirichlet distribution
    alpha = 0.5 if case.distribution == "dirichlet" else 1e6
    shares = rng.dirichlet(np.full(case.clients, alpha), CLASSES).mean(axis=0)
    return Data(
        x_train=rng.integers(256, size=(training, height, width, channels), dtype=np.uint8),
        y_train=rng.integers(CLASSES, size=training),
        x_test=rng.integers(256, size=(testing, height, width, channels), dtype=np.uint8),
        y_test=rng.integers(CLASSES, size=testing),
        members=np.split(np.arange(training), (np.cumsum(shares[:-1]) * training).astype(int)),
    )


class Federation:
    """FedAvg on fedstudy's trainer, without Flower's messages."""

    def __init__(self, case: Case, data: Data, device: str, engine: Engine | None = None) -> None:
        self.case = case
        self.test_set = self._examples(data.x_test, data.y_test, device)
        examples = self._examples(data.x_train, data.y_train, device)
        sample = examples.inputs.plain(torch.arange(8, device=device))
        factory = case.factory()

        def build() -> torch.nn.Module:
            return build_model(lambda: factory(case.source.shape, CLASSES), 0, sample)

        self.engine = engine or choose_engine("auto", build, sample, examples.targets[:8])
        model = SharedModel(lambda: self.engine.prepare(build()), own_modules=set)
        self.trainer = Trainer(
            model,
            Task(CLASSES),
            examples,
            data.members,
            0,
            asdict(case.training),
            Method(),
            self.engine,
        )
        self.start = {name: model.initial[name] for name in self.trainer.shared}

    def _examples(self, images: np.ndarray, labels: np.ndarray, device: str) -> Examples:
        source = self.case.source
        settings = InputSettings(
            (source.mean,), (source.std,), self.case.augment, self.case.augment
        )
        inputs = Images(images, settings, torch.device(device))
        return Examples(inputs, torch.from_numpy(labels).to(device))

    def train(self, number: int, start: Weights, config: dict[str, Any]) -> Iterator[Weights]:
        """The weights of the round's clients, who are always the first ones."""
        clients = range(self.case.sampled)
        requests = [Request(client, number, start, config=config) for client in clients]
        self.trainer.train_ahead(requests)
        return (self.trainer.train(request).parameters for request in requests)

    def rounds(self) -> Iterator[float]:
        trainer = self.trainer
        sizes = [len(own) for own in trainer.members[: self.case.sampled]]
        weights = self.start
        for number in count(1):
            merged = {name: torch.zeros_like(weight) for name, weight in weights.items()}
            for size, trained in zip(sizes, self.train(number, weights, {}), strict=True):
                for name, total in merged.items():
                    total.add_(trained[name], alpha=size / sum(sizes))
            weights = merged
            everything = np.arange(len(self.test_set.targets))
            tested = predict(
                trainer.model.holding(weights), trainer.task, self.test_set, everything
            )
            yield trainer.task.measure(*tested)["accuracy"]


def as_vector(weights: Weights) -> torch.Tensor:
    return torch.cat([tensor.flatten() for tensor in weights.values()])


def check(case: Case, device: str, method: str, scale: float) -> bool:
    """Whether a stack equals plain torch, repeats exactly and, on a GPU, uses its graph."""
    training, config = METHODS[method]
    case = replace(case, training=training)
    data = generate(case, min(scale, 0.04))
    # A GPU is left to choose its engine, as in a run. A CPU would not choose a stack.
    stacking = [gpu.StackedEngine() if device == "cpu" else None for _ in range(2)]
    federations = [Federation(case, data, device, engine) for engine in (Engine(), *stacking)]
    engine = federations[1].engine
    start = federations[0].start
    gap = 0.0
    repeats = True
    for number in (1, 2):
        results = [list(one.train(number, start, config)) for one in federations]
        expected, found, repeated = (torch.stack(list(map(as_vector, own))) for own in results)
        gap = max(gap, float((found - expected).norm() / (expected - as_vector(start)).norm()))
        repeats &= torch.equal(found, repeated) and bool(found.isfinite().all())
        start = results[0][0]
    stacks = engine.stacks.values()
    has_graph = all(stack.step != stack.ordinary_step for stack in stacks)
    passed = bool(stacks) and gap < LARGEST_GAP and repeats and has_graph == (device == "cuda")
    verdict = "ok" if passed else "FAILED"
    findings = f"gap {gap:.1e}, repeats {repeats}, graph {has_graph}"
    print(f"{verdict} {case.model} {method} on {engine.name}: {findings}")
    return passed


def seconds_per_round(rounds: Iterator[float], timed: int, barrier: Any = None) -> float:
    """The first round is not timed. After it, processes wait for each other at the `barrier`."""
    next(rounds)
    if barrier:
        barrier.wait(timeout=600)
    began = perf_counter()
    for _ in range(timed):
        next(rounds)  # it returns a Python number, so the device has finished
    return (perf_counter() - began) / timed


def time_ours(name: str, options: argparse.Namespace, barrier: Any = None) -> float:
    data = generate(CASES[name], options.scale)
    with repeatable_arithmetic(torch.device(options.device), "auto"):
        rounds = Federation(CASES[name], data, options.device).rounds()
        return seconds_per_round(rounds, options.rounds, barrier)


def time_plain(name: str, options: argparse.Namespace) -> float:
    rounds = plain.rounds(CASES[name], generate(CASES[name], options.scale), options.device)
    return seconds_per_round(rounds, options.rounds)


def time_together(name: str, options: argparse.Namespace, processes: int) -> float:
    """The seconds that the card needs for a round, while several runs share it."""
    context = multiprocessing.get_context("spawn")
    with context.Manager() as manager, context.Pool(processes) as pool:
        arguments = (name, options, manager.Barrier(processes))
        return max(pool.starmap(time_ours, [arguments] * processes, chunksize=1)) / processes


def read_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda", choices=["cuda", "cpu"])
    parser.add_argument("--scale", type=float, default=1, help="share of the real data's size")
    parser.add_argument("--rounds", type=int, default=3, help="how many are timed")
    parser.add_argument("--cases", nargs="*", choices=CASES, help="on a GPU, all that have targets")
    parser.add_argument(
        "--processes", nargs="*", type=int, help="on one card; on a GPU, 2, 4 and 8"
    )
    options = parser.parse_args()
    on_gpu = options.device == "cuda"
    if options.cases is None:
        options.cases = [*PAPER, *TARGETS] if on_gpu else ["mnist-iid"]
    if options.processes is None:
        options.processes = [2, 4, 8] if on_gpu else []
    return options


def main() -> None:
    options = read_options()
    device = options.device
    print(
        torch.cuda.get_device_name() if device == "cuda" else "CPU", "with torch", torch.__version__
    )
    # The plain loop comes first, while torch still has its default settings.
    theirs = {name: time_plain(name, options) for name in options.cases}
    with repeatable_arithmetic(torch.device(device), "auto"):
        uneven = [PAPER["mnist-dirichlet"], PAPER["cifar-dirichlet"]]
        passed = [check(case, device, way, options.scale) for case in uneven for way in METHODS]
    for name, plain_seconds in theirs.items():
        seconds = time_ours(name, options)
        print(
            f"{name}: {seconds:.3f} s a round, {plain_seconds / seconds:.1f} times the plain loop"
        )
    for name in options.cases[:1]:
        for processes in options.processes:
            seconds = time_together(name, options, processes)
            print(f"{name} in {processes} processes: a round ends every {seconds:.3f} s")
    sys.exit(0 if all(passed) else 1)


if __name__ == "__main__":
    main()
