"""The built-in models against published sizes and torchvision, and training in bfloat16."""

import numpy as np
import pytest
import torch
import torchvision
from helpers import SGD, only, with_model

from fedstudy.federation.messages import flatten
from fedstudy.training.models.linear import linear
from fedstudy.training.models.mlp import mlp
from fedstudy.training.models.resnet18 import resnet18
from fedstudy.training.models.resnet18_gn import resnet18_gn

OWN_LOOP = """
import torch
from fedstudy.training.client import Client

class Looking(Client):
    def fit(self, model, batches):
        inputs, _ = next(iter(batches))
        self.metrics["bits"] = torch.finfo(model(inputs).dtype).bits
"""


@pytest.mark.parametrize(
    ("factory", "shape", "parameters"),
    [
        (linear, (1, 28, 28), 784 * 10 + 10),
        (mlp, (1, 28, 28), 199_210),  # McMahan et al. (2017), section 3
        (resnet18, (3, 32, 32), 11_173_962),  # torchvision's, with a 3x3 stem and ten classes
        (resnet18_gn, (3, 32, 32), 11_173_962),
    ],
)
def test_a_model_has_its_published_size(factory, shape, parameters):
    model = factory(shape, 10)
    assert sum(weight.numel() for weight in model.parameters()) == parameters
    assert model(torch.zeros(2, *shape)).shape == (2, 10)
    assert bool(list(model.buffers())) == (factory is resnet18)


def test_resnet18_is_torchvisions_on_large_images():
    theirs = torchvision.models.resnet18(num_classes=7)
    ours = resnet18((3, 65, 65), 7)
    ours.load_state_dict(theirs.state_dict())
    images = torch.randn(2, 3, 65, 65)
    torch.testing.assert_close(ours(images), theirs(images))


@pytest.mark.parametrize("model", ["lenet", "mlp"])
def test_bfloat16_rounds_the_training_but_not_the_weights(lab, model):
    keys = with_model(model) | {"training": SGD}
    with lab.simulation(**keys) as simulation:
        start = flatten(simulation.global_model)
    exact = flatten(lab.model(**keys))
    rounded = lab.model(**keys | {"training": SGD | {"precision": "bfloat16"}})
    assert {array.dtype for array in rounded.values()} == {np.dtype(np.float32)}
    gap = np.linalg.norm(flatten(rounded) - exact) / np.linalg.norm(exact - start)
    assert 1e-4 < gap < 0.1


@pytest.mark.parametrize(("training", "bits"), [({}, 32), ({"precision": "bfloat16"}, 16)])
def test_bfloat16_is_used_only_when_asked_for_and_reaches_a_clients_own_loop(lab, training, bits):
    lab.write("own.py", OWN_LOOP)
    keys = with_model("linear") | only("fedavg", client="own.py:Looking")
    assert lab.run(**keys, training=training)["rounds"][-1]["reported"]["bits"] == bits
