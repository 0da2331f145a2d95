"""The kinds of attack."""

from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import Field, ValidationError, WrapValidator

from fedstudy.core.forms import CLASSES, IMAGES
from fedstudy.study.fields import Count, Kind, NonNegative, Number, Open, Positive, Share, Whole

if TYPE_CHECKING:
    from fedstudy.study.dataset_kinds import Source

PACKAGE = "fedstudy.attacks"
ANY_ATTACKS_ARGUMENTS = {"who", "overclaim", "buffer_scale"}


def _one_message(value: Any, validate: Any) -> Any:
    """pydantic would complain once for each member of the union."""
    try:
        return validate(value)
    except ValidationError as error:
        raise ValueError(f"give a positive number or 'search', not {value!r}") from error


OR_SEARCH = WrapValidator(_one_message)


class NoAttack(Kind):
    """Every client is honest."""


class Attack(Kind):
    """Some clients attack in every round that samples them."""

    fraction: Share = Field(default=0.2, description="The share of clients that attack, rounded")
    who: Literal["random", "last"] = Field(
        default="random", description="The clients that the seed draws, or the `last` by number"
    )
    overclaim: Positive = Field(
        default=1.0, le=1e9, description="Attackers report this many times their examples"
    )
    buffer_scale: Number = Field(
        default=1.0, description="Attackers multiply their buffers, such as BatchNorm's, by this"
    )

    @property
    def attack_arguments(self) -> dict[str, Any]:
        """The keys that any attack has are left out at their defaults, and so are in no key."""
        changed = self.model_dump(include=ANY_ATTACKS_ARGUMENTS, exclude_defaults=True)
        return self.keys_beyond(Attack) | changed

    def objection(self, source: "Source") -> str | None:
        """Why the attack cannot be made on this dataset."""
        return None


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
    scale: Annotated[Positive | Literal["search"], OR_SEARCH] = Field(
        default=1.0,
        description="Multiplies the flipped mean. `search` finds each round's most harmful",
    )


class Alie(Attack):
    """Attackers shift the mean honest update by a few standard deviations."""

    builder = f"{PACKAGE}.alie:Alie"
    z: Annotated[NonNegative | Literal["search"] | None, OR_SEARCH] = Field(
        default=None,
        description="The shift. Without one, the largest that still leaves enough honest updates "
        "further from the mean. `search` finds each round's most harmful",
    )


class NotANumber(Attack):
    """Attackers send NaN."""

    builder = f"{PACKAGE}.not_a_number:NotANumber"


class Mimic(Attack):
    """Attackers all send the update of one honest client, who is unlike the rest."""

    builder = f"{PACKAGE}.mimic:Mimic"


class Lie(Attack):
    """Attackers train honestly, and lie only as `overclaim` and `buffer_scale` say."""

    builder = f"{PACKAGE}.attack:Attack"

    def objection(self, source: "Source") -> str | None:
        if self.overclaim == self.buffer_scale == 1:
            return "these attackers tell no lie. Give overclaim or buffer_scale"
        return None


class Backdoor(Attack):
    """Attackers teach the model to give one answer for any input that has a trigger."""

    builder = f"{PACKAGE}.backdoor:Backdoor"
    target: Whole = Field(default=0, ge=0, description="The number of that class, from 0")
    share: Share = Field(default=0.5, description="Of an attacker's examples, those with a trigger")
    size: Count = Field(default=4, description="The trigger's side in pixels, or its length")
    scale: Positive = Field(default=1.0, description="Multiplies an attacker's update")

    def objection(self, source: "Source") -> str | None:
        if source.task != CLASSES:
            return f"a backdoor needs classes, and the task is {source.task}"
        if self.target >= source.classes:
            return f"there are {source.classes} classes. Give a target of 0 to {source.classes - 1}"
        room = min(source.shape[1:]) if source.input_kind == IMAGES else source.shape[0]
        if self.size > room:
            return f"the trigger does not fit an example. Lower size to {room} or less"
        return None


ATTACKS: dict[str, type[Kind]] = {
    "none": NoAttack,
    "label-flip": LabelFlip,
    "sign-flip": SignFlip,
    "gaussian": Gaussian,
    "alie": Alie,
    "ipm": InnerProduct,
    "nan": NotANumber,
    "mimic": Mimic,
    "backdoor": Backdoor,
    "lie": Lie,
}
