"""A finished run in the cache, from which its models are built again."""

import re
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn

from fedstudy.analysis.results import Results
from fedstudy.api.new_inputs import as_stored
from fedstudy.core.errors import UserError, suggest
from fedstudy.core.forms import CLASSES, IMAGES, REGRESSION
from fedstudy.core.randomness import derived_seed
from fedstudy.core.settings import InputSettings
from fedstudy.core.specs import Component, RunSpec
from fedstudy.data.store import Dataset, Partition
from fedstudy.planning.layout import Cache
from fedstudy.running.checkpoints import DAMAGE, Checkpoint
from fedstudy.running.trained_code import TrainedCode
from fedstudy.training.batches import Examples
from fedstudy.training.evaluation import predict
from fedstudy.training.inputs.images import Images
from fedstudy.training.inputs.rows import Rows
from fedstudy.training.inputs.tokens import Tokens
from fedstudy.training.model import build_model, call_factory
from fedstudy.training.seeding import seeded
from fedstudy.training.tasks import Task

CPU = torch.device("cpu")
SAMPLE_SIZE = 2  # made-up examples, from which lazy layers learn their size


class StoredRun:
    """`row` is the run's in runs.csv. Its spec stays a dictionary, as releases differ in it."""

    def __init__(self, results: Results, row: pd.Series, study_folder: Path) -> None:
        self.row = row
        self.dataset_row = results.study.datasets[row["dataset"]]
        self.has_real_clients = results.study.distributions[row["distribution"]].kind == "given"
        self.facts = results.provenance["datasets"][row["dataset"]]
        self.name = f"{row['key']}/{results.study.experiments[row['experiment']].rounds}"
        self.cache = _cache_with(self.name, results.folder)
        try:
            self.checkpoint = Checkpoint.open(self.cache.checkpoint(self.name))
        except DAMAGE as error:
            raise UserError(f"{self.cache.checkpoint(self.name)} is damaged: {error}") from error
        self.spec = self.checkpoint.record["spec"]
        code = self.cache.trained_code(self.name)
        self.code = TrainedCode(study_folder=study_folder)
        if code.exists():
            self.code = TrainedCode.model_validate_json(code.read_bytes())

    @cached_property
    def dataset(self) -> Dataset:
        index = self.cache.dataset(self.spec["partition"]["dataset"])
        if not Dataset.is_whole(index):
            raise UserError(f"the cache has lost '{self.row['dataset']}'. Run the study again")
        return Dataset.open(index)

    def model(self, client: str | int | None) -> nn.Module:
        with seeded(0):  # building seeds the global generators, which the caller may be using
            model = self._global_model() if client is None else self._own_model(client)
        return model.eval()

    def _global_model(self) -> nn.Module:
        if self.checkpoint.record["final"].get("needs_client"):
            raise UserError(
                f"under '{self.row['strategy']}', each client has weights of its own, and no "
                "global model is whole. Give client="
            )
        shape, is_tokens = tuple(self.facts["shape"]), "vocabulary" in self.facts
        sample = torch.zeros(SAMPLE_SIZE, *shape, dtype=torch.long if is_tokens else torch.float32)
        component = self._model_component(shape)
        data = (shape, self.facts["classes"], self.spec.get("facts_for_models"))
        with self.code.plugins() as plugins:
            factory = plugins.load(component)
            model = build_model(
                lambda: call_factory(factory, component.arguments, *data),
                derived_seed(int(self.row["seed"]), "model"),
                sample,
            )
        weights = {name: torch.from_numpy(array) for name, array in self.checkpoint.model.items()}
        state = model.state_dict()
        model.load_state_dict({k: v for k, v in state.items() if not torch.is_tensor(v)} | weights)
        return model

    def _model_component(self, shape: tuple[int, ...]) -> Component:
        component = Component.model_validate(self.spec["model"])
        if not component.is_plugin:  # whose module may have moved since
            kind = self.dataset_row.model or self.dataset_row.model_for(shape, IMAGES)
            module, _, name = kind.reference.rpartition(":")
            return Component(module=module, name=name, code="", arguments=component.arguments)
        path = self.code.study_folder / Path(component.module).expanduser()
        if not (self.code.sources or path.is_file()):
            raise UserError(f"this model needs {path}. Give `load` the study's file, beside it")
        return component

    def _own_model(self, client: str | int) -> nn.Module:
        """This unpickles the run's state, as resuming does."""
        number = self._client_number(client)
        if not self.row["personalised"]:
            return self._global_model()
        from fedstudy.federation.simulation import Simulation  # Flower is slow to import

        spec = RunSpec(**self.spec).changed(engine="plain")
        with self.code.plugins() as plugins:
            simulation = Simulation(spec, self.dataset, self._partition(spec), CPU, plugins)
            simulation.state = self.checkpoint.restore()
            simulation.grid.states.folder = self.cache.client_files(self.name)
            return simulation.own_model(number)

    def _partition(self, spec: RunSpec) -> Partition:
        path = self.cache.partition(spec.partition.key)
        if not Partition.is_whole(path):
            raise UserError("the cache has lost this run's partition. Run the study again")
        return Partition.open(path)

    def _client_number(self, client: str | int) -> int:
        """Clients go by what per_client.csv calls them."""
        names = [str(number) for number in range(self.spec["partition"]["clients"])]
        if self.has_real_clients and self.dataset.client_names:
            names = self.dataset.client_names
        if str(client) not in names:
            raise UserError(f"this run has no client '{client}'. {suggest(client, names[:50])}")
        return names.index(str(client))

    def inputs(self, raw: Any, client: str | int | None) -> Tensor:
        return self._all(self._examples(as_stored(raw, self.dataset, self.dataset_row, client)))

    def test_set(self) -> tuple[Tensor, Tensor]:
        if self.spec.get("skew"):
            raise UserError(
                f"'{self.row['distribution']}' changes each client's images. Give another "
                "distribution, for the images as they are"
            )
        targets = np.array(self._task().for_training(self.dataset.targets(test=True)))
        return self._all(self._examples(self.dataset.test_inputs)), torch.from_numpy(targets)

    def predict(self, raw: Any, client: str | int | None) -> np.ndarray:
        examples = self._examples(as_stored(raw, self.dataset, self.dataset_row, client))
        model, task = self.model(client), self._task()
        sample = examples.inputs.plain(torch.zeros(SAMPLE_SIZE, dtype=torch.long))
        task.inspect_outputs(model, sample)
        scores, targets = predict(model, task, examples, np.arange(len(examples.targets)))
        if self.dataset.task == REGRESSION:
            return task.for_metrics(scores, targets)[0].numpy()
        best = scores.argmax(dim=-1).numpy()
        return _as_labels(self.dataset.classes)[best] if self.dataset.task == CLASSES else best

    def _task(self) -> Task:
        if not self.spec.get("task"):
            return Task(self.dataset.outputs)
        task = Component(**self.spec["task"])
        return self.code.plugins().load(task)(self.dataset.outputs, **task.arguments)

    def _examples(self, stored: np.ndarray) -> Examples:
        """With targets that stand for none."""
        kind = Images if stored.ndim == 4 else Tokens if self.dataset.vocabulary else Rows
        inputs = kind(stored, InputSettings(**self.spec["inputs"]), CPU)
        return Examples(inputs, torch.zeros(len(stored)))

    @staticmethod
    def _all(examples: Examples) -> Tensor:
        return examples.inputs.plain(torch.arange(len(examples.targets)))


def _as_labels(classes: list[str]) -> np.ndarray:
    """In the type that pandas gives such a column, so that answers compare equal with it."""
    if all(re.fullmatch(r"-?(0|[1-9]\d{0,14})(\.\d+)?", name) for name in classes):
        return pd.to_numeric(np.array(classes, dtype=object))
    if sorted(map(str.lower, classes)) == ["false", "true"]:
        return np.array([name.lower() == "true" for name in classes])
    return np.array(classes)


def _cache_with(run: str, folder: Path) -> Cache:
    """The folder may have been moved into another one within its results_dir."""
    for parent in folder.parents:
        if (cache := Cache(parent / "cache")).checkpoint(run).exists():
            return cache
    raise UserError(
        f"models are kept in the cache, and {folder.parent / 'cache'} lacks this run. Load the "
        "folder where the study ran, or run the study here"
    )
