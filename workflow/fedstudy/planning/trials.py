"""Try a study's plug-ins before any job starts."""

import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from inspect import signature
from pathlib import Path

import cloudpickle
import torch
from flwr.serverapp.strategy import (
    DifferentialPrivacyServerSideAdaptiveClipping,
    DifferentialPrivacyServerSideFixedClipping,
    FedProx,
)

from fedstudy.core.errors import UserError
from fedstudy.core.loading import PLUGINS, load_part
from fedstudy.core.specs import RunSpec
from fedstudy.federation.simulation import build_strategy, client_class
from fedstudy.federation.wire import act_as_server
from fedstudy.planning.plan import Plan
from fedstudy.study.dataset_kinds import Source
from fedstudy.training.network import build_model

CLIPPING = (
    DifferentialPrivacyServerSideAdaptiveClipping,
    DifferentialPrivacyServerSideFixedClipping,
)


def try_plugins(plan: Plan) -> None:
    act_as_server()
    tried = set()
    for entry in plan.grid.entries:
        spec = plan.grid.runs[entry.run]
        if (case := (entry.dataset, entry.strategy, str(entry.tuned))) in tried:
            continue
        tried.add(case)
        source = plan.grid.sources[spec.partition.dataset]
        with _blamed(f"datasets > {entry.dataset} > model"):
            leaked = _changing_buffers(spec, source)
        with _blamed(f"strategies > {entry.strategy}"):
            strategy = build_strategy(spec)
            cloudpickle.dumps(strategy)  # as every checkpoint will
            client_class(spec)
            own = set(signature(type(strategy)).parameters) if spec.strategy.plugin else set()
            for key in own & set(entry.tuned) - set(spec.strategy.arguments):
                raise UserError(
                    f"'{key}' is both a training key and an argument of {spec.strategy.name}. To "
                    f"tune the argument, also give '{key}' a value in the row"
                )
            if isinstance(strategy, FedProx) and not spec.client:
                raise UserError(
                    "FedProx only sends mu. Add 'client: file.py:ProximalClient', with "
                    "'from fedstudy.training.proximal import ProximalClient' in that file"
                )
            if isinstance(strategy, CLIPPING) and leaked:
                raise UserError(
                    f"the model of '{entry.dataset}' learns the buffer {leaked[0]} from the data, "
                    "which clipping and noise do not cover. Use GroupNorm in place of BatchNorm"
                )


def _changing_buffers(spec: RunSpec, source: Source) -> list[str]:
    model = build_model(load_part(spec.model), source.shape, source.classes, seed=0)
    before = {name: buffer.clone() for name, buffer in model.named_buffers()}
    model.train()(torch.randn(4, *source.shape)).sum().backward()
    return [name for name, buffer in model.named_buffers() if not torch.equal(buffer, before[name])]


@contextmanager
def _blamed(place: str) -> Iterator[None]:
    try:
        yield
    except UserError as error:
        raise UserError(f"{place}: {error}") from error
    except Exception as error:
        own = [
            f
            for f in traceback.extract_tb(error.__traceback__)
            if Path(f.filename).is_relative_to(PLUGINS)
        ]
        line = f"{Path(own[-1].filename).name}, line {own[-1].lineno}: " if own else ""
        raise UserError(
            f"{place}: a trial failed: {line}{type(error).__name__}: {error}"
        ) from error
