"""The built-in models, and which inputs each takes."""

from typing import Annotated, ClassVar

from fedstudy.study.fields import AS_TYPED, Kind, Open, by_kind

Shape = tuple[int, ...]  # of one example; for an image, (channels, height, width)
PACKAGE = "fedstudy.training.models"


class BuiltInModel(Kind):
    """A model that comes with fedstudy."""

    takes: ClassVar[str]  # its inputs, in words

    @classmethod
    def fits(cls, shape: Shape) -> bool:
        raise NotImplementedError


class MnistCnn(BuiltInModel):
    """The paper's CNN for 28x28 grey images."""

    builder = f"{PACKAGE}.mnist_cnn:mnist_cnn"
    takes = "28x28 with 1 channel"

    @classmethod
    def fits(cls, shape: Shape) -> bool:
        return shape == (1, 28, 28)


class CifarCnn(BuiltInModel):
    """The paper's CNN for 32x32 colour images."""

    builder = f"{PACKAGE}.cifar_cnn:cifar_cnn"
    takes = "32x32 with 3 channels"

    @classmethod
    def fits(cls, shape: Shape) -> bool:
        return shape == (3, 32, 32)


class Cnn(BuiltInModel):
    """A small CNN that adapts its depth to images of any size."""

    builder = f"{PACKAGE}.cnn:cnn"
    takes = "any image"

    @classmethod
    def fits(cls, shape: Shape) -> bool:
        return len(shape) == 3


class LeNet(BuiltInModel):
    """LeNet-5 with ReLU and max-pooling, for images of 16x16 or more."""

    builder = f"{PACKAGE}.lenet:lenet"
    takes = "images of 16x16 or more"

    @classmethod
    def fits(cls, shape: Shape) -> bool:
        return len(shape) == 3 and min(shape[1:]) >= 16


class Linear(BuiltInModel):
    """Logistic regression on all of an example's values."""

    builder = f"{PACKAGE}.linear:linear"
    takes = "any input"

    @classmethod
    def fits(cls, shape: Shape) -> bool:
        return True


class Mlp(Linear):
    """Two hidden layers of 200 units with ReLU: 784-200-200-10 on MNIST."""

    builder = f"{PACKAGE}.mlp:mlp"


class ResNet18(Cnn):
    """ResNet-18 with BatchNorm. Images of up to 64x64 get the 3x3 stem that is usual for CIFAR."""

    builder = f"{PACKAGE}.resnet18:resnet18"


class ResNet18GroupNorm(Cnn):
    """`resnet18` with GroupNorm of two groups in place of BatchNorm."""

    builder = f"{PACKAGE}.resnet18_gn:resnet18_gn"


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
}
Model = Annotated[Kind, by_kind(MODELS, Open), AS_TYPED]
