"""What a client's code may do with an attached model, against plain torch."""

import copy
import pickle

import pytest
import torch
from idioms import IDIOMS
from torch.testing import assert_close

from fedstudy.training.engines.fused.engine import attach


def convolution(model):
    return next(model.children())


def global_hook(model, images):
    with torch.nn.modules.module.register_module_forward_hook(lambda _, __, out: out + 1):
        return model(images)


def two_calls(model, images):
    (model(images) * model(-images)).sum().backward()


def two_backward_passes(model, images):
    scores = model(images)
    scores[0].sum().backward(retain_graph=True)
    scores.square().sum().backward()


def gradient_penalty(model, images):
    convolution(model).weight.register_hook(lambda gradient: gradient * 2)
    inputs = [images.requires_grad_(), convolution(model).weight]
    slopes = torch.autograd.grad(model(images).tanh().sum(), inputs, create_graph=True)
    sum(slope.square().mean() for slope in slopes).backward()
    return slopes


def input_gradient(model, images):
    return torch.autograd.grad(model(images.requires_grad_()).square().sum(), images)


def vectorised_jacobian(model, images):
    return torch.autograd.functional.jacobian(model, images[:2], vectorize=True)


def forward_derivative(model, images):
    with torch.autograd.forward_ad.dual_level():
        dual = torch.autograd.forward_ad.make_dual(images, images.flip(0))
        return torch.autograd.forward_ad.unpack_dual(model(dual)).tangent


def grad_cam(model, images):
    kept = []
    convolution(model).register_forward_hook(lambda _, __, out: kept.append(out))
    return torch.autograd.grad(model(images)[:, 0].sum(), kept), kept


def other_weights(model, images):
    weights = {name: 2 * weight for name, weight in model.named_parameters()}
    torch.func.functional_call(model, weights, images).square().sum().backward()


def per_example_gradients(model, images):
    def loss(weights, image):
        return torch.func.functional_call(model.eval(), weights, image[None]).square().sum()

    return torch.vmap(torch.func.grad(loss), (None, 0))(dict(model.named_parameters()), images)


def copies(model, images):
    twins = [copy.deepcopy(model), pickle.loads(pickle.dumps(model))]
    model.load_state_dict({name: 0 * value for name, value in model.state_dict().items()})
    return [each(images) for each in (*twins, model)]


def submodules(model, images):
    return model(images), convolution(model)(images)


def other_precisions(model, images):
    with torch.autocast("cpu"):
        half = model(images)
    return half, model.double()(images.double())


def compiled_layer(model, images):
    *_, head = model.children()
    head.compile(backend="eager")
    model(images).square().sum().backward()


def inference(model, images):
    with torch.inference_mode():
        return model.eval()(images)


def inference_inputs(model, images):
    with torch.inference_mode():
        images = images.clone()
    with torch.no_grad():
        return model(images)


USES = [
    global_hook,
    two_calls,
    two_backward_passes,
    gradient_penalty,
    input_gradient,
    vectorised_jacobian,
    forward_derivative,
    grad_cam,
    other_weights,
    per_example_gradients,
    copies,
    submodules,
    other_precisions,
    compiled_layer,
    inference,
    inference_inputs,
]


@pytest.mark.filterwarnings("ignore:.*torch.jit")
@pytest.mark.parametrize("name", ["tutorial", "relu_in_place_last", "batch_norm", "unchanged"])
@pytest.mark.parametrize("use", USES)
def test_a_clients_code_sees_plain_torch(use, name):
    outcomes = []
    for fused in (True, False):
        torch.manual_seed(0)
        model = IDIOMS[name]((4, 12, 12), 3)
        if fused:
            attach(model)
        result = use(model, torch.randn(5, 4, 12, 12))
        outcomes.append(
            (result, [weight.grad for weight in model.parameters()], model.state_dict())
        )
    assert_close(*outcomes, rtol=1e-3, atol=1e-4, check_stride=True)
