"""How much memory and time a run needs, from a trial of its model."""

import math
import os
from pathlib import Path
from typing import Self

from fedstudy.core.specs import RunSpec, Spec

GPU_DRIVER = Path("/proc/driver/nvidia/version")  # there on a machine with an NVIDIA card
MEGABYTE = 2**20
SPARE_MB = 400  # for library pages that a trial shares with the process that it was forked from
CARD_OVERHEAD_MB = 800  # CUDA's context and workspaces
CUDA_HOST_MB = 2000  # what CUDA's libraries take of the machine's own memory
CHECKPOINT_COPIES = 3  # of the model: 2 under FedAvg, and more with a server's optimiser
RECORD_MB_PER_ROUND = 0.001
LONGEST_MINUTES = 480  # beyond this few partitions take a job, and a retry carries on anyway


class Estimate(Spec):
    """What a few training steps of one model measured, on one core."""

    process_mb: float  # the peak, with all libraries and one client's training
    data_mb: float
    model_mb: float  # its trainable parameters
    activations_mb: float  # what the backward pass keeps, for each example
    most_at_once: int  # examples in one pass on a GPU
    example_seconds: float  # to train on one
    test_seconds: float  # for the whole test set

    @classmethod
    def read(cls, path: Path) -> Self | None:
        """None if the file is absent or damaged."""
        try:
            return cls.model_validate_json(path.read_bytes())
        except (OSError, ValueError):
            return None


class Needs(Spec):
    """A run's needs. It cannot run in less than `least_mb`, and should be given `memory_mb`."""

    least_mb: int
    memory_mb: int
    card_mb: int
    minutes: int  # to ask a cluster for
    round_seconds: float  # what a round will probably take, on a core like the trial's
    disk_mb: float


def needs_of(
    spec: RunSpec, examples: int, copies: float, estimate: Estimate, *, on_gpu: bool
) -> Needs:
    """`examples` is the size of the training set, and `copies` the strategy's for each client."""
    replies_mb = _largest_round(spec) * estimate.model_mb
    own_mb = estimate.process_mb + estimate.data_mb
    spare_copies = 2 if spec.strategy.is_plugin else 0.5  # a plug-in's needs are not known
    if spec.attack:
        spare_copies += 2  # it may stack the honest updates, in float64
    if spec.preaggregation:
        spare_copies += 2  # some rules need the mixed models as a matrix, and then as replies
    if spec.compression:
        spare_copies += 1  # what each client has not yet sent
    working_mb = own_mb / 4
    if spec.client:  # it may run further models, and keep one
        spare_copies += 1
        working_mb += estimate.process_mb
    spare_mb = SPARE_MB + working_mb + spare_copies * replies_mb + (CUDA_HOST_MB if on_gpu else 0)
    least_mb = own_mb + copies * replies_mb
    return Needs(
        least_mb=math.ceil(least_mb),
        memory_mb=math.ceil(least_mb + spare_mb),
        card_mb=_card_mb(spec, estimate),
        minutes=_minutes(spec, examples, estimate),
        round_seconds=_round_seconds(spec, examples, estimate, passes=2 if spec.client else 1),
        disk_mb=_disk_mb(spec, estimate),
    )


def _largest_round(spec: RunSpec) -> int:
    """In clients. Poisson sampling seldom passes its mean by four standard deviations."""
    if not spec.poisson_rate:
        return spec.sampled
    return min(spec.sampled + math.ceil(4 * math.sqrt(spec.sampled)), spec.partition.clients)


def _card_mb(spec: RunSpec, estimate: Estimate) -> int:
    """The data, a stack of clients with their optimisers' state, and its batches or a test's."""
    batch = spec.training["batch_size"]
    stacked = max(1, min(_largest_round(spec), estimate.most_at_once // batch))
    at_once = max(stacked * batch, estimate.most_at_once / 4)  # a test keeps few activations
    working_mb = 6 * stacked * estimate.model_mb + 2 * at_once * estimate.activations_mb
    return math.ceil(CARD_OVERHEAD_MB + estimate.data_mb + working_mb)


def _minutes(spec: RunSpec, examples: int, estimate: Estimate) -> int:
    """Twice the time on the trial's core, which a GPU should never exceed."""
    passes = 3 if spec.client or spec.strategy_client else 1  # as in MOON, which runs three models
    seconds = spec.rounds * _round_seconds(spec, examples, estimate, passes)
    return min(10 + math.ceil(2 * seconds / 60), LONGEST_MINUTES)


def _round_seconds(spec: RunSpec, examples: int, estimate: Estimate, passes: int) -> float:
    """`passes` is how many times an ordinary step's work the client does in each of its own."""
    training, partition = spec.training, spec.partition
    by_epochs = training["epochs"] * examples * (1 - partition.holdout) / partition.clients
    per_client = training["steps"] * training["batch_size"] if training["steps"] else by_epochs
    training_seconds = passes * spec.sampled * per_client * estimate.example_seconds
    return training_seconds + estimate.test_seconds / (spec.eval_every or 1)


def _disk_mb(spec: RunSpec, estimate: Estimate) -> float:
    """The model, the server's state, and a copy for each client where clients may keep one."""
    has_state = spec.client or spec.strategy_client or spec.compression
    ever_sampled = min(spec.partition.clients, spec.sampled * spec.rounds)
    copies = CHECKPOINT_COPIES + (ever_sampled if has_state else 0)
    return copies * estimate.model_mb + spec.rounds * RECORD_MB_PER_ROUND


def memory_here_mb() -> int:
    """The machine's memory or, if that is less, its container's or SLURM allocation's."""
    limits = [os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") // MEGABYTE]
    container = Path("/sys/fs/cgroup/memory.max")
    if container.exists() and (text := container.read_text().strip()).isdigit():
        limits.append(int(text) // MEGABYTE)
    per_cpu = int(os.environ.get("SLURM_MEM_PER_CPU", 0))
    cpus = int(os.environ.get("SLURM_CPUS_ON_NODE", 0))
    per_node = int(os.environ.get("SLURM_MEM_PER_NODE", 0))
    return min(filter(None, [*limits, per_cpu * cpus, per_node]))
