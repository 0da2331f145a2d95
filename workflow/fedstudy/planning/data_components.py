"""The code that a run needs for its kind of data. Naming it keeps it out of other runs' keys."""

from typing import Any

from fedstudy.core.forms import IMAGES, NEXT_TOKEN, REGRESSION, ROWS, TOKENS
from fedstudy.planning.components import Components
from fedstudy.study.dataset_kinds import Source
from fedstudy.study.datasets import DatasetKind
from fedstudy.study.distributions import Distribution
from fedstudy.study.fields import Kind, at
from fedstudy.study.metrics import Accuracy, PluginMetric

INPUT_KINDS = {
    IMAGES: "fedstudy.training.inputs.images:Images",
    ROWS: "fedstudy.training.inputs.rows:Rows",
    TOKENS: "fedstudy.training.inputs.tokens:Tokens",
}
TASKS = {
    REGRESSION: "fedstudy.training.regression:Regression",
    NEXT_TOKEN: "fedstudy.training.next_token:NextToken",
}


def data_components(
    dataset: DatasetKind, distribution: Distribution, source: Source, components: Components
) -> dict[str, Any]:
    """Components, by the name of their field in a RunSpec."""
    found = {"input_kind": components.resolve(INPUT_KINDS[source.input_kind], {})}
    if source.task in TASKS:
        found["task"] = components.resolve(TASKS[source.task], source.task_arguments)
    if distribution.skew:
        found["skew"] = components.resolve(distribution.skew, distribution.keys_beyond(Kind))
    metric = dataset.scored_by
    if not isinstance(metric, Accuracy):
        with at("metric"):
            found["metric"] = components.resolve(metric.reference, metric.keys_beyond(PluginMetric))
    return found
