"""The ways to compress what clients send."""

from typing import Annotated

from pydantic import Field, SerializeAsAny

from fedstudy.study.fields import Kind, Open, Share, Whole, by_kind

PACKAGE = "fedstudy.strategies"


class Compression(Kind):
    """Each client's update is encoded before it is sent, and the bytes are counted as encoded."""

    error_feedback: bool = Field(
        default=True, description="A client adds whatever was lost to its next update"
    )


class TopK(Compression):
    """Only the values of the largest magnitude, with their positions."""

    builder = f"{PACKAGE}.top_k:TopK"
    fraction: Share = Field(default=0.01, description="The share of the values that is sent")


class Quantize(Compression):
    """Every value, rounded to a few evenly spaced levels."""

    builder = f"{PACKAGE}.quantize:Quantize"
    bits: Whole = Field(default=8, ge=2, le=8, description="For each value, from 2 to 8")


class PluginCompression(Compression, Open):
    """A subclass of `fedstudy.federation.compression.Compressor`."""


COMPRESSIONS: dict[str, type[Compression]] = {"top-k": TopK, "quantize": Quantize}
CompressionRow = Annotated[SerializeAsAny[Compression], by_kind(COMPRESSIONS, PluginCompression)]
