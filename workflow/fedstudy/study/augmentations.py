"""What changes a training example each time that it is drawn."""

from typing import Annotated

from fedstudy.study.fields import AS_TYPED, Kind, Open, by_kind


class Crop(Kind):
    """A random crop of an image's own size, after padding it with 4 zeros."""


class Flip(Kind):
    """A horizontal flip, half of the time."""


class PluginAugmentation(Open):
    """A function of one example, or a class of transforms. These follow `crop` and `flip`."""


AUGMENTATIONS: dict[str, type[Kind]] = {"crop": Crop, "flip": Flip}
Augmentation = Annotated[Kind, by_kind(AUGMENTATIONS, PluginAugmentation), AS_TYPED]
