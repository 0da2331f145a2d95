"""Build the study's model, and hand it to one client after another as if newly built."""

import inspect
from collections.abc import Callable, Collection, Mapping, Sequence
from fnmatch import fnmatchcase
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.modules.module import register_module_forward_pre_hook
from torch.nn.utils.parametrize import ParametrizationList

from fedstudy.core.arguments import call
from fedstudy.core.errors import UserError, suggest
from fedstudy.training.client import Weights
from fedstudy.training.hidden_state import Description, StateWalker
from fedstudy.training.seeding import seed_globals

# The names under which a model's function or class can ask about the data
SHAPE_NAMES = ("image_shape", "input_shape", "shape")
CLASSES_NAMES = ("num_classes", "n_classes", "classes")
CHANNELS_NAME = "in_channels"

BATCH_NORM = "batch-norm"
LAST_LAYER = "last-layer"
BatchNorm = nn.modules.batchnorm._BatchNorm


def call_factory(
    factory: Callable[..., Any],
    arguments: Mapping[str, Any],
    shape: tuple[int, ...],
    classes: int,
    facts: Mapping[str, Any] | None = None,
) -> nn.Module:
    """Call a model's function or class with the shape, classes and `facts` that it asks for."""
    facts = facts or {}
    offered: dict[str, Any] = {
        **dict.fromkeys(SHAPE_NAMES, shape),
        **dict.fromkeys(CLASSES_NAMES, classes),
        CHANNELS_NAME: shape[0],
    }
    if _takes_shape_and_classes_first(factory, {*arguments, *facts}):
        model = call(partial(factory, shape, classes), arguments, facts)
    else:
        model = call(factory, arguments, offered | dict(facts))
    if not isinstance(model, nn.Module):
        raise UserError(f"the model function returned {type(model).__name__}, not an nn.Module")
    return model


def _takes_shape_and_classes_first(factory: Callable[..., Any], given: Collection[str]) -> bool:
    """Whether the first two parameters are the shape and the classes, whatever their names."""
    parameters = inspect.signature(factory).parameters.values()
    first_two = [p for p in parameters if p.kind not in (p.KEYWORD_ONLY, p.VAR_KEYWORD)][:2]
    if not first_two or first_two[0].name in (*CLASSES_NAMES, CHANNELS_NAME):
        return False
    if any(p.name in given for p in first_two):
        return False
    if any(p.kind is p.VAR_POSITIONAL for p in first_two):
        return inspect.isfunction(factory)  # a class may merely have inherited nn.Module's *args
    return len(first_two) == 2 and first_two[0].default is inspect.Parameter.empty


def build_model(make: Callable[[], nn.Module], seed: int, sample: Tensor) -> nn.Module:
    """The initial model. It is made on the CPU, so that a seed gives one model on every device."""
    seed_globals(seed)
    model = make()
    if any(map(nn.parameter.is_lazy, [*model.parameters(), *model.buffers()])):
        with torch.no_grad():  # lazy layers get their weights from a first batch
            model.eval()(sample.to("cpu", copy=True))
    return model.to(sample.device)


def weights_of(model: nn.Module) -> Weights:
    """The parameters and buffers that `state_dict` would save. A tied one is listed once."""
    weights: Weights = dict(model.named_parameters())
    for prefix, module in model.named_modules():
        for name, buffer in module.named_buffers(prefix, recurse=False):
            if name.rpartition(".")[2] not in module._non_persistent_buffers_set:
                weights[name] = buffer
    return weights


def copied(weights: Mapping[str, Tensor]) -> Weights:
    return {name: tensor.detach().clone() for name, tensor in weights.items()}


@torch.no_grad()
def find_last_layer(model: nn.Module, sample: Tensor) -> str:
    """The name of the last layer with parameters to run. A model may define them in any order.

    If none is seen to run, as in TorchScript, it is the last one defined.
    """
    names = {
        layer: name
        for name, layer in model.named_modules()
        if list(layer.parameters(recurse=False)) and not isinstance(layer, ParametrizationList)
    }
    order = list(names)
    with register_module_forward_pre_hook(lambda layer, _: order.append(layer)):
        model.eval()(sample)
    return next((names[layer] for layer in reversed(order) if layer in names), "")


def personal_names(model: nn.Module, patterns: Sequence[str], last_layer: str) -> set[str]:
    """The weights that the patterns name: by wildcard, by their layer's name, or by its kind."""
    names = list(weights_of(model))
    norms = {name for name, layer in model.named_modules() if isinstance(layer, BatchNorm)}
    personal = set()
    for pattern in [patterns] if isinstance(patterns, str) else patterns:
        if pattern == BATCH_NORM:
            found = {name for name in names if name.rpartition(".")[0] in norms}
        elif pattern == LAST_LAYER:
            found = {name for name in names if not last_layer or name.startswith(f"{last_layer}.")}
        else:
            found = {n for n in names if fnmatchcase(n, pattern) or n.startswith(f"{pattern}.")}
        if not found:
            raise UserError(f"personal: '{pattern}' fits no weight. {suggest(pattern, names)}")
        personal |= found
    return personal


class SharedModel:
    """One model object that all clients use in turn, which saves building one for each.

    In a real federation each client builds its own model and loads the global weights into it.
    To give the same result, the object is built again whenever its last user left any other trace
    on it, such as a counter, a hook or a buffer that is not persistent.
    """

    def __init__(
        self, build: Callable[[], nn.Module], own_modules: Callable[[], Collection[str]]
    ) -> None:
        """`own_modules` gives the names of the user's modules. Without any, nothing is watched."""
        self._build = build
        self._own_modules = own_modules
        self.module = build()
        self._as_built = self._describe()
        weights = weights_of(self.module)
        self.initial = copied(weights)
        self.trainable = [name for name, tensor in weights.items() if tensor.requires_grad]
        self.has_batch_norm = any(isinstance(layer, BatchNorm) for layer in self.module.modules())
        if not self.trainable:
            raise UserError("the model has no parameter that can be trained")

    @torch.no_grad()
    def holding(self, weights: Mapping[str, Tensor]) -> nn.Module:
        """The model as newly built, with `weights` in place of those initial ones."""
        if self._describe() != self._as_built:
            with torch.enable_grad():
                self.module = self._build()
            self._as_built = self._describe()
        for name, tensor in weights_of(self.module).items():
            tensor.copy_(weights.get(name, self.initial[name]))
            tensor.grad = None
        return self.module

    def _describe(self) -> Description:
        if not (own_modules := self._own_modules()):
            return {}
        walker = StateWalker(own_modules, tracked=weights_of(self.module).values())
        return walker.describe({"model": self.module})
