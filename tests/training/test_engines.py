"""Every engine against plain torch. The GPU's engine runs here on the CPU."""

import random

import numpy as np
import pytest
import torch
from helpers import SGD, assert_same_model, lasting, only, with_model, write_npz
from torch import nn

from fedstudy.federation import assembly
from fedstudy.federation.messages import flatten
from fedstudy.training.engines.gpu import engine as gpu
from fedstudy.training.engines.gpu import graphs, stacked
from fedstudy.training.model import copied
from fedstudy.training.trainer import Request

ADAM = {"batch_size": 8, "epochs": 2}
MOMENTUM = SGD | {"momentum": 0.9, "weight_decay": 0.01, "batch_size": 8}
UNEVEN = {"distributions": {"P": {"kind": "quantity", "min_size": 1}}, **lasting(2, clients=4)}


@pytest.fixture
def as_on_a_gpu(monkeypatch):
    usual = assembly.choose_engine

    def choose(wanted, *sample):
        return usual(wanted, *sample) if wanted == "plain" else gpu.choose_engine(*sample)

    monkeypatch.setattr(assembly, "choose_engine", choose)


def assert_equals_plain(lab, name, **keys):
    write_npz(lab.folder / "d.npz", count=75)
    keys = with_model("mnist-cnn", augment=["crop", "flip"]) | UNEVEN | keys
    with lab.simulation(**keys) as simulation:
        start = flatten(simulation.global_model)
    found, expected = (flatten(lab.model(**keys, engine=engine)) for engine in ("auto", "plain"))
    assert ((found - expected) ** 2).sum() ** 0.5 < 0.02 * ((expected - start) ** 2).sum() ** 0.5
    ours, plain = (lab.run(**keys, engine=engine) for engine in ("auto", "plain"))
    assert (ours["attempts"][0]["engine"], plain["attempts"][0]["engine"]) == (name, "plain")
    assert ours["rounds"][-1]["train_loss"] == pytest.approx(
        plain["rounds"][-1]["train_loss"], rel=1e-2
    )


def test_a_stack_weighs_padded_sequences_as_plain_torch_does(lab, as_on_a_gpu):
    rng = np.random.default_rng(0)
    is_real = np.arange(9) < rng.integers(2, 10, size=(60, 1))
    np.savez(lab.folder / "t.npz", x=rng.integers(1, 6, size=(60, 9)) * is_real)
    lab.write("net.py", "from torch.nn import Embedding\nbigram = lambda: Embedding(6, 6)")
    row = {"kind": "npz", "path": "t.npz", "task": "next-token", "padding": 0}
    keys = {"datasets": {"T": row | {"model": "net.py:bigram"}}, "training": SGD | {"lr": 1}}
    assert lab.run(**keys)["attempts"][0]["engine"] == "stacked"
    assert_same_model(lab.model(**keys), lab.model(**keys, engine="plain"))


@pytest.mark.parametrize("training", [ADAM, MOMENTUM], ids=["adam", "sgd"])
@pytest.mark.parametrize("kind", ["fedavg", "fedprox"])
def test_the_cpu_engine_equals_plain_torch(lab, training, kind):
    has_kernels = torch.backends.cpu.get_cpu_capability() in ("AVX2", "AVX512")
    assert_equals_plain(lab, "fused" if has_kernels else "plain", training=training, **only(kind))


@pytest.mark.parametrize(
    ("training", "row", "most_parameters"),
    [
        (ADAM, only("fedavg"), 10**9),
        (ADAM, only("fedprox", proximal_mu=0.5), 200_000),
        (MOMENTUM, only("fedprox", proximal_mu=5), 10**9),
        (MOMENTUM, only("fednova"), 1),
    ],
)
def test_stacks_equal_plain_torch_on_uneven_clients(
    lab, as_on_a_gpu, monkeypatch, training, row, most_parameters
):
    monkeypatch.setattr(stacked, "MOST_PARAMETERS", most_parameters)
    assert_equals_plain(lab, "stacked", training=training, **row)


def test_a_method_with_its_own_gradients_is_not_stacked(lab, as_on_a_gpu):
    assert_equals_plain(lab, "plain", training=SGD, **only("scaffold"))


def test_the_plain_engine_steps_with_torchs_own_class(lab, monkeypatch):
    steps = []
    step = torch.optim.Adam.step
    monkeypatch.setattr(torch.optim.Adam, "step", lambda self: steps.append(step(self)))
    lab.run(engine="plain")
    assert len(steps) == 2 * 3 * 4  # rounds, clients, and batches of 16 in 56 examples


