"""A hand-written FedAvg loop on resident tensors, in float32 and with torch's default settings."""

import random
from collections.abc import Iterator
from copy import deepcopy

import numpy as np
import torch
from cases import Case, Data, read_arguments, report
from torch import Tensor, nn
from torch.nn import functional


def training_inputs(images: Tensor, case: Case) -> Tensor:
    return normalise(crop_and_flip(images) if case.augment else images, case)


def crop_and_flip(images: Tensor) -> Tensor:
    count, _, height, width = images.shape
    each, rows, columns = (torch.arange(n, device=images.device) for n in (count, height, width))
    top, left = torch.randint(9, (2, count, 1), device=images.device)
    flipped = torch.rand(count, 1, device=images.device) < 0.5
    columns = torch.where(flipped, columns.flip(0), columns) + left
    padded = functional.pad(images, (4, 4, 4, 4))
    cropped = padded[each[:, None, None], :, (rows + top)[:, :, None], columns[:, None, :]]
    # contiguous() would leave grey images channels-last, on which a model's `view` fails.
    return cropped.permute(0, 3, 1, 2).clone(memory_format=torch.contiguous_format)


def normalise(images: Tensor, case: Case) -> Tensor:
    return (images.float() / 255 - case.source.mean) / case.source.std


def channels_first(images: np.ndarray, device: str = "cpu") -> Tensor:
    permuted = torch.as_tensor(images).permute(0, 3, 1, 2)
    return permuted.clone(memory_format=torch.contiguous_format).to(device)


@torch.no_grad()
def accuracy(model: nn.Module, images: Tensor, labels: Tensor, case: Case) -> float:
    model.eval()
    scores = torch.cat([model(normalise(batch, case)) for batch in images.split(256)])
    return (scores.argmax(dim=1) == labels).float().mean().item()


def rounds(case: Case, data: Data, device: str = "cpu") -> Iterator[float]:
    """The test accuracy after each round."""
    x_train = channels_first(data.x_train, device)
    x_test = channels_first(data.x_test, device)
    y_train = torch.as_tensor(data.y_train).to(device)
    y_test = torch.as_tensor(data.y_test).to(device)
    members = [torch.as_tensor(own).to(device) for own in data.members]
    model = case.usual_model().to(device)
    while True:
        sampled = random.sample(members, case.sampled)
        total = sum(map(len, sampled))
        start = deepcopy(model.state_dict())
        merged = {}
        for own in sampled:
            model.load_state_dict(start)
            model.train()
            optimizer = case.usual_optimizer(model)
            shuffled = own[torch.randperm(len(own), device=device)]
            for batch in shuffled.split(case.training.batch_size):
                optimizer.zero_grad()
                scores = model(training_inputs(x_train[batch], case))
                functional.cross_entropy(scores, y_train[batch]).backward()
                optimizer.step()
            for name, tensor in model.state_dict().items():
                merged[name] = merged.get(name, 0) + tensor * (len(own) / total)
        model.load_state_dict(merged)
        yield accuracy(model, x_test, y_test, case)


if __name__ == "__main__":
    case, data, count = read_arguments()
    for number, value in zip(range(1, count + 1), rounds(case, data), strict=False):
        report(number, count, value)
