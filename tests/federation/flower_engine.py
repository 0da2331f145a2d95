"""Run a planned study's strategies and our ClientApp on Flower's own simulation engine.

It is started with a plan's file, in a network namespace, and saves each run's weights beside it.
"""

import sys
from functools import cache
from pathlib import Path

import numpy as np
import torch
from flwr.app import ConfigRecord
from flwr.clientapp import ClientApp
from flwr.serverapp import ServerApp
from flwr.simulation import run_simulation

from fedstudy.core.plugins import Plugins
from fedstudy.data.store import Dataset, Partition
from fedstudy.federation import assembly
from fedstudy.federation.client_app import Clients
from fedstudy.federation.messages import flatten, from_record, to_arrays, to_record
from fedstudy.federation.wrappers import clipping_mod, unwrapped
from fedstudy.planning.plan import Plan
from fedstudy.training.tasks import Task


@cache
def parts_of(plan_file, run):
    plan = Plan.open(plan_file)
    spec = plan.runs[run]
    dataset = Dataset.open(plan.cache.dataset(spec.partition.dataset))
    partition = Partition.open(plan.cache.partition(spec.partition.key))
    inputs, labels = dataset.train_inputs, dataset.train_labels
    with Plugins(plan.layout.study_folder) as plugins:
        examples = assembly.build_examples(spec, plugins, inputs, labels, torch.device("cpu"))
        strategy = assembly.build_strategy(spec, plugins)
        members = partition.examples(held_out=False)
        trainer = assembly.build_trainer(spec, plugins, Task(3), examples, members)
    equally = spec.weighting == "equal"
    return spec, strategy, Clients(trainer, [], clipping_mod(strategy), weigh_equally=equally)


def main(plan_file):
    runs = Plan.open(plan_file).runs
    clients = next(iter(runs.values())).partition.clients
    client_app, server_app = ClientApp(), ServerApp()

    @client_app.train()
    def train(message, context):
        return parts_of(plan_file, message.content["config"]["run"])[2].app(message, context)

    @server_app.main()
    def serve(grid, context):
        results = []
        for run in runs:
            spec, strategy, own = parts_of(plan_file, run)
            inner = list(unwrapped(strategy))[-1]
            inner.fraction_evaluate = 0.0
            inner.min_train_nodes = clients  # Flower's nodes come online one by one
            start = to_record(to_arrays(own.trainer.model.initial))
            config = ConfigRecord(spec.training | {"run": run})
            result = strategy.start(grid, start, spec.rounds, train_config=config)
            results.append(flatten(from_record(result.arrays)))
        np.save(plan_file.with_name("flower.npy"), results)

    backend = {
        "client_resources": {"num_cpus": 1, "num_gpus": 0.0},
        "init_args": {"_node_ip_address": "127.0.0.1", "include_dashboard": False, "num_cpus": 1},
    }
    run_simulation(server_app, client_app, clients, backend_config=backend)


if __name__ == "__main__":
    import flower_engine  # so that Ray's workers import these functions by name

    flower_engine.main(Path(sys.argv[1]))
