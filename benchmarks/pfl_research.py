"""pfl-research, on the same resident tensors and augmentation as the plain loop."""

import asyncio
from typing import Any

import torch
from cases import read_arguments, report
from pfl.aggregate.simulate import SimulatedBackend
from pfl.aggregate.weighting import WeightByDatapoints
from pfl.algorithm import FederatedAveraging, NNAlgorithmParams
from pfl.callback.base import TrainingProcessCallback
from pfl.data import FederatedDataset
from pfl.data.dataset import Dataset
from pfl.data.sampling import get_user_sampler
from pfl.hyperparam import NNTrainHyperParams
from pfl.metrics import Metrics
from pfl.model.pytorch import PyTorchModel
from plain import accuracy, channels_first, training_inputs
from torch.nn import functional

asyncio.set_event_loop(asyncio.new_event_loop())  # pfl expects one, which Python no longer makes
case, data, rounds = read_arguments()
x_train = channels_first(data.x_train)
x_test = channels_first(data.x_test)
y_train = torch.as_tensor(data.y_train)
y_test = torch.as_tensor(data.y_test)
network = case.usual_model()
network.loss = lambda x, y: functional.cross_entropy(network.train()(training_inputs(x, case)), y)
network.metrics = lambda x, y: {}


class Test(TrainingProcessCallback):
    """Tests the global model after each round."""

    def after_central_iteration(self, metrics: Any, model: Any, *, central_iteration: int) -> Any:
        report(central_iteration + 1, rounds, accuracy(network, x_test, y_test, case))
        return False, Metrics()


def shuffled(client: int) -> Dataset:
    own = torch.as_tensor(data.members[client])[torch.randperm(len(data.members[client]))]
    return Dataset((x_train[own], y_train[own]))


clients = FederatedDataset(shuffled, get_user_sampler("minimize_reuse", list(range(case.clients))))
FederatedAveraging().run(
    NNAlgorithmParams(
        central_num_iterations=rounds,
        evaluation_frequency=10**6,
        train_cohort_size=case.sampled,
        val_cohort_size=0,
    ),
    SimulatedBackend(clients, None, postprocessors=[WeightByDatapoints()]),
    PyTorchModel(
        network, type(case.usual_optimizer(network)), torch.optim.SGD(network.parameters(), 1.0)
    ),
    NNTrainHyperParams(
        local_num_epochs=1,
        local_learning_rate=case.training.lr,
        local_batch_size=case.training.batch_size,
    ),
    callbacks=[Test()],
    send_metrics_to_platform=False,
)
