"""Find state that users' code keeps outside weights, `Client.state` and the strategy's attributes.

Such state would pass from one client to the next, and be lost when a run is resumed.
"""

import gc
import pickle
import random
import zlib
from collections import deque
from collections.abc import Collection, Iterable, Iterator, Mapping
from functools import cache, partial
from itertools import count
from types import FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from fedstudy.core.errors import UserError

SCALARS = (bool, int, float, complex, str, bytes, type(None), np.generic, count)
CachedFunction = type(cache(len))  # what functools.cache and lru_cache make
Description = dict[str, Any]


class StateWalker:
    """Describes all that can be reached from some objects, so that a change to it can be seen.

    It enters containers, torch modules and what the user's own modules define, but not the insides
    of libraries. The values of the `tracked` tensors are left out, since they are meant to change.
    """

    def __init__(self, own_modules: Collection[str], tracked: Iterable[Tensor] = ()) -> None:
        self.own_modules = own_modules
        self.tracked = {id(tensor) for tensor in tracked}
        self.cached: list[tuple[str, Any]] = []  # the results that cached functions hold, by path

    def describe(self, roots: Mapping[str, Any]) -> Description:
        """A small value for each path, such as "net.layers[0].calls"."""
        found: Description = {}
        seen: dict[int, Any] = {}  # holds the objects too, so that no id is used twice
        waiting = deque(roots.items())
        while waiting:
            path, value = waiting.popleft()
            if isinstance(value, SCALARS):
                found[path] = repr(value)
            elif id(value) not in seen:
                seen[id(value)] = value
                found[path] = self._summary(value)
                if isinstance(value, CachedFunction) and value.__module__ in self.own_modules:
                    self.cached += [(f"{path}()", result) for result in _cached_results(value)]
                waiting.extend((path + step, inner) for step, inner in self._children(value))
        return found

    def _summary(self, value: Any) -> Any:
        if isinstance(value, Tensor):
            hooks = len(value._backward_hooks or ())
            content = None if id(value) in self.tracked else checksum(value)
            return value.shape, value.dtype, value.requires_grad, hooks, content
        if isinstance(value, np.ndarray):
            return value.shape, zlib.crc32(value.tobytes())
        if isinstance(value, set | frozenset):
            return frozenset(value)
        return type(value)

    def _children(self, value: Any) -> Iterator[tuple[str, Any]]:
        if isinstance(value, dict):
            yield from ((f"[{key!r}]", inner) for key, inner in value.items())
        elif isinstance(value, list | tuple | deque):
            yield from ((f"[{place}]", inner) for place, inner in enumerate(value))
        elif (generator_state := _generator_state(value)) is not None:
            yield ".state", generator_state
        elif isinstance(value, MethodType):
            yield from ((".__self__", value.__self__), (".__func__", value.__func__))
        elif isinstance(value, staticmethod | classmethod):
            yield "", value.__func__
        elif isinstance(value, partial):
            yield from ((".func", value.func), (".args", value.args), (".keywords", value.keywords))
        elif isinstance(value, nn.Module | SimpleNamespace) or self._is_own(value):
            yield from ((f".{name}", inner) for name, inner in _attributes(value))

    def _is_own(self, value: Any) -> bool:
        if isinstance(value, ModuleType):
            return value.__name__ in self.own_modules
        owner = value if isinstance(value, type | FunctionType) else type(value)
        return owner.__module__ in self.own_modules


def _attributes(value: Any) -> Iterator[tuple[str, Any]]:
    for name, inner in getattr(value, "__dict__", {}).items():
        is_mode = name == "training" and isinstance(value, nn.Module)
        is_empty = isinstance(inner, dict) and not inner  # a torch module has a dozen of these
        if not (name.startswith("__") or is_mode or is_empty):
            yield name, inner
    if isinstance(value, FunctionType):
        code, defaults = value.__code__, value.__defaults__ or ()
        names = code.co_varnames[code.co_argcount - len(defaults) : code.co_argcount]
        yield from zip(names, defaults, strict=False)
        yield from (value.__kwdefaults__ or {}).items()
        for name, cell in zip(value.__code__.co_freevars, value.__closure__ or (), strict=True):
            if name != "__class__":
                yield name, _content(cell)


def _cached_results(function: Any) -> Iterator[Any]:
    """What functools.cache or lru_cache holds. Only the garbage collector can list that."""
    is_bounded = function.cache_parameters()["maxsize"] is not None
    for held in gc.get_referents(function):
        if type(held) is not dict:
            yield held
        elif not is_bounded and held is not vars(function):
            yield from held.values()
        # A bounded cache lists its results directly, beside a dictionary of its own links.
        elif not all(type(link).__name__ == "_lru_list_elem" for link in held.values()):
            yield held


def _content(cell: Any) -> Any:
    try:
        return cell.cell_contents
    except ValueError:  # a variable that has no value yet
        return None


def _generator_state(value: Any) -> Any:
    if isinstance(value, np.random.Generator):
        return value.bit_generator.state
    if isinstance(value, np.random.RandomState | torch.Generator):
        return value.get_state()
    return hash(value.getstate()[1]) if type(value) is random.Random else None


def checksum(tensor: Tensor) -> int:
    dense = tensor.detach().to_dense().cpu().contiguous()
    return zlib.crc32(dense.flatten().view(torch.uint8).numpy().data)


def python_state(model: nn.Module) -> object:
    """The model's attributes, and where Python's and NumPy's generators stand."""
    modules = {type(layer).__module__ for layer in model.modules()}
    attributes = StateWalker(modules, tracked=model.parameters()).describe({"model": model})
    return attributes, random.getstate(), pickle.dumps(np.random.get_state())  # noqa: NPY002


class GlobalsGuard:
    """Refuses plug-ins whose globals or class attributes change while a run trains."""

    def __init__(self) -> None:
        # By id and path. The object is kept too, so that no other can get its id.
        self._before: dict[tuple[int, str], tuple[Any, Description]] = {}

    def check(self, modules: list[ModuleType], weights: Iterable[Tensor]) -> None:
        """Compare each module, and each result that it has cached, with how it was first seen."""
        walker = StateWalker({module.__name__ for module in modules}, weights)
        for module in modules:
            variables = {n: v for n, v in _attributes(module) if not isinstance(v, ModuleType)}
            self._compare(module, walker.describe(variables), module)
            results, walker.cached = walker.cached, []
            for path, result in results:
                self._compare(result, walker.describe({path: result}), module, path)

    def _compare(self, owner: Any, now: Description, module: ModuleType, path: str = "") -> None:
        _, before = self._before.setdefault((id(owner), path), (owner, now))
        changed = [path for path in {**before, **now} if before.get(path) != now.get(path)]
        if changed:
            file = str(module.__file__).rpartition("/")[2]
            raise UserError(
                f"{changed[0]} in {file} changed during training. A global, a class attribute or a "
                "default argument would pass between clients, and be lost when a run resumes. Keep "
                "it in a client's self.state, in an attribute that the strategy's __init__ sets, "
                "or in a model's buffer. For a value that is made once and never changed, use "
                "functools.cache"
            )
