"""The client's side of a run: the study's client, and what the strategy adds to its training."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from functools import cached_property
from types import CodeType
from typing import Any

import torch
from torch import Tensor, nn

from fedstudy.core.arguments import check_attributes, instantiate
from fedstudy.core.errors import UserError
from fedstudy.training.batches import Batches
from fedstudy.training.client import Client, Weights, overrides
from fedstudy.training.gradients import before_every_step, clip_gradients
from fedstudy.training.proximal import PROXIMAL_MU, ProximalClient


class WatchedDict(dict[str, Any]):
    """A dictionary that notes which keys have been read. Going through it reads them all."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.read: set[str] = set()

    def __getitem__(self, key: str) -> Any:
        self.read.add(key)
        return super().__getitem__(key)

    def get(self, key: str, default: Any = None) -> Any:
        self.read.add(key)
        return super().get(key, default)

    def pop(self, key: str, *default: Any) -> Any:
        self.read.add(key)
        return super().pop(key, *default)

    def __iter__(self) -> Iterator[str]:
        """Defined so that dict(self) and **self fetch each value through __getitem__."""
        return super().__iter__()

    def items(self) -> Any:
        self.read.update(self)
        return super().items()

    def values(self) -> Any:
        self.read.update(self)
        return super().values()


@dataclass(frozen=True)
class Method:
    """The classes that make up a client.

    `client` does the training. `strategy_client` is a built-in method's own side, such as
    SCAFFOLD's. Its `gradient` and `update` follow the client's, so any two can be combined.
    `finetune` has the training settings that differ while a client fine-tunes, if it does.
    """

    client: type[Client] = Client
    arguments: Mapping[str, Any] = field(default_factory=dict)
    strategy_client: type[Client] | None = None
    finetune: Mapping[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        check_attributes(self.client, Client, self.arguments)

    @property
    def personal(self) -> Any:
        return self.arguments.get("personal", self.client.personal)

    @property
    def is_personalised(self) -> bool:
        return bool(self.personal or self.finetune) or overrides(self.client, "personalize")

    @property
    def has_own_loop(self) -> bool:
        """Whether the client's code handles the optimiser, which must then be torch's own."""
        return overrides(self.client, "fit", "step", "make_optimizer")

    @cached_property
    def mentioned(self) -> set[str]:
        """The strings in the client's code. Such keys count as read in every round."""
        own_classes = [cls for cls in self.client.__mro__ if cls not in Client.__mro__]
        functions = [value for cls in own_classes for value in vars(cls).values()]
        return {text for f in functions for text in _strings(getattr(f, "__code__", None))}


def _strings(code: CodeType | None) -> Iterator[str]:
    for constant in code.co_consts if code else ():
        if isinstance(constant, CodeType):
            yield from _strings(constant)
        elif isinstance(constant, str):
            yield constant


class JoinedClient:
    """One client's objects for one round, which all see the same request and the same reply."""

    def __init__(self, method: Method, attributes: Mapping[str, Any]) -> None:
        self.config: WatchedDict = attributes["config"]
        self.received: WatchedDict = attributes["received"]
        self.client = instantiate(method.client, method.arguments, attributes)
        self.additions: list[Client] = []
        if method.strategy_client:
            own_state = attributes["state"].pop(method.strategy_client.__name__, {})
            own_attributes = {**attributes, "state": own_state}
            self.additions.append(instantiate(method.strategy_client, {}, own_attributes))
        self.proximal: Client | None = None
        if PROXIMAL_MU in self.config and PROXIMAL_MU not in method.mentioned:
            # It reads from a copy, so that `config` shows whether the client has read mu itself.
            copy = {PROXIMAL_MU: dict.get(self.config, PROXIMAL_MU)}
            self.proximal = instantiate(ProximalClient, {}, {**attributes, "config": copy})
        self.steps_taken = 0
        self._correcting = [c for c in [self.client, *self.additions] if overrides(c, "gradient")]

    @property
    def state(self) -> dict[str, Any]:
        added = {type(part).__name__: part.state for part in self.additions if part.state}
        return dict(self.client.state) | added

    @property
    def has_own_gradients(self) -> bool:
        return bool(self._correcting)

    def correct_gradients(self, weights: Weights) -> None:
        """Run every `gradient` hook on the parameters that an optimiser is about to step."""
        self.steps_taken += 1
        if not (self._correcting or self.proximal):
            return
        gradients = {name: w.grad for name, w in weights.items() if w.grad is not None}
        detached = {name: weight.detach() for name, weight in weights.items()}
        for part in self._correcting:
            returned = part.gradient(gradients, detached)
            if isinstance(returned, Mapping):  # as `loss` and `update` return their results
                gradients.update(returned)
        if self.proximal and PROXIMAL_MU not in self.config.read:
            self.proximal.gradient(gradients, detached)
        for name, weight in weights.items():
            if name not in gradients:
                weight.grad = None
            elif gradients[name] is not weight.grad:  # a hook's own tensor may be laid out any way
                weight.grad = torch.empty_like(weight).copy_(gradients[name].detach())

    def clip_gradients(self, weights: Iterable[Tensor]) -> None:
        clip_gradients(weights, self.client._settings.clip_grad_norm)

    def correcting_optimizers_of(self, model: nn.Module) -> AbstractContextManager[None]:
        """Whenever an optimiser steps, correct the shared weights' gradients, then clip all."""
        names = {id(w): name for name, w in model.named_parameters() if name in self.client.start}

        def correct_and_clip(weights: list[Tensor]) -> None:
            if shared := {names[id(w)]: w for w in weights if id(w) in names and w.requires_grad}:
                self.correct_gradients(shared)
            self.clip_gradients(weights)
            self.config.read.add("clip_grad_norm")

        return before_every_step(correct_and_clip)

    def fit(self, model: nn.Module, batches: Batches) -> None:
        returned: object = self.client.fit(model, batches)  # type: ignore[func-returns-value]
        if isinstance(returned, nn.Module) and returned is not model:
            raise UserError(
                "fit must train the model that it is given, and not return another. End it with "
                "model.load_state_dict(other.state_dict())",
                about=self.client.fit,
            )

    def update(self, weights: Weights) -> Weights:
        weights = self.client.update(weights)
        for part in self.additions:
            part.steps = self.steps_taken or part.steps  # the client's own loop may take others
            weights = part.update(weights)
        return weights

    def keys_obeyed(self) -> set[str]:
        """The keys of `config` that were read, or acted on."""
        applied = {PROXIMAL_MU} if self.proximal and self.steps_taken else set()
        if "lr" in self.config.read:
            applied |= {"lr_decay", "cosine_rounds"}
        return self.config.read | applied
