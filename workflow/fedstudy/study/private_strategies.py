"""The rows of differentially private strategies."""

from pydantic import Field

from fedstudy.core.settings import TrainingSettings
from fedstudy.study.fields import NonNegative, Positive
from fedstudy.study.strategy_row import StrategyKind

PACKAGE = "fedstudy.strategies"


class Clipping(StrategyKind):
    """A rule that clips the updates and adds noise."""

    private = True
    clips = True
    noise_multiplier: NonNegative = Field(
        default=0.5, description="z: the noise's standard deviation over the clip norm"
    )


class DpFixed(Clipping):
    """Differential privacy with a fixed clip norm."""

    builder = f"{PACKAGE}.dp_fixed:FixedClipping"
    clipping_norm: Positive = Field(default=1.0, description="The norm to clip each update to")


class DpAdaptive(Clipping):
    """Differential privacy with a clip norm that follows the updates."""

    builder = f"{PACKAGE}.dp_adaptive:AdaptiveClipping"
    initial_clipping_norm: Positive = Field(default=0.1, description="The first round's clip norm")
    target_clipped_quantile: NonNegative = Field(
        default=0.5, le=1, description="The quantile of the update norms that the clip norm follows"
    )
    clip_norm_lr: Positive = Field(default=0.2, le=10, description="How fast the clip norm moves")
    clipped_count_stddev: NonNegative | None = Field(
        default=None, description="The noise on the count of unclipped updates. Without it, n / 20"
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


class DpAdaptiveFlower(DpAdaptive):
    """Flower's adaptive clipping, whose norm moves the wrong way. It has no privacy guarantee."""

    builder = f"{PACKAGE}.dp_adaptive_flower:FlowerAdaptiveClipping"
    private = False
    needs_every_reply = True
