"""The rows of differentially private strategies, and the keys that keep their guarantee."""

from collections.abc import Mapping
from typing import Annotated, Any, Self

from pydantic import Field, model_validator

from fedstudy.core.settings import TrainingSettings
from fedstudy.study.fields import NonNegative, Positive, StudyMistakeError
from fedstudy.study.strategy_row import StrategyKind

PACKAGE = "fedstudy.strategies"
NOISE_HELP = "z: the noise's standard deviation over the clip norm"

# A private row may have only the keys listed here, so a new key is refused until it is shown safe.
# With these, a client's update follows from the global model and its own data alone.
KEYS_WITHOUT_MEMORY = {"kind", "training", "tune", "finetune", "server_optimizer"}
# With these, it may also follow from the client's own earlier rounds.
KEYS_WITH_MEMORY = {"client", "personal", "compression"}


class Clipping(StrategyKind):
    """A rule that clips the updates and adds noise."""

    clips = True
    noise_multiplier: NonNegative = Field(default=0.5, description=NOISE_HELP)


class Private(Clipping):
    """A rule for which an ε holds. Its row gives either the noise or the ε."""

    private = True
    noise_multiplier: Annotated[NonNegative | None, Field(description=NOISE_HELP)] = 0.5  # type: ignore[assignment]
    epsilon: Positive | None = Field(
        default=None,
        description="In place of `noise_multiplier`: each experiment gets the least noise that "
        "keeps its last round within this ε",
    )

    @property
    def server_arguments(self) -> dict[str, Any]:
        return {key: value for key, value in self.arguments.items() if key != "epsilon"}

    @property
    def adds_noise(self) -> bool:
        return self.noise_multiplier != 0

    @property
    def clients_remember(self) -> bool:
        """Whether a client's update may show in which earlier rounds it was sampled."""
        return any(key not in KEYS_WITHOUT_MEMORY for key in self._keys_in_use())

    def with_noise(self, noise_multiplier: float, sampled: int) -> Self:
        """The row with the noise that its `epsilon` needs, for this many clients a round."""
        return self.model_copy(update={"noise_multiplier": noise_multiplier, "epsilon": None})

    def _keys_in_use(self) -> list[str]:
        fields = StrategyKind.model_fields.items()
        return [key for key, field in fields if getattr(self, key) != field.default]

    @model_validator(mode="before")
    @classmethod
    def _epsilon_replaces_the_default_noise(cls, row: Any) -> Any:
        if not isinstance(row, Mapping):
            return row
        if isinstance(row.get("tune"), Mapping) and "epsilon" in row["tune"]:
            message = "tuning would choose the weakest privacy. Give each ε a row of its own"
            raise StudyMistakeError(("tune", "epsilon"), message)
        return row if row.get("epsilon") is None else {"noise_multiplier": None, **row}

    @model_validator(mode="after")
    def _has_one_amount_of_noise(self) -> Self:
        if (self.epsilon is None) == (self.noise_multiplier is None):
            message = "give either epsilon or noise_multiplier, since each decides the other"
            raise StudyMistakeError(("noise_multiplier",), message)
        return self

    @model_validator(mode="after")
    def _keeps_its_guarantee(self) -> Self:
        for key in self._keys_in_use():
            if self.adds_noise and key not in KEYS_WITHOUT_MEMORY | KEYS_WITH_MEMORY:
                raise StudyMistakeError(
                    (key,),
                    "ε holds only while one client can change no update but its own, and this "
                    "key does not ensure that. Remove it, or set 'noise_multiplier: 0' to clip "
                    "without privacy",
                )
        return self


class DpFixed(Private):
    """Differential privacy with a fixed clip norm."""

    builder = f"{PACKAGE}.dp_fixed:FixedClipping"
    clipping_norm: Positive = Field(default=1.0, description="The norm to clip each update to")


class Adaptive(Clipping):
    """A rule whose clip norm follows the updates."""

    initial_clipping_norm: Positive = Field(default=0.1, description="The first round's clip norm")
    target_clipped_quantile: NonNegative = Field(
        default=0.5, le=1, description="The quantile of the update norms that the clip norm follows"
    )
    clip_norm_lr: Positive = Field(default=0.2, le=10, description="How fast the clip norm moves")
    clipped_count_stddev: NonNegative | None = Field(
        default=None,
        description="The noise on the count of unclipped updates. Without it, n / 20, and at least "
        "z where `epsilon` finds z",
    )

    def objection(self, sampled: int, training: TrainingSettings) -> str | None:
        stddev = sampled / 20 if self.clipped_count_stddev is None else self.clipped_count_stddev
        if self.noise_multiplier and self.noise_multiplier >= 2 * stddev:
            return (
                f"noise_multiplier must be under twice clipped_count_stddev, which is {stddev:g} "
                f"with {sampled} clients a round. Lower it, or set 'clipped_count_stddev: "
                f"{self.noise_multiplier:g}'"
            )
        return None


class DpAdaptive(Private, Adaptive):
    """Differential privacy with a clip norm that follows the updates."""

    builder = f"{PACKAGE}.dp_adaptive:AdaptiveClipping"

    def with_noise(self, noise_multiplier: float, sampled: int) -> Self:
        row = super().with_noise(noise_multiplier, sampled)
        if self.clipped_count_stddev is not None:
            return row
        # With at least z on the count, the update needs at most 15% more noise than z.
        stddev = max(sampled / 20, noise_multiplier)
        return row.model_copy(update={"clipped_count_stddev": stddev})


class DpAdaptiveFlower(Adaptive):
    """Flower 1.42's clipping, whose norm adapts the wrong way. It has no privacy guarantee."""

    builder = f"{PACKAGE}.dp_adaptive_flower:FlowerAdaptiveClipping"
    needs_every_reply = True
