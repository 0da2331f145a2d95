"""Contestant A: Flower's simulation engine on Ray, with torchvision transforms and a DataLoader."""

import sys
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
import torch
from cases import CASES, Case, Data, load_data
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
    def __init__(
        self, images: np.ndarray, labels: np.ndarray, case: Case, *, augment: bool
    ) -> None:
        self.images, self.labels = images, labels
        changes = [
            transforms.RandomCrop(case.shape[1], padding=4),
            transforms.RandomHorizontalFlip(),
        ]
        plain = [transforms.ToTensor(), transforms.Normalize(case.mean, case.std)]
        self.transform = transforms.Compose(changes + plain if augment else plain)

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, index: int) -> Any:
        return self.transform(Image.fromarray(self.images[index].squeeze())), int(
            self.labels[index]
        )


@cache
def data_of(dataset: str, partition: str) -> Data:
    return load_data(dataset, partition)


def simulate(
    train: Callable[[Message, Context], Message], serve: Callable[[Grid], None], clients: int
) -> None:
    """One actor per core. Run it under `isolated`: Ray looks for cloud hosts when it starts."""
    client_app, server_app = ClientApp(), ServerApp()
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
        data, model = data_of(*paths), case.usual_model()
        own = data.members[int(context.node_config["partition-id"])]
        model.load_state_dict(message.content["arrays"].to_torch_state_dict())
        torch.seed()
        optimiser = torch.optim.Adam(model.parameters())
        pictures = Pictures(data.x_train[own], data.y_train[own], case, augment=True)
        for images, labels in DataLoader(pictures, case.batch, shuffle=True):
            optimiser.zero_grad()
            functional.cross_entropy(model(images), labels).backward()
            optimiser.step()
        content = {
            "arrays": ArrayRecord(model.state_dict()),
            "metrics": MetricRecord({"num-examples": len(own)}),
        }
        return Message(RecordDict(content), reply_to=message)

    @torch.no_grad()
    def test(number: int, arrays: ArrayRecord) -> None:
        data, model = data_of(*paths), case.usual_model().eval()
        model.load_state_dict(arrays.to_torch_state_dict())
        loader = DataLoader(Pictures(data.x_test, data.y_test, case, augment=False), 256)
        right = sum(
            (model(images).argmax(dim=1) == labels).sum().item() for images, labels in loader
        )
        print(f"round {number}/{rounds}  accuracy {right / len(data.y_test):.2%}", flush=True)

    def serve(grid: Grid) -> None:
        strategy = FedAvg(
            fraction_evaluate=0.0, min_train_nodes=case.clients, min_available_nodes=case.clients
        )
        strategy.start(
            grid, ArrayRecord(case.usual_model().state_dict()), int(rounds), evaluate_fn=test
        )

    simulate(train, serve, case.clients)


if __name__ == "__main__":
    import stock_flower  # so that Ray's workers import these functions by name

    stock_flower.main(*sys.argv[1:])
