from copy import deepcopy

import numpy as np
import pytest
import torch
from fedstudy.training.network import Network, build_model, copied
from helpers import images
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn
from torch.nn import functional
from torchvision.transforms import functional as transforms

from fedstudy.core.settings import InputSettings, TrainingSettings
from fedstudy.training.batches import Images, draw_epochs, split_batches
from fedstudy.training.client import Client, Task
from fedstudy.training.engines import graphs, lockstep
from fedstudy.training.engines.fused import fusion
from fedstudy.training.models import cifar_cnn, mnist_cnn
from fedstudy.training.proximal import ProximalClient
from fedstudy.training.trainer import Trainer

CPU = torch.device("cpu")
ADAM = TrainingSettings(batch_size=8, epochs=2)
SGD = TrainingSettings("sgd", 0.02, momentum=0.9, weight_decay=0.01, batch_size=8, epochs=2)
CASES = {"adam": (ADAM, 0), "sgd": (SGD, 0), "adam-prox": (ADAM, 0.5), "sgd-prox": (SGD, 0.5)}


def federation(training, mu, *, stacked, factory=mnist_cnn):
    stored, labels = images(60)
    pixels = Images(stored[..., None], InputSettings((0.4,), (0.3,), crop=True, flip=True), CPU)
    network = Network(build_model(factory, pixels.shape, 3, seed=0), pixels, fused=not stacked)
    start, tasks = copied(network.parameters), []
    for number, own in enumerate(np.split(np.arange(60), [27, 28, 44])):
        draws = draw_epochs(own, labels[own], training.epochs, np.random.default_rng(number))
        batches = split_batches(draws, training.batch_size, avoid_single=False)
        client = (ProximalClient if mu else Client)(
            number, start, {"proximal-mu": mu}, training, len(batches)
        )
        tasks.append(Task(client, {}, batches, number))
    return Trainer(network, pixels, training, lockstep=stacked), tasks


def distance(a, b):
    return sum((a[name] - b[name]).square().sum() for name in a).sqrt().item()


def test_the_models_have_the_documented_sizes():
    sizes = [
        sum(p.numel() for p in make((0, 0, 0), 10).parameters()) for make in (mnist_cnn, cifar_cnn)
    ]
    assert sizes == [80_202, 62_006]


@pytest.mark.parametrize("case", CASES)
def test_equals_a_plain_torch_loop_with_the_proximal_term_in_the_loss(case):
    training, mu = CASES[case]
    trainer, tasks = federation(training, mu, stacked=False)
    for task, trained in zip(tasks, trainer.train(tasks), strict=True):
        model, start = build_model(mnist_cnn, (1, 28, 28), 3, seed=0), task.client.start
        optimiser = torch.optim.Adam(model.parameters())
        if training is SGD:
            optimiser = torch.optim.SGD(model.parameters(), 0.02, 0.9, weight_decay=0.01)
        for batch in map(torch.from_numpy, task.batches):
            optimiser.zero_grad()
            loss = functional.cross_entropy(
                model(trainer.images.augmented(batch).contiguous()), batch[:, 1]
            )
            (
                loss
                + mu / 2 * sum((w - start[n]).square().sum() for n, w in model.named_parameters())
            ).backward()
            optimiser.step()
        assert distance(trained.parameters, model.state_dict()) < 2e-3 * distance(
            trained.parameters, start
        )


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("most_clients", [4, 2])
def test_lockstep_equals_client_by_client_on_uneven_clients(case, most_clients):
    trainer, tasks = federation(*CASES[case], stacked=False)
    stacked, _ = federation(*CASES[case], stacked=True)
    stacked.lockstep.most_clients = most_clients
    for _ in range(2):  # the second round reuses the stacks
        expected, found = trainer.train(tasks), stacked.train(tasks)
        for one, other in zip(expected, found, strict=True):
            assert distance(one.parameters, other.parameters) < 2e-3 * distance(
                one.parameters, tasks[0].client.start
            )
            assert one.loss == pytest.approx(other.loss, rel=1e-3)
        for task in tasks:
            task.client.start = expected[0].parameters
    assert stacked.lockstep.stacks


def test_full_batches_are_padded_to_the_largest_client_and_not_to_the_batch_size():
    trainer, tasks = federation(TrainingSettings(batch_size=10**6), 0, stacked=True)
    trainer.train(tasks)
    assert list(trainer.lockstep.stacks) == [(4, 32)]


class Centred(nn.Module):
    def forward(self, x):
        return x - x.mean(dim=0)


@pytest.mark.parametrize("layer", [nn.Dropout(), nn.BatchNorm1d(784), Centred(), nn.Identity()])
def test_only_models_that_padding_cannot_change_are_stacked(layer):
    def factory(*_):
        return nn.Sequential(nn.Flatten(), layer, nn.Linear(784, 3))

    trainer, _ = federation(ADAM, 0, stacked=True, factory=factory)
    assert (trainer.lockstep is not None) == isinstance(layer, nn.Identity)


