"""A server's optimiser after another rule."""

import numpy as np
import pytest
from helpers import SGD, assert_same_model, lasting, numbers, only, with_model, write_npz

from fedstudy.core.errors import UserError
from fedstudy.study.server_optimizers import SERVER_OPTIMIZERS

SMALL = {"training": SGD, **with_model("mlp")}


@pytest.fixture(autouse=True)
def small(lab):
    write_npz(lab.folder / "d.npz", count=90, shape=(3, 3))


@pytest.mark.parametrize("kind", SERVER_OPTIMIZERS)
def test_after_fedavg_it_is_the_strategy_of_that_name(lab, kind):
    keys = SMALL | lasting(3, dropout=0.3)
    wrapped = lab.model(**keys, **only("fedavg", server_optimizer=kind))
    assert_same_model(wrapped, lab.model(**keys, **only(kind)), atol=0)


def test_momentum_follows_the_median(problem):
    optimizer = {"kind": "fedavgm", "server_momentum": 0.5, "server_learning_rate": 2}
    run = problem("fedmedian", server_optimizer=optimizer)
    momentum = 0

    def next_model(w, _):
        nonlocal momentum
        ends = [run.descend(w, lambda v, n=n: run.gradient(v, n)) for n in range(3)]
        momentum = 0.5 * momentum + np.median(ends, axis=0) - w
        return w + 2 * momentum

    run.follow(next_model)


@pytest.mark.parametrize(("rule", "kind"), [("dp-fixed", "fedadam"), ("fedmedian", "fedavgm")])
def test_it_resumes_exactly(lab, rule, kind):
    keys = SMALL | only(rule, server_optimizer=kind)
    lab.run("first", **keys, **lasting(2))
    longer = lab.run("first", **keys, **lasting(4))
    assert [attempt["first_round"] for attempt in longer["attempts"]] == [0, 3]
    assert numbers(longer) == numbers(lab.run("second", **keys, **lasting(4)))


def test_its_arguments_can_be_tuned(lab):
    row = only("fedmedian", server_optimizer="fedadam", tune={"server_optimizer.eta": [0.1, 0.2]})
    specs = lab.plan(**row).runs.values()
    assert [spec.server_optimizer.arguments["eta"] for spec in specs] == [0.1, 0.2]


@pytest.mark.parametrize(
    ("rule", "kind", "message"),
    [
        ("fedadam", "fedavgm", "already has an optimiser"),
        ("feddyn", "fedadam", "own step"),
        ("local", "fedadam", "does not federate"),
        ("fedavg", "mine.py:Adam", "unknown kind"),
    ],
)
def test_it_is_refused_where_it_makes_no_sense(lab, rule, kind, message):
    with pytest.raises(UserError, match=message):
        lab.plan(**only(rule, server_optimizer=kind))
