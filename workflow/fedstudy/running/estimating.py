"""Train a run's model for a few steps on real examples, and measure its memory and time."""

import math
import resource
from time import process_time

import numpy as np
import torch
from torch import Tensor, nn

from fedstudy.core.errors import during
from fedstudy.core.forms import IMAGES, NEXT_TOKEN, REGRESSION
from fedstudy.core.plugins import Plugins
from fedstudy.core.specs import RunSpec
from fedstudy.data.store import Dataset
from fedstudy.federation import assembly
from fedstudy.planning.layout import Layout
from fedstudy.planning.needs import MEGABYTE, Estimate
from fedstudy.planning.probes import explaining
from fedstudy.study.dataset_kinds import Source
from fedstudy.training.engines.choice import repeatable_arithmetic
from fedstudy.training.evaluation import CPU_CHUNK, GPU_VALUES, predict
from fedstudy.training.trainer import Request

CPU = torch.device("cpu")
STEPS = 3
FILLED_VALUES = 2**21  # of a stand-in dataset
USUAL_TEST_SHARE = 0.2  # of the training set's size


def estimate(run: RunSpec, dataset: Dataset, plugins: Plugins) -> Estimate:
    """An ordinary client does the training, so that one trial serves every strategy."""
    spec = run.changed(client=None, strategy_client=None)
    task = assembly.build_task(spec, plugins, dataset)
    targets = task.for_training(dataset.targets(test=False))
    examples = assembly.build_examples(spec, plugins, dataset.train_inputs, targets, CPU)
    large_client = 2 * math.ceil(len(targets) / spec.partition.clients)
    batch = min(spec.training["batch_size"], large_client, len(targets))
    own = np.arange(min(STEPS * batch, large_client, len(targets)))
    with during("a trial of the model"), repeatable_arithmetic(CPU, spec.engine):
        trainer = assembly.build_trainer(spec, plugins, task, examples, [own])
        trainer.most_steps = math.ceil(len(own) / batch)
        parameters = {name: trainer.model.initial[name] for name in trainer.shared}
        for _ in range(2):  # the first time includes warming up
            began = process_time()
            trainer.train(Request(0, 1, parameters))
            trained = process_time()
            _, tested = predict(trainer.model.module, task, examples, own[:CPU_CHUNK])
            test_seconds = (process_time() - trained) / len(tested) * len(dataset.test_inputs)
        sample = assembly.sample_of(examples)[0]
        plain_model = assembly.model_builder(spec, plugins, task, sample)()
        activations = _activation_bytes(plain_model, sample)
    return Estimate(
        process_mb=resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024,
        data_mb=(dataset.train_inputs.nbytes + dataset.test_inputs.nbytes) / MEGABYTE,
        model_mb=sum(weight.nbytes for weight in parameters.values()) / MEGABYTE,
        activations_mb=activations / len(sample) / MEGABYTE,
        most_at_once=max(1, GPU_VALUES // math.prod(examples.inputs.shape)),
        example_seconds=(trained - began) / len(own),
        test_seconds=test_seconds,
    )


def without_data(layout: Layout, trials: list[tuple[RunSpec, Source]]) -> list[Estimate]:
    """For a dry run, which must neither download nor decode. It runs in a child process."""
    estimates = []
    for spec, source in trials:
        with explaining(layout.study_folder) as plugins:
            estimates.append(estimate(spec, _stand_in(source), plugins))
    return estimates


def _stand_in(source: Source) -> Dataset:
    """Random data of the source's size. Only its start is filled, so the rest takes no memory."""
    rng = np.random.default_rng(0)
    count, shape = source.examples, source.shape
    if source.input_kind == IMAGES:
        are_floats = source.values and source.values.are_floats
        inputs = np.zeros((count, *shape[1:], shape[0]), np.float32 if are_floats else np.uint8)
    else:
        inputs = np.zeros((count, *shape), np.int32 if source.vocabulary else np.float32)
    filled = inputs[: max(1, FILLED_VALUES // math.prod(shape))]
    filled[:] = rng.random(filled.shape) * (
        255 if inputs.dtype == np.uint8 else source.vocabulary or 1
    )
    labels = rng.integers(source.classes, size=count)
    targets = None
    if source.task == REGRESSION:
        targets = rng.normal(size=count)
    elif source.task == NEXT_TOKEN:
        targets = inputs.astype(np.int64)
    tested = max(1, round(count * USUAL_TEST_SHARE))
    return Dataset(
        train_inputs=inputs,
        train_labels=labels,
        test_inputs=inputs[:tested],
        test_labels=labels[:tested],
        classes=list(map(str, range(source.classes))),
        train_targets=targets,
        test_targets=None if targets is None else targets[:tested],
        vocabulary=source.vocabulary,
    )


def _activation_bytes(model: nn.Module, inputs: Tensor) -> int:
    """The size of what plain torch saves for the backward pass, apart from the parameters."""
    saved: dict[int, int] = {}

    def note(tensor: Tensor) -> Tensor:
        if tensor.layout == torch.strided:
            saved[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage().nbytes()
        return tensor

    with torch.autograd.graph.saved_tensors_hooks(note, lambda tensor: tensor):
        model.train()(inputs)
    weights = {weight.untyped_storage().data_ptr() for weight in model.parameters()}
    return sum(size for address, size in saved.items() if address not in weights)
