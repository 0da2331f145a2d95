"""The kinds of attack."""

from pydantic import Field

from fedstudy.study.fields import Kind, NonNegative, Open, Positive, Share

PACKAGE = "fedstudy.attacks"


class NoAttack(Kind):
    """Every client is honest."""


class Attack(Kind):
    """Some clients, chosen by the seed, attack in every round that samples them."""

    fraction: Share = Field(default=0.2, description="The share of clients that attack, rounded")


class PluginAttack(Attack, Open):
    """A subclass of `fedstudy.attacks.attack.Attack`."""


class LabelFlip(Attack):
    """Attackers train on class K - 1 - y in place of y."""

    builder = f"{PACKAGE}.label_flip:LabelFlip"


class SignFlip(Attack):
    """Attackers send the opposite of their own update."""

    builder = f"{PACKAGE}.sign_flip:SignFlip"
    scale: Positive = Field(default=1.0, description="Multiplies the flipped update")


class Gaussian(Attack):
    """Attackers send Gaussian noise."""

    builder = f"{PACKAGE}.gaussian:GaussianNoise"
    scale: Positive = Field(default=1.0, description="The noise's standard deviation")


class InnerProduct(Attack):
    """Attackers send the opposite of the mean honest update."""

    builder = f"{PACKAGE}.inner_product:InnerProduct"
    scale: Positive = Field(default=1.0, description="Multiplies the flipped mean")


class Alie(Attack):
    """Attackers shift the mean honest update by a few standard deviations."""

    builder = f"{PACKAGE}.alie:Alie"
    z: NonNegative | None = Field(
        default=None,
        description="The shift. Without one, the largest that still leaves enough honest updates "
        "further from the mean",
    )


class NotANumber(Attack):
    """Attackers send NaN."""

    builder = f"{PACKAGE}.not_a_number:NotANumber"


ATTACKS: dict[str, type[Kind]] = {
    "none": NoAttack,
    "label-flip": LabelFlip,
    "sign-flip": SignFlip,
    "gaussian": Gaussian,
    "alie": Alie,
    "ipm": InnerProduct,
    "nan": NotANumber,
}
