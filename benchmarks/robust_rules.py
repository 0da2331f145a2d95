"""Our robust rules beside ByzFL's: their results and their CPU times, on the same vectors."""

import argparse
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pkgutil import resolve_name
from typing import Any

import numpy as np
import torch
from flwr.app import ConfigRecord

from fedstudy.federation.grid import LocalGrid
from fedstudy.federation.messages import as_reply, flatten, free_parameters, to_record, views_of
from fedstudy.strategies.preaggregation import Preaggregated
from fedstudy.study.strategies import STRATEGIES
from fedstudy.training.seeding import seed_globals

CLIENTS = 100
PARAMETERS = 1_000_000
F = 20
LAYERS = 10
MOST_REPEATS = 3
ENOUGH_SECONDS = 1.5  # of one contestant's repeats
TOLERANCE = 1e-4  # of the distance between two results, relative to ByzFL's length


@dataclass(frozen=True)
class Case:
    """A row of a study, and the names and arguments of ByzFL's classes that do the same in turn."""

    row: dict[str, Any]
    theirs: dict[str, dict[str, Any]]
    step: dict[str, Any] = field(default_factory=dict)
    clients: int = CLIENTS
    parameters: int = PARAMETERS
    must_agree: bool = True


def allowing(kind: str, malicious: int = F, **others: Any) -> dict[str, Any]:
    return {"kind": kind, "num_malicious_nodes": malicious, **others}


MEAN, TRIMMED = {"kind": "fedavg"}, {"kind": "trimmed-mean", "beta": F / CLIENTS}
GEOMETRIC = {"kind": "geometric-median"}
CASES = {
    "mean": Case(MEAN, {"Average": {}}),
    "median": Case({"kind": "median"}, {"Median": {}}),
    "trimmed-mean": Case(TRIMMED, {"TrMean": {"f": F}}),
    "meamed": Case(allowing("meamed"), {"Meamed": {"f": F}}),
    # Its default of three steps stops short of the median.
    "geometric-median-3": Case(GEOMETRIC, {"GeometricMedian": {}}, must_agree=False),
    "geometric-median-10": Case(GEOMETRIC, {"GeometricMedian": {"T": 10}}),
    # It counts one neighbour more than Blanchard et al. do.
    "krum": Case(allowing("krum", F - 1), {"Krum": {"f": F}}),
    "multikrum": Case(
        allowing("multikrum", F - 1, num_nodes_to_select=CLIENTS - F), {"MultiKrum": {"f": F}}
    ),
    "centered-clipping": Case({"kind": "centered-clipping"}, {"CenteredClipping": {"tau": 1.0}}),
    # It lists every subset, so it cannot do 100 clients.
    "mda": Case(allowing("mda", 4), {"MDA": {"f": 4}}, clients=16),
    # It copies each client's neighbours, which would take 32 GB for a million parameters.
    "nnm": Case(TRIMMED, {"NNM": {"f": F}, "TrMean": {"f": F}}, allowing("nnm"), parameters=50_000),
    "bucketing": Case(
        {"kind": "median"}, {"Bucketing": {"s": 2}, "Median": {}}, {"kind": "bucketing", "size": 2}
    ),
    "clipping": Case(
        MEAN, {"Clipping": {"c": 1.0}, "Average": {}}, {"kind": "clipping", "norm": 1.0}
    ),
    "arc": Case(MEAN, {"ARC": {"f": F}, "Average": {}}, allowing("arc")),
}


def make_vectors(clients: int, parameters: int) -> np.ndarray:
    """Noise of unequal length around one direction. A fifth of the clients go the other way."""
    rng = np.random.default_rng(0)
    vectors = rng.standard_normal((clients, parameters), np.float32)
    vectors *= rng.uniform(0.5, 1.5, (clients, 1)).astype(np.float32)
    direction = rng.standard_normal(parameters, np.float32)
    vectors += direction
    vectors[: clients // 5] -= 3 * direction
    vectors /= np.float32(parameters**0.5)
    return vectors


def ours(case: Case, vectors: np.ndarray) -> tuple[float, np.ndarray]:
    """As in a run: from Flower's messages to the new model's record, with the check for NaN."""

    def as_model(vector: np.ndarray) -> dict[str, np.ndarray]:
        return {str(number): part for number, part in enumerate(np.split(vector, LAYERS))}

    row = STRATEGIES[case.row["kind"]](**case.row)
    strategy = resolve_name(row.builder)(**row.server_arguments)
    if case.step:
        strategy = Preaggregated(strategy, [case.step])
    grid = LocalGrid(app=None, clients=len(vectors))
    strategy.configure_train(1, to_record(as_model(0 * vectors[0])), ConfigRecord(), grid)
    replies = [as_reply(as_model(vector)) for vector in vectors]
    seconds, (record, _) = timed(strategy.aggregate_train, 1, replies)
    for reply in replies:
        free_parameters(reply)
    return seconds, flatten(views_of(record))


def theirs(case: Case, vectors: np.ndarray, backend: str) -> tuple[float, np.ndarray]:
    """From a list of vectors, which is what ByzFL's own server is given."""
    import byzfl

    order = np.arange(len(vectors))
    if "Bucketing" in case.theirs:  # so that its shuffle with NumPy leads to our buckets
        inverse = np.argsort(np.random.RandomState(0).permutation(len(vectors)))
        order = inverse[inverse]
    given: Any = list(vectors[order])  # a copy, since its clipping works in place
    if backend == "torch":
        given = list(map(torch.from_numpy, given))
    total = 0.0
    for name, arguments in case.theirs.items():
        seconds, given = timed(getattr(byzfl, name)(**arguments), given)
        total += seconds
    return total, np.asarray(given)


def timed(function: Callable[..., Any], *arguments: Any) -> tuple[float, Any]:
    seed_globals(0)
    began = time.process_time()
    result = function(*arguments)
    return time.process_time() - began, result


def quickest(contestant: Callable[..., Any], *arguments: Any) -> tuple[float, np.ndarray]:
    times: list[float] = []
    while len(times) < MOST_REPEATS and sum(times) < ENOUGH_SECONDS:
        seconds, result = contestant(*arguments)
        times.append(seconds)
    return min(times), result


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    torch.set_num_threads(1)
    everything = make_vectors(CLIENTS, PARAMETERS)
    print("case, clients, parameters, ours (s), NumPy (s), torch (s), speed-up, difference")
    disagreeing = []
    for name in parser.parse_args().cases:
        case = CASES[name]
        size = (case.clients, case.parameters)
        vectors = everything if size == everything.shape else make_vectors(*size)
        seconds, found = quickest(ours, case, vectors)
        with_numpy, expected = quickest(theirs, case, vectors, "numpy")
        with_torch, _ = quickest(theirs, case, vectors, "torch")
        difference = np.linalg.norm(found - expected) / np.linalg.norm(expected)
        print(
            f"{name}, {case.clients}, {case.parameters}, {seconds:.3f}, {with_numpy:.3f}, "
            f"{with_torch:.3f}, {min(with_numpy, with_torch) / seconds:.1f}, {difference:.0e}",
            flush=True,
        )
        if case.must_agree and not difference < TOLERANCE:
            disagreeing.append(name)
    if disagreeing:
        raise SystemExit(f"the results differ for {', '.join(disagreeing)}")


if __name__ == "__main__":
    main()
