"""Test a run's models: the global one after a round, and each client's own at the end."""

import math
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from fedstudy.core.errors import during
from fedstudy.core.randomness import stream
from fedstudy.core.specs import RunSpec
from fedstudy.data.client_tests import client_tests
from fedstudy.data.store import Dataset, Partition
from fedstudy.training.batches import Examples
from fedstudy.training.evaluation import CPU_CHUNK, predict
from fedstudy.training.tasks import Task

if TYPE_CHECKING:
    from fedstudy.core.plugins import Plugins

Row = dict[str, Any]
OwnModel = Callable[[int], nn.Module]  # gives the model that a client is tested with


class Predictions(NamedTuple):
    """A model's scores for some examples, perhaps condensed by the task, and their targets."""

    scores: Tensor
    targets: Tensor


class Tester:
    """Takes a run's measures. A run's score is the dataset's `metric`, or else its accuracy."""

    def __init__(
        self,
        spec: RunSpec,
        dataset: Dataset,
        partition: Partition,
        task: Task,
        train_set: Examples,
        test_set: Examples,
        plugins: "Plugins",
    ) -> None:
        self.spec = spec
        self.dataset = dataset
        self.partition = partition
        self.task = task
        self.train_set = train_set
        self.test_set = test_set
        self.metrics = [partial(plugins.load(one), **one.arguments) for one in spec.metrics]
        self.metric = spec.metric and partial(plugins.load(spec.metric), **spec.metric.arguments)
        self.keeps_scores = bool(self.metrics or self.metric)  # a metric needs them whole

    def test(self, model: nn.Module | OwnModel, *, is_finite: bool) -> Row:
        """Measure the global model on the test set. `is_finite` is about its parameters."""
        tested = self._on_test_set(model)
        row: Row = self._measure(tested)
        row["diverged"] = not (math.isfinite(row["loss"]) and is_finite)
        if row["diverged"]:
            row["loss"] = math.inf
        if self.metric:
            row["score"] = self._score(tested)
        row["metrics"] = [
            math.nan if row["diverged"] else self._apply(metric, tested) for metric in self.metrics
        ]
        return row

    def no_test(self, has_diverged: bool) -> Row:
        """What stands in a round's row in place of a test."""
        return {"diverged": has_diverged, "metrics": [None] * len(self.metrics)}

    def final(
        self, model: nn.Module | OwnModel, own_model: OwnModel | None, clients: int | None
    ) -> Row:
        """What is measured after the last round, on the first `clients` or else on all.

        Without `own_model`, every client uses the global `model`.
        """
        tested = self._on_test_set(model)
        tests = client_tests(self.dataset, self.partition, self.spec.seed)[:clients]
        holdouts = self.partition.examples(held_out=True)
        members = self.partition.examples(held_out=False)
        # As the data has them, since attackers may have changed those that they train on.
        true_targets = torch.from_numpy(self.task.for_training(self.dataset.targets(test=False)))
        each = []
        all_held_out = []
        for client, test in enumerate(tests):
            with during("final tests"), during(f"client {client}"):
                on_test = Predictions(tested.scores[test], tested.targets[test])
                if own_model:
                    model = own_model(client)
                    on_test = self._predict(model, self.test_set, test)
                assert isinstance(model, nn.Module)
                held_out = self._predict(model, self.train_set, holdouts[client])
                row = self._about_client("test", on_test) | self._about_client("holdout", held_out)
                if own_model:
                    constant = self._constant(true_targets[members[client]], on_test.targets)
                    row["test_constant"] = self._client_score(constant)
                    losses = [
                        self._measure(p)["loss"] for p in (on_test, held_out) if len(p.targets)
                    ]
                    row["own_model_diverged"] = not all(map(math.isfinite, losses))
            each.append(row)
            if self.metric and len(held_out.targets):
                all_held_out.append(held_out)
        final: Row = {name: [row[name] for row in each] for name in each[0]}
        if all_held_out:
            joined = Predictions(*map(torch.cat, zip(*all_held_out, strict=True)))
            final["all_holdout_score"] = self._client_score(joined)
        condensed = self.task.condensed(*tested) if self.keeps_scores else tested.scores
        return final | {
            **self.task.describe_answers(condensed, tested.targets),
            "constant_score": self._client_score(self._constant(true_targets, tested.targets)),
            "personalised": own_model is not None,
        }

    def _on_test_set(self, model: nn.Module | OwnModel) -> Predictions:
        """Where there is no global model, the examples are dealt out among the clients' own."""
        if isinstance(model, nn.Module):
            return self._predict(model, self.test_set)
        order = stream(self.spec.seed, "dealing").permutation(len(self.test_set.targets))
        hands = np.array_split(order, min(self.spec.partition.clients, len(order)))
        parts = [self._predict(model(n), self.test_set, hand) for n, hand in enumerate(hands)]
        return Predictions(*(torch.cat(p)[order.argsort()] for p in zip(*parts, strict=True)))

    def _predict(
        self, model: nn.Module, examples: Examples, indices: np.ndarray | None = None
    ) -> Predictions:
        if indices is None:
            indices = np.arange(len(examples.targets))
        if not len(indices):
            return Predictions(torch.empty(0), torch.empty(0))
        found = predict(model, self.task, examples, indices, condense=not self.keeps_scores)
        return Predictions(*found)

    def _constant(self, train_targets: Tensor, targets: Tensor) -> Predictions:
        """What a model answers that knows the training targets, and ignores its input."""
        scores = self.task.constant_scores(train_targets).expand(*targets.shape, -1)
        if self.keeps_scores or not len(targets):
            return Predictions(scores, targets)
        chunks = zip(scores.split(CPU_CHUNK), targets.split(CPU_CHUNK), strict=True)
        return Predictions(torch.cat([self.task.condensed(*chunk) for chunk in chunks]), targets)

    def _about_client(self, data: str, predictions: Predictions) -> Row:
        size = len(predictions.targets)
        accuracy = self._measure(predictions).get("accuracy") if size else None
        row: Row = {f"{data}_size": size, f"{data}_accuracy": accuracy}
        if self.metric:
            row[f"{data}_score"] = self._client_score(predictions)
        return row

    def _measure(self, predictions: Predictions) -> dict[str, float]:
        measure = self.task.measure if self.keeps_scores else self.task.measure_condensed
        return measure(*predictions)

    def _score(self, predictions: Predictions) -> float:
        if not (self.metric and self.spec.metric):
            return self._measure(predictions)["accuracy"]
        if self.spec.metric.is_plugin and not predictions.scores.isfinite().all():
            return math.nan
        return self._apply(self.metric, predictions)

    def _client_score(self, predictions: Predictions) -> float | None:
        """None where the metric is not defined, as on a few examples that are all of one class."""
        try:
            score = self._score(predictions) if len(predictions.targets) else math.nan
        except (ValueError, ZeroDivisionError):
            return None
        return None if math.isnan(score) else score

    def _apply(self, metric: Callable[..., Any], predictions: Predictions) -> float:
        scores, targets = self.task.for_metrics(*predictions)
        return float(metric(scores.clone(), targets.clone()))
