"""Contestant B: a plain PyTorch loop on resident tensors, with default settings."""

from collections.abc import Iterator
from copy import deepcopy

import torch
from cases import Case, Data, read_arguments
from torch import Tensor, nn
from torch.nn import functional


def augment(images: Tensor, case: Case) -> Tensor:
    count, _, height, width = images.shape
    each, rows, columns = (torch.arange(n, device=images.device) for n in (count, height, width))
    top, left = torch.randint(9, (2, count, 1), device=images.device)
    flipped = torch.rand(count, 1, device=images.device) < 0.5
    columns = torch.where(flipped, columns.flip(0), columns) + left
    padded = functional.pad(images, (4, 4, 4, 4))
    cropped = padded[each[:, None, None], :, (rows + top)[:, :, None], columns[:, None, :]]
    return normalise(cropped.permute(0, 3, 1, 2).contiguous(), case)


def normalise(images: Tensor, case: Case) -> Tensor:
    return (images.float() / 255 - case.mean) / case.std


def channels_first(images: object, device: str = "cpu") -> Tensor:
    return (
        torch.as_tensor(images)
        .permute(0, 3, 1, 2)
        .clone(memory_format=torch.contiguous_format)
        .to(device)
    )


@torch.no_grad()
def accuracy(model: nn.Module, images: Tensor, labels: Tensor, case: Case) -> float:
    model.eval()
    scores = torch.cat([model(normalise(batch, case)) for batch in images.split(256)])
    return (scores.argmax(dim=1) == labels).float().mean().item()


def rounds(case: Case, data: Data, device: str = "cpu") -> Iterator[float]:
    x_train, x_test = channels_first(data.x_train, device), channels_first(data.x_test, device)
    y_train, y_test = (torch.as_tensor(y).to(device) for y in (data.y_train, data.y_test))
    members = [torch.as_tensor(own).to(device) for own in data.members]
    model, total = case.usual_model().to(device), sum(map(len, members))
    while True:
        start, merged = deepcopy(model.state_dict()), {}
        for own in members:
            model.load_state_dict(start)
            model.train()
            optimiser = torch.optim.Adam(model.parameters())
            for batch in own[torch.randperm(len(own), device=device)].split(case.batch):
                optimiser.zero_grad()
                functional.cross_entropy(
                    model(augment(x_train[batch], case)), y_train[batch]
                ).backward()
                optimiser.step()
            for name, tensor in model.state_dict().items():
                merged[name] = merged.get(name, 0) + tensor * (len(own) / total)
        model.load_state_dict(merged)
        yield accuracy(model, x_test, y_test, case)


if __name__ == "__main__":
    case, data, count = read_arguments()
    for number, value in zip(range(1, count + 1), rounds(case, data), strict=False):
        print(f"round {number}/{count}  accuracy {value:.2%}", flush=True)
