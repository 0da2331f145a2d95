"""A study's keys that say how arrays become a dataset. study/datasets.py describes each."""

from dataclasses import dataclass

DEFAULT_TEST_SHARE = 0.2
MOST_BYTES = 32 * 2**30  # of decoded inputs, which a run holds in memory


@dataclass(frozen=True)
class Options:
    """None stands for a key that the study leaves out."""

    task: str | None = None
    inputs: str | None = None
    whole_numbers: str | None = None  # what the study's built-in model would take them for
    standardize: str | None = None
    vocabulary: int | None = None
    padding: int | None = None
    test_share: float | None = None
    split_seed: int = 0
