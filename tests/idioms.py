"""Ways in which people write models. Each is valid under plain torch, so it must train the same.

IDIOMS maps a name to a function of (image_shape, num_classes). Images need sides of 12 or more.
Those named in UNWATCHABLE are right only because `suits` turns the fused engine down for them.
"""

import copy
import random
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import torch
from torch import nn
from torch.nn import functional
from torch.nn.utils import parametrizations, prune
from torch.utils.checkpoint import checkpoint

WIDTH = 4  # channels; few sizes are used, since each needs its own kernels
IDIOMS = {}
# These take a tensor's memory by a way that no mode of torch can watch.
UNWATCHABLE = ["another_thread", "rewrapped"]
relu = functional.relu


def pool(images):
    return functional.max_pool2d(images, 2)


def _head(shape, classes):
    return nn.Linear(WIDTH * (shape[1] // 2) * (shape[2] // 2), classes)


class Net(nn.Module):
    """A convolution and a dense layer, joined by `features(net, images)`."""

    def __init__(self, features, shape, classes):
        super().__init__()
        self.features = features
        self.conv = nn.Conv2d(shape[0], WIDTH, 3, padding=1)
        self.inner = nn.Conv2d(WIDTH, WIDTH, 3, padding=1)
        self.norm = nn.BatchNorm2d(WIDTH)
        self.head = _head(shape, classes)
        self.calls = 0

    def forward(self, images):
        self.calls += 1
        return self.head(self.features(self, images).view(len(images), -1))


def forward(features):
    """Registers a Net with this forward pass."""
    IDIOMS[features.__name__] = partial(Net, features)
    return features


def sequential(change):
    """Registers a Sequential of convolution, ReLU, pooling and a head, after this change to it."""

    def build(shape, classes):
        convolution = nn.Conv2d(shape[0], WIDTH, 3, padding=1)
        layers = [convolution, nn.ReLU(), nn.MaxPool2d(2), nn.Flatten(), _head(shape, classes)]
        model = nn.Sequential(*layers)
        change(model)
        return model

    IDIOMS[change.__name__] = build
    return change


# Spellings of the same block


@forward
def tutorial(net, x):
    return pool(relu(net.conv(x)))


@forward
def pool_first(net, x):
    return torch.max_pool2d(net.conv(x), (2, 2), (2, 2)).relu()


@forward
def relu_in_place_first(net, x):
    return pool(relu(net.conv(x), inplace=True))


@forward
def relu_in_place_last(net, x):
    pooled = pool(net.conv(x))
    pooled.relu_()
    return pooled


@forward
def named_values(net, x):
    c1 = net.conv(x)
    r1 = relu(c1)
    return functional.dropout(pool(r1), 0.2, net.training)


@forward
def functional_without_bias(net, x):
    return pool(relu(functional.conv2d(x, net.conv.weight * 2, padding="same")))


@forward
def keywords(net, x):
    return functional.max_pool2d(input=torch.relu(input=net.conv(x)), kernel_size=2)


@forward
def second_layer(net, x):
    return pool(relu(net.inner(relu(net.conv(x)))))


# Values that are used again


@forward
def residual(net, x):
    first = net.conv(x)
    return pool(relu(net.inner(first) + first))


@forward
def used_after_pooling(net, x):
    active = relu(net.conv(x))
    return pool(active) + functional.avg_pool2d(active, 2)


@forward
def used_after_relu_in_place(net, x):
    convolved = net.conv(x)
    return pool(convolved.relu_()) + convolved.mean()


@forward
def concatenated(net, x):
    active = relu(net.conv(x))
    return pool(active) * torch.cat([active, active]).std()


@forward
def kept_on_self(net, x):
    net.kept = relu(net.conv(x))
    return pool(net.kept)


@forward
def remembers_the_last_batch(net, x):
    earlier = net.memory.mean().detach() if net.calls > 1 else 0
    net.memory = net.conv(x)
    return pool(relu(net.memory)) + earlier


@forward
def shared_layer(net, x):
    return pool(relu(net.inner(net.inner(net.conv(x))))) + pool(relu(net.conv(-x)))


@forward
def interleaved_branches(net, x):
    left = net.conv(x)
    right = net.conv(x.flip(3))
    return pool(relu(left)) - pool(relu(right))


@forward
def late_tensor_hook(net, x):
    convolved = net.conv(x)
    pooled = pool(relu(convolved))
    if convolved.requires_grad:
        convolved.register_hook(lambda gradient: gradient.flip(2))
    return pooled


@forward
def gradient_inside_forward(net, x):
    with torch.enable_grad():
        convolved = net.conv(x)
        pooled = pool(relu(convolved))
        (saliency,) = torch.autograd.grad(pooled.square().sum(), convolved, create_graph=True)
    return pooled + 0.1 * pool(saliency)


# Changes in place


@forward
def result_changed(net, x):
    convolved = net.conv(x)
    convolved[:, 0] = 1
    return pool(relu(convolved))


@forward
def bias_changed_before_use(net, x):
    convolved = net.conv(x)
    net.conv.bias.data.add_(0.1)
    return pool(relu(convolved))


@forward
def weight_changed_before_second_use(net, x):
    convolved = net.conv(x)
    pooled = pool(relu(convolved))
    net.conv.weight.data.mul_(0.9)
    return pooled + pool(convolved)


@forward
def input_changed_before_use(net, x):
    scratch = x.clone()
    with torch.no_grad():
        convolved = net.conv(scratch)
        scratch.zero_()
        return pool(relu(convolved))


# Python that decides what to do


@forward
def dropout_between(net, x):
    return relu(pool(functional.dropout(net.conv(x), 0.3, net.training)))


@forward
def training_only_noise(net, x):
    convolved = net.conv(x)
    if net.training:
        convolved = convolved + torch.randn_like(convolved)
    return pool(relu(convolved))


@forward
def changes_with_a_counter(net, x):
    return pool((relu if net.calls % 2 else torch.tanh)(net.conv(x)))


@forward
def python_randomness(net, x):
    return pool(relu(net.conv(x))) * random.random()


@forward
def inspects_the_tensor(net, x):
    convolved = net.conv(x)
    assert type(convolved) is torch.Tensor
    assert convolved.shape[1] == net.conv.out_channels
    assert convolved.requires_grad == torch.is_grad_enabled()
    return pool(relu(convolved)) / convolved.stride(2)


@forward
def through_numpy(net, x):
    convolved = net.conv(x)
    return pool(relu(convolved)) / float(convolved.detach().numpy().std())


@forward
def catches_an_error(net, x):
    try:
        return pool(relu(net.inner(x[:, :1])))
    except RuntimeError:
        return pool(relu(net.conv(x)))


@forward
def pooling_indices(net, x):
    pooled, indices = functional.max_pool2d(relu(net.conv(x)), 2, return_indices=True)
    return pooled * (indices % 2)


@forward
def overlapping_pool(net, x):
    return functional.max_pool2d(relu(net.conv(x)), 3, 2, 1)[
        ..., : x.shape[2] // 2, : x.shape[3] // 2
    ].clone()


@forward
def unbatched(net, x):
    return torch.stack([pool(relu(net.conv(image))) for image in x])


@forward
def channels_last(net, x):
    pooled = pool(relu(net.inner(net.conv(x).to(memory_format=torch.channels_last))))
    return functional.dropout(pooled, 0.5, net.training).contiguous()


# Other parts of torch


class Reversed(torch.autograd.Function):
    @staticmethod
    def forward(node, values):
        return values

    @staticmethod
    def backward(node, gradient):
        return -gradient


class Squared(torch.autograd.Function):
    @staticmethod
    def forward(node, values):
        node.save_for_backward(values)
        return torch.from_numpy(values.detach().numpy() ** 2)

    @staticmethod
    def backward(node, gradient):
        return 2 * node.saved_tensors[0] * gradient


SCRIPTED = torch.jit.CompilationUnit("def swish(x):\n    return x * torch.sigmoid(x)\n")


@forward
def gradient_reversal(net, x):
    return pool(relu(Reversed.apply(net.conv(x))))


@forward
def custom_function_after_pooling(net, x):
    active = relu(net.conv(x))
    return pool(active) + pool(Squared.apply(active))


@forward
def torchscript(net, x):
    return pool(SCRIPTED.swish(net.conv(x)))


@forward
def rewrapped(net, x):
    convolved = net.conv(x)
    return pool(relu(convolved)) + pool(nn.Parameter(convolved, requires_grad=False))


@forward
def checkpointed_block(net, x):
    return checkpoint(partial(tutorial, net), x, use_reentrant=False)


@forward
def checkpointed_after_convolution(net, x):
    return checkpoint(lambda values: pool(relu(values)), net.conv(x), use_reentrant=False)


@forward
def reentrant_checkpoint(net, x):
    if not net.training:
        return second_layer(net, x)
    return checkpoint(lambda values: pool(relu(net.inner(values))), net.conv(x), use_reentrant=True)


@forward
def autocast_block(net, x):
    with torch.autocast("cpu"):
        return tutorial(net, x).float()


@forward
def autocast_after_convolution(net, x):
    convolved = net.conv(x)
    with torch.autocast("cpu"):
        return pool(relu(convolved)).float()


@forward
def no_grad_after_convolution(net, x):
    convolved = net.conv(x)
    with torch.no_grad():
        mask = pool(relu(convolved))
    return pool(convolved) * mask


@forward
def inference_mode_after_convolution(net, x):
    convolved = net.conv(x)
    with torch.inference_mode():
        largest = convolved.max().item()
    return pool(relu(convolved)) / largest


@forward
def vmapped(net, x):
    return torch.vmap(lambda image: pool(relu(image)))(net.conv(x))


@forward
def func_grad(net, x):
    return pool(torch.func.grad(lambda values: relu(values).square().sum())(net.conv(x)))


@forward
def default_device(net, x):
    convolved = net.conv(x)
    with torch.device("cpu"):
        return pool(relu(convolved))


@forward
def another_thread(net, x):
    with ThreadPoolExecutor(1) as threads:
        return pool(threads.submit(torch.tanh, net.conv(x)).result())


@forward
def copied_teacher(net, x):
    return tutorial(net, x) + tutorial(copy.deepcopy(net), x).detach()


# Batch norm


@forward
def batch_norm(net, x):
    return pool(relu(net.norm(net.conv(x)), inplace=True))


@forward
def batch_norm_used_again(net, x):
    normalised = net.norm(net.inner(net.conv(x)))
    return relu(pool(normalised)) + pool(net.norm(normalised))


@forward
def batch_norm_frozen(net, x):
    net.norm.eval()
    return batch_norm(net, x)


@forward
def batch_norm_for_its_statistics(net, x):
    net.norm(net.conv(x))
    return tutorial(net, x) + net.norm.running_mean.sum()


@sequential
def batch_norm_bare(model):
    model.insert(1, nn.BatchNorm2d(WIDTH, affine=False, track_running_stats=False))


@sequential
def batch_norm_cumulative(model):
    model.insert(1, nn.BatchNorm2d(WIDTH, momentum=None))


# Hooks and altered layers


@sequential
def unchanged(model):
    pass


@sequential
def masked_gradients(model):
    for weight in model.parameters():
        weight.register_hook(lambda gradient: gradient * 0)


@sequential
def doubled_gradient_without_relu(model):
    model[1] = nn.Tanh()
    model[0].weight.register_hook(lambda gradient: gradient * 2)


@sequential
def dropout_in_a_forward_hook(model):
    model[1].register_forward_hook(
        lambda layer, _, out: functional.dropout(out, 0.9, layer.training)
    )


@sequential
def hook_keeps_features(model):
    model[0].register_forward_hook(lambda layer, _, out: setattr(layer, "kept", out))


@sequential
def pre_hooks(model):
    model.register_forward_pre_hook(lambda _, inputs: inputs[0] + 1)
    model[2].register_forward_pre_hook(lambda _, inputs: inputs[0].flip(1))


@sequential
def backward_hook(model):
    model[1].register_full_backward_hook(lambda _, inputs, __: (inputs[0].clamp(min=0),))


@sequential
def backward_pre_hook(model):
    model[2].register_full_backward_pre_hook(lambda _, outputs: (outputs[0] * 3,))


@sequential
def weight_norm(model):
    parametrizations.weight_norm(model[0])


@sequential
def spectral_norm(model):
    nn.utils.spectral_norm(model[0])


@sequential
def pruned(model):
    prune.l1_unstructured(model[0], "weight", 0.5)


@sequential
def frozen_weight(model):
    model[0].weight.requires_grad_(False)


@sequential
def frozen_bias(model):
    model[0].bias.requires_grad_(False)


@sequential
def replaced_forward(model):
    model[1].forward = torch.tanh


@sequential
def hook_on_the_whole_model(model):
    model.register_forward_hook(lambda _, __, scores: scores * 2)


@sequential
def nested(model):
    model[0] = nn.Sequential(model[0])


@sequential
def reflected_padding(model):
    model[0].padding_mode = "reflect"


@sequential
def lazy_convolution(model):
    model[0] = nn.LazyConv2d(WIDTH, 3, padding=1)


class CentredConv(nn.Conv2d):
    def forward(self, images):
        centred = self.weight - self.weight.mean((1, 2, 3), keepdim=True)
        return self._conv_forward(images, centred, self.bias)


@sequential
def subclassed_convolution(model):
    model[0] = CentredConv(model[0].in_channels, WIDTH, 3, padding=1)


class Sliced(nn.Sequential):
    def forward(self, images):
        features = self[1](self[0](images))
        return self[4](self[3](self[2](features))) / self[0].kernel_size[0] + features.mean()


@sequential
def indexes_its_layers(model):
    model.__class__ = Sliced
