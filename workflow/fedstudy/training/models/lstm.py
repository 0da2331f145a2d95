"""An LSTM over tokens. With its defaults, it is the character model of McMahan et al. (2017)."""

from torch import Tensor, nn

from fedstudy.core.forms import NEXT_TOKEN


class Lstm(nn.Module):
    """Scores the next token at every position or, for any other task, the whole sequence.

    A sequence is scored from its last position that is not the `padding` token.
    """

    def __init__(
        self,
        num_classes: int,
        vocab_size: int,
        task: str,
        padding: int | None,
        embedding: int,
        width: int,
        layers: int,
    ) -> None:
        super().__init__()
        self.scores_every_position = task == NEXT_TOKEN
        self.padding = padding
        self.embedding = nn.Embedding(vocab_size, embedding)
        self.lstm = nn.LSTM(embedding, width, layers, batch_first=True)
        self.head = nn.Linear(width, num_classes)

    def forward(self, tokens: Tensor) -> Tensor:
        states, _ = self.lstm(self.embedding(tokens))
        if self.scores_every_position:
            return self.head(states)
        if self.padding is None:
            return self.head(states[:, -1])
        # The count of real tokens so far first reaches its largest value at the last of them.
        last = (tokens != self.padding).cumsum(dim=1).argmax(dim=1)
        return self.head(states.take_along_dim(last[:, None, None], dim=1)[:, 0])
