"""A dataset plug-in: the text of plays, with their speakers as clients. See docs/checks.md."""

from collections import defaultdict
from pathlib import Path

import numpy as np

LENGTH = 80  # characters that the model reads at a time
FEWEST_CHARACTERS = 1000  # of a speaker who becomes a client
TEST_SHARE = 0.2


def speakers(path: str) -> dict[str, dict[str, list[np.ndarray]]]:
    """Blank lines separate the speeches, and each starts with a line such as `ROMEO:`.

    The end of each speaker's text is for testing, so that no test sequence overlaps training.
    """
    text = Path(path).read_text(encoding="utf-8")
    token_of = {character: token for token, character in enumerate(sorted(set(text)))}
    spoken: dict[str, str] = defaultdict(str)
    for speech in text.split("\n\n"):
        name, _, lines = speech.strip().partition(":\n")
        spoken[name.upper()] += lines + "\n"

    train, test = {}, {}
    for name, lines in spoken.items():
        if len(lines) >= FEWEST_CHARACTERS:
            tokens = np.array([token_of[character] for character in lines])
            starts = range(0, len(tokens) - LENGTH, LENGTH)
            sequences = [tokens[start : start + LENGTH + 1] for start in starts]
            cut = round((1 - TEST_SHARE) * len(sequences))
            train[name], test[name] = sequences[:cut], sequences[cut:]
    return {"train": train, "test": test}
