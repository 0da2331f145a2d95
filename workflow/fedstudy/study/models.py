"""The built-in models, and which inputs each takes."""

from typing import Annotated, Any, ClassVar

from pydantic import Field, ValidationError

from fedstudy.core.forms import IMAGES, ROWS, TOKENS
from fedstudy.study.fields import (
    AS_TYPED,
    Count,
    Kind,
    Open,
    StudyMistakeError,
    by_kind,
    first_problem,
)

Shape = tuple[int, ...]  # of one example; for an image, (channels, height, width)
PACKAGE = "fedstudy.training.models"


class BuiltInModel(Kind):
    """A model that comes with fedstudy."""

    takes: ClassVar[str]  # its inputs, in words
    input_kinds: ClassVar[tuple[str, ...]] = (IMAGES,)

    @classmethod
    def suits(cls, shape: Shape, input_kind: str) -> bool:
        return input_kind in cls.input_kinds and cls.fits(shape)

    @classmethod
    def fits(cls, shape: Shape) -> bool:
        return True


class MnistCnn(BuiltInModel):
    """A CNN from Flower's examples, for 28x28 grey images."""

    builder = f"{PACKAGE}.mnist_cnn:mnist_cnn"
    takes = "28x28 with 1 channel"

    @classmethod
    def fits(cls, shape: Shape) -> bool:
        return shape == (1, 28, 28)


class CifarCnn(BuiltInModel):
    """A CNN from Flower's examples, for 32x32 colour images."""

    builder = f"{PACKAGE}.cifar_cnn:cifar_cnn"
    takes = "32x32 with 3 channels"

    @classmethod
    def fits(cls, shape: Shape) -> bool:
        return shape == (3, 32, 32)


class Cnn(BuiltInModel):
    """A small CNN that adapts its depth to images of any size."""

    builder = f"{PACKAGE}.cnn:cnn"
    takes = "any image"


class LeNet(BuiltInModel):
    """LeNet-5 with ReLU and max-pooling, for images of 16x16 or more."""

    builder = f"{PACKAGE}.lenet:lenet"
    takes = "images of 16x16 or more"

    @classmethod
    def fits(cls, shape: Shape) -> bool:
        return min(shape[1:]) >= 16


class Linear(BuiltInModel):
    """Logistic or linear regression on all of an example's values."""

    builder = f"{PACKAGE}.linear:linear"
    takes = "images or rows"
    input_kinds = (IMAGES, ROWS)


class Mlp(Linear):
    """Two hidden layers of 200 units with ReLU: 784-200-200-10 on MNIST."""

    builder = f"{PACKAGE}.mlp:mlp"


class ResNet18(Cnn):
    """ResNet-18 with BatchNorm. Images of up to 64x64 get the 3x3 stem that is usual for CIFAR."""

    builder = f"{PACKAGE}.resnet18:resnet18"


class ResNet18GroupNorm(Cnn):
    """`resnet18` with GroupNorm of two groups in place of BatchNorm."""

    builder = f"{PACKAGE}.resnet18_gn:resnet18_gn"


class Lstm(BuiltInModel):
    """An LSTM over tokens. Its defaults give the character model of McMahan et al. (2017)."""

    builder = f"{PACKAGE}.lstm:Lstm"
    takes = "tokens"
    input_kinds = (TOKENS,)
    embedding: Count = Field(default=8, le=4096, description="The numbers that stand for a token")
    width: Count = Field(default=256, le=8192, description="The units in each layer")
    layers: Count = Field(default=2, le=16, description="How many layers there are")


# A dataset that names no model gets the first that fits.
MODELS: dict[str, type[BuiltInModel]] = {
    "mnist-cnn": MnistCnn,
    "cifar-cnn": CifarCnn,
    "cnn": Cnn,
    "lenet": LeNet,
    "linear": Linear,
    "mlp": Mlp,
    "resnet18": ResNet18,
    "resnet18-gn": ResNet18GroupNorm,
    "lstm": Lstm,
}
Model = Annotated[Kind, by_kind(MODELS, Open), AS_TYPED]


def with_tuned_arguments(model: Kind, tuned: dict[str, Any]) -> Kind:
    """A built-in model's row with these values, which must be valid for it."""
    if not model.keys_beyond(Kind):
        raise StudyMistakeError(("model",), f"{model.kind} has no arguments to tune")
    try:
        return model.model_validate(model.model_dump() | tuned)
    except ValidationError as error:
        message = f"cannot be tuned to {tuned}: {first_problem(error)}"
        raise StudyMistakeError(("model",), message) from error