def test_a_subclass_is_not_stacked_unless_it_says_so():
    class Mine(ProximalClient):
        pass

    _, tasks = federation(ADAM, 0.1, stacked=False)
    assert lockstep.can_stack_clients(tasks)
    assert not lockstep.can_stack_clients([Task(Mine(0, {}, {}, ADAM, 1), {}, [], 0)])


@pytest.mark.parametrize("fault", ["stale", "fails", None])
def test_a_graph_is_used_only_if_its_replay_matches(fault, monkeypatch, recwarn):
    trainer, tasks = federation(ADAM, 0.5, stacked=True)
    stack = lockstep.Stack(trainer.network, trainer.images, tasks, width=8)
    schedule = stack._schedule(tasks)[:3]

    def replay():
        if fault == "stale":  # as if the graph read the first batch for ever
            stack.draws.copy_(schedule[0])
        stack.step()

    def capture(step):
        if fault == "fails":
            raise RuntimeError("not permitted while capturing")
        return replay

    monkeypatch.setattr(graphs, "capture", capture)
    chosen = graphs.as_graph(stack.step, lambda step: stack._rehearse(step, schedule))
    assert (chosen is replay) == (fault is None)
    assert any("without a CUDA graph" in str(w.message) for w in recwarn) == (fault is not None)


@pytest.mark.skipif(not fusion.LANES, reason="the fused kernels are for AVX2 and AVX-512")
@settings(max_examples=8)
@given(
    inputs=st.sampled_from([1, 3, 7, 20]),
    outputs=st.sampled_from([1, 6, 13, 40, 64]),
    size=st.sampled_from([1, 3, 5]),
    shape=st.tuples(st.integers(6, 11), st.integers(6, 11)),
    padding=st.tuples(st.integers(0, 2), st.integers(0, 2)),
)
def test_fused_layers_match_torch_in_value_and_gradient(inputs, outputs, size, shape, padding):
    torch.manual_seed(0)
    plain = nn.Sequential(
        nn.Conv2d(inputs, outputs, size, padding=padding), nn.ReLU(), nn.MaxPool2d(2)
    )
    fused, x, found = deepcopy(plain), torch.randn(3, inputs, *shape, requires_grad=True), []
    fusion.fuse(fused)
    assert isinstance(fused[0], fusion.ConvPoolRelu)
    for model in (plain, fused):
        y = model(x)
        found.append([y, *torch.autograd.grad(y.sin().sum(), [x, *model.parameters()])])
    torch.testing.assert_close(*found, atol=2e-4, rtol=1e-4)
    for model, results in zip((plain, fused), found, strict=True):
        (slope,) = torch.autograd.grad(model(x).sin().sum(), model[0].weight, create_graph=True)
        results[:] = torch.autograd.grad(slope.square().mean(), model[0].weight)
    torch.testing.assert_close(*found, atol=1e-3, rtol=1e-3)
    x.data[1, 0, 2, 2] = torch.nan
    assert torch.equal(plain(x).isnan(), fused(x).isnan())


def test_a_model_that_views_its_features_still_trains():
    class Viewing(nn.Module):
        def __init__(self, *_):
            super().__init__()
            self.convolution, self.linear = nn.Conv2d(1, 2, 5), nn.Linear(2 * 24 * 24, 3)

        def forward(self, x):
            return self.linear(self.convolution(x).view(-1, 2 * 24 * 24))

    trainer, tasks = federation(ADAM, 0, stacked=False, factory=Viewing)
    assert distance(trainer.train(tasks)[0].parameters, tasks[0].client.start) > 0


@given(
    crop=st.booleans(),
    flip=st.booleans(),
    channels=st.sampled_from([1, 3]),
    seed=st.integers(0, 99),
)
def test_augmentation_matches_torchvision(crop, flip, channels, seed):
    stored, labels = images(6, (9, 12, channels), seed=seed)
    mean, std = (0.1, 0.2, 0.3)[:channels], (0.5, 0.6, 0.7)[:channels]
    (draws,) = draw_epochs(np.arange(6), labels, 1, np.random.default_rng(seed))
    found = Images(stored, InputSettings(mean, std, crop, flip), CPU).augmented(
        torch.from_numpy(draws)
    )
    for result, (index, _, top, left, flipped) in zip(found, draws.tolist(), strict=True):
        image = transforms.to_tensor(stored[index])
        image = transforms.crop(transforms.pad(image, 4), top, left, 9, 12) if crop else image
        image = transforms.hflip(image) if flip and flipped else image
        torch.testing.assert_close(result, transforms.normalize(image, mean, std))


@given(count=st.integers(1, 70), size=st.integers(2, 20), avoid_single=st.booleans())
def test_every_epoch_uses_every_example_once(count, size, avoid_single):
    draws = draw_epochs(np.arange(count), np.arange(count), 2, np.random.default_rng(0))
    batches = split_batches(draws, size, avoid_single=avoid_single)
    seen = np.concatenate(batches)
    assert (np.sort(seen[:, 0].reshape(2, -1)) == np.arange(count)).all()
    assert (seen[:, 0] == seen[:, 1]).all()
    assert min(map(len, batches)) >= (2 if avoid_single and count > 1 else 1)
