"""The kinds of attack."""

from fedstudy.study.fields import Kind, NonNegative, Positive, Share

MODULE = "fedstudy.federation.attacks"


class Attack(Kind):
    fraction: Share = 0.2


class LabelFlip(Attack):
    builder = f"{MODULE}:LabelFlip"


class SignFlip(Attack):
    builder = f"{MODULE}:SignFlip"
    scale: Positive = 1.0


class Gaussian(Attack):
    builder = f"{MODULE}:GaussianNoise"
    scale: Positive = 1.0


class InnerProduct(Attack):
    builder = f"{MODULE}:InnerProduct"
    scale: Positive = 1.0


class Alie(Attack):
    builder = f"{MODULE}:Alie"
    z: NonNegative | None = None


class NotANumber(Attack):
    builder = f"{MODULE}:NotANumber"


ATTACKS: dict[str, type[Kind]] = {
    "none": Kind,
    "label-flip": LabelFlip,
    "sign-flip": SignFlip,
    "gaussian": Gaussian,
    "alie": Alie,
    "ipm": InnerProduct,
    "nan": NotANumber,
}
