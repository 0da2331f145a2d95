"""Flower's simulation engine on Ray, with torchvision transforms and a DataLoader."""

import sys
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
import torch
from cases import CASES, Case, Data, load_data, report
from flwr.app import ArrayRecord, Context, Message, MetricRecord, RecordDict
from flwr.clientapp import ClientApp
from flwr.serverapp import Grid, ServerApp
from flwr.serverapp.strategy import FedAvg
from flwr.simulation import run_simulation
from PIL import Image
from torch.nn import functional
from torch.utils.data import DataLoader, Dataset
from torchvision import transforms


class Pictures(Dataset):
    """Images that go through torchvision's transforms one at a time."""

    def __init__(
        self, images: np.ndarray, labels: np.ndarray, case: Case, *, augment: bool
    ) -> None:
        self.images = images
        self.labels = labels
        changes = [
            transforms.RandomCrop(case.source.shape[1], padding=4),
            transforms.RandomHorizontalFlip(),
        ]
        plain = [transforms.ToTensor(), transforms.Normalize(case.source.mean, case.source.std)]
        self.transform = transforms.Compose(changes + plain if augment else plain)

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, index: int) -> Any:
        picture = Image.fromarray(self.images[index].squeeze())
        return self.transform(picture), int(self.labels[index])


@cache
def data_of(dataset: str, partition: str) -> Data:
    return load_data(dataset, partition)


def simulate(
    train: Callable[[Message, Context], Message], serve: Callable[[Grid], None], clients: int
) -> None:
    """One actor per core. Run it under `isolated`: Ray looks for cloud hosts when it starts."""
    client_app = ClientApp()
    server_app = ServerApp()
    client_app.train()(train)
    server_app.main()(lambda grid, context: serve(grid))
    backend = {
        "client_resources": {"num_cpus": 1, "num_gpus": 0.0},
        "init_args": {"_node_ip_address": "127.0.0.1", "include_dashboard": False},
    }
    run_simulation(server_app, client_app, clients, backend_config=backend)


def main(name: str, rounds: str, *paths: str) -> None:
    case = CASES[name]

    def train(message: Message, context: Context) -> Message:
        data = data_of(*paths)
        model = case.usual_model()
        own = data.members[int(context.node_config["partition-id"])]
        model.load_state_dict(message.content["arrays"].to_torch_state_dict())
        torch.seed()
        optimizer = case.usual_optimizer(model)
        pictures = Pictures(data.x_train[own], data.y_train[own], case, augment=case.augment)
        for images, labels in DataLoader(pictures, case.training.batch_size, shuffle=True):
            optimizer.zero_grad()
            functional.cross_entropy(model(images), labels).backward()
            optimizer.step()
        content = {
            "arrays": ArrayRecord(model.state_dict()),
            "metrics": MetricRecord({"num-examples": len(own)}),
        }
        return Message(RecordDict(content), reply_to=message)

    @torch.no_grad()
    def test(number: int, arrays: ArrayRecord) -> None:
        data = data_of(*paths)
        model = case.usual_model().eval()
        model.load_state_dict(arrays.to_torch_state_dict())
        loader = DataLoader(Pictures(data.x_test, data.y_test, case, augment=False), 256)
        right = sum(
            (model(images).argmax(dim=1) == labels).sum().item() for images, labels in loader
        )
        report(number, int(rounds), right / len(data.y_test))

    def serve(grid: Grid) -> None:
        strategy = FedAvg(
            fraction_evaluate=0.0,
            fraction_train=case.participation,
            min_available_nodes=case.clients,
        )
        strategy.start(
            grid, ArrayRecord(case.usual_model().state_dict()), int(rounds), evaluate_fn=test
        )

    simulate(train, serve, case.clients)


if __name__ == "__main__":
    import stock_flower  # so that Ray's workers import these functions by name

    stock_flower.main(*sys.argv[1:])
