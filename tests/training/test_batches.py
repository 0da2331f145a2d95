import numpy as np
import torch
from helpers import images
from hypothesis import given
from hypothesis import strategies as st
from torchvision.transforms import functional as transforms

from fedstudy.core.settings import InputSettings
from fedstudy.training.batches import Batches, Examples
from fedstudy.training.inputs.images import Images


def batches_of(stored, settings, batch_size, seed=0, **options):
    examples = Examples(Images(stored, settings, torch.device("cpu")), torch.arange(len(stored)))
    return Batches(examples, np.arange(len(stored)), (seed, 1, 0), batch_size, **options)


@given(
    crop=st.booleans(),
    flip=st.booleans(),
    channels=st.sampled_from([1, 3]),
    seed=st.integers(0, 99),
)
def test_augmentation_matches_torchvision(crop, flip, channels, seed):
    stored, _ = images(6, (9, 12, channels), seed=seed)
    mean, std = (0.1, 0.2, 0.3)[:channels], (0.5, 0.6, 0.7)[:channels]
    batches = batches_of(stored, InputSettings(mean, std, crop, flip), 6, seed, epochs=1)
    ((found, _),) = batches
    assert found.stride() == torch.empty(found.shape).stride()
    for result, (index, top, left, flipped) in zip(found, batches.draws[0].tolist(), strict=True):
        image = transforms.to_tensor(stored[index])
        image = transforms.crop(transforms.pad(image, 4), top, left, 9, 12) if crop else image
        image = transforms.hflip(image) if flip and flipped else image
        torch.testing.assert_close(result, transforms.normalize(image, mean, std))


@given(count=st.integers(1, 300), size=st.integers(2, 20), avoid_single=st.booleans())
def test_every_epoch_uses_every_example_once_with_its_own_target(count, size, avoid_single):
    stored = np.arange(count, dtype="f").reshape(-1, 1, 1, 1)
    batches = batches_of(stored, InputSettings(), size, epochs=2, avoid_single=avoid_single)
    inputs, targets = (torch.cat(parts).flatten() for parts in zip(*batches, strict=True))
    assert inputs.tolist() == targets.tolist()
    assert targets.view(2, -1).sort().values.tolist() == [list(range(count))] * 2
    assert min(len(own) for _, own in batches) >= (2 if avoid_single and count > 1 else 1)
    assert len(batches) == len(list(batches)) == 2 * len(batches.with_epochs(1))
