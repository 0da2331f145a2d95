"""Metrics of the user's own, which are measured on the test set after every round."""

from typing import Literal

from pydantic import Field

from fedstudy.study.fields import Open


class PluginMetric(Open):
    """A function of (scores, targets) that returns a number."""

    meaning: str = Field(default="", description="What it measures, for captions")
    unit: str = Field(default="", description="Its unit. `fraction` is shown in percent")
    better: Literal["higher", "lower"] | None = Field(
        default=None, description="`higher` or `lower`, if either is better"
    )
