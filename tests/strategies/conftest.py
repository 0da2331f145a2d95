from contextlib import ExitStack

import pytest
from helpers import MODELS, lasting, only, write_npz
from softmax import RATE, Problem


@pytest.fixture(params=["auto", "plain"])
def problem(lab, request):
    write_npz(lab.folder / "d.npz", shape=(3, 3))
    with ExitStack() as stack:

        def start(kind, training=None, experiment=None, attacks=None, **keys):
            simulation = lab.simulation(
                datasets={"D": {"kind": "npz", "path": "d.npz", "model": f"{MODELS}:linear"}},
                distributions={"P": "dirichlet"},
                training={"optimizer": "sgd", "lr": RATE, "batch_size": 999, "epochs": 3},
                attacks=attacks or {"none": "none"},
                engine=request.param,
                **only(kind, training=training or {}, **keys),
                **lasting(3, **experiment or {}),
            )
            return Problem(stack.enter_context(simulation))

        yield start
