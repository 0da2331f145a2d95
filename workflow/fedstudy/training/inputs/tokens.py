"""Sequences of token numbers."""

from torch import Tensor

from fedstudy.training.inputs.rows import Rows


class Tokens(Rows):
    """Gives int64 batches shaped (example, position), as `nn.Embedding` takes them."""

    def plain(self, indices: Tensor) -> Tensor:
        return super().plain(indices).long()
