"""The names of the forms that a dataset's inputs and targets can have."""

from typing import Final, Literal

InputKind = Literal["images", "rows", "tokens"]
IMAGES: Final = "images"
ROWS: Final = "rows"
TOKENS: Final = "tokens"

TaskName = Literal["classes", "regression", "next-token"]
CLASSES: Final = "classes"
REGRESSION: Final = "regression"
NEXT_TOKEN: Final = "next-token"

UNSCORED = -100  # the target of a padded position, which torch's cross-entropy skips