def test_full_batches_are_padded_to_the_largest_client_and_not_to_the_batch_size(lab, as_on_a_gpu):
    with lab.simulation(training={"batch_size": 10**6}) as simulation:
        simulation.play_round(1)
        assert list(simulation.trainer.engine.stacks) == [(3, 64)]


class Centred(nn.Module):
    def forward(self, x):
        return x - x.mean(dim=0)


class Counting(nn.Module):
    calls = 0

    def forward(self, x):
        self.calls += 1
        return x if self.calls < 1000 else -x


class Jittered(nn.Module):
    def forward(self, x):
        return x if random.random() < 0.9999 else -x


def hooked():
    layer = nn.Linear(4, 4)
    layer.weight.register_hook(lambda gradient: gradient.clamp(-100, 100))
    return layer


@pytest.mark.parametrize(
    "layer",
    [nn.Identity, nn.Dropout, lambda: nn.BatchNorm1d(4), Centred, Counting, Jittered, hooked],
)
def test_only_a_pure_function_of_each_example_is_stacked(layer):
    def build():
        return nn.Sequential(layer(), nn.Linear(4, 3))

    assert gpu.can_stack(build, torch.randn(8, 4)) == (layer is nn.Identity)


@pytest.mark.parametrize(
    "error",
    [
        torch.OutOfMemoryError(),
        RuntimeError("CUDA error: out of memory"),
        RuntimeError("CUBLAS_STATUS_ALLOC_FAILED"),
    ],
)
def test_a_full_card_never_changes_the_engine(monkeypatch, error):
    def fail(*_):
        raise error

    monkeypatch.setattr(gpu, "stacked_scores", fail)
    monkeypatch.setattr(graphs, "capture", fail)
    with pytest.raises(type(error)):
        gpu.can_stack(lambda: nn.Linear(4, 3), torch.randn(8, 4))
    with pytest.raises(type(error)):
        graphs.as_graph(print, lambda step: [])


@pytest.mark.parametrize("fault", ["stale", "fails", None])
def test_a_graph_is_used_only_if_its_replay_matches(lab, as_on_a_gpu, fault, monkeypatch, recwarn):
    with lab.simulation() as simulation:
        simulation.play_round(1)
        (stack,) = simulation.trainer.engine.stacks.values()
    schedule = torch.stack([stack.draws, stack.draws.roll(1, dims=0)])

    def replay():
        if fault == "stale":  # as if the graph read the first batch for ever
            stack.draws.copy_(schedule[0])
        stack.step()

    def capture(step):
        if fault == "fails":
            raise RuntimeError("not permitted while capturing")
        return replay

    monkeypatch.setattr(graphs, "capture", capture)
    chosen = graphs.as_graph(stack.step, lambda step: stack.rehearse(step, schedule))
    assert (chosen is replay) == (fault is None)
    assert any("without a CUDA graph" in str(w.message) for w in recwarn) == (fault is not None)


@pytest.mark.parametrize(
    "options",
    [{}, {"stride": 2, "padding": (1, 2)}, {"bias": False}, {"groups": 2}, {"padding": "same"}],
)
def test_a_stacked_convolution_is_torchs(options):
    def build():
        return nn.Sequential(nn.Conv2d(2, 4, 3, **options), Viewed(), nn.Tanh())

    assert gpu.can_stack(build, torch.randn(8, 2, 7, 6))


class Viewed(nn.Module):
    def forward(self, x):
        return x.view(len(x), -1)


def test_the_stacked_step_keeps_to_its_device(lab):
    """The meta device refuses a tensor from the CPU and `.item()`, as a CUDA graph would."""
    keys = with_model("mnist-cnn", augment=["crop", "flip"]) | only("fedprox")
    with lab.simulation(**keys, engine="plain", training={"clip_grad_norm": 1}) as simulation:
        trainer, data = simulation.trainer, simulation.dataset
        arrays = data.train_inputs, data.train_labels
        meta = torch.device("meta")
        trainer.examples = assembly.build_examples(
            simulation.spec, simulation.plugins, *arrays, meta
        )
    model = trainer.model.module.to(meta)
    request = Request(0, 1, copied(dict(model.named_parameters())), config={"proximal-mu": 0.1})
    trainer.task.label_counts = lambda targets: None  # counting needs values, and meta has none
    joined, batches = trainer._join(request)
    stack = stacked.Stack(model, joined, [batches, batches], width=64)
    stack.restart(request.parameters)
    stack.step()
    assert all(weight.grad.is_meta for weight in stack.weights.values())
