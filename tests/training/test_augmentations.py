"""Augmentations as plug-ins."""

import numpy as np
import pytest
import torch
from helpers import SGD, assert_same_model, lasting, numbers, with_model, write_npz

from fedstudy.core.errors import UserError
from fedstudy.federation import assembly
from fedstudy.training.engines.gpu import engine as gpu

SOURCE = """
import random
import numpy as np
import torch

class Invert:
    def __init__(self, white):
        self.white = white

    def __call__(self, image):
        return self.white - image

def brighten(image, by):
    return image + by

def noisy(example):
    return example + random.random() + np.random.rand() + torch.rand(())

def smaller(image):
    return image[:, 1:]
"""


@pytest.fixture(autouse=True)
def plugin(lab):
    write_npz(lab.folder / "d.npz", shape=(3, 3))
    lab.write("a.py", SOURCE)


def batches_of(simulation, client=0):
    return simulation.trainer._join(simulation._final_request(client))[1]


def test_they_apply_in_order_before_normalising_and_only_in_training(lab):
    augment = [{"kind": "a.py:Invert", "white": 1}, {"kind": "a.py:brighten", "by": 0.25}]
    with lab.simulation(**with_model("linear", augment=augment)) as simulation:
        batches = batches_of(simulation)
        chosen = batches.draws[0][:, 0]
        raw = simulation.dataset.train_inputs[chosen].reshape(-1, 1, 3, 3) / 255
        np.testing.assert_allclose(next(iter(batches))[0], (1 - raw + 0.25 - 0.5) / 0.2, atol=1e-5)
        tested = batches.examples.inputs.plain(torch.from_numpy(chosen))
        np.testing.assert_allclose(tested, (raw - 0.5) / 0.2, atol=1e-5)


def test_each_draw_has_its_own_randomness_and_every_loop_has_the_same(lab):
    keys = with_model("linear", augment="a.py:noisy")
    with lab.simulation(**keys, training={"epochs": 2}) as simulation:
        batches = batches_of(simulation)
        before = torch.get_rng_state()
        first, again, other = (
            torch.cat([inputs[:, 0, 0, 0] for inputs, _ in own])
            for own in (batches, batches, batches_of(simulation, 1))
        )
        assert torch.equal(first, again)
        assert len({*first.tolist(), *other.tolist()}) == len(first) + len(other)
        assert torch.equal(before, torch.get_rng_state())


def test_every_engine_and_a_resumed_run_see_the_same_examples(lab, monkeypatch):
    keys = {"training": SGD, **with_model("linear", augment=["flip", "a.py:noisy"])}
    lab.run(**keys, **lasting(1))
    assert numbers(lab.run(**keys)) == numbers(lab.run("whole", **keys))
    expected = lab.model(**keys, engine="plain")
    assert_same_model(lab.model(**keys), expected)
    monkeypatch.setattr(assembly, "choose_engine", lambda _, *rest: gpu.choose_engine(*rest))
    assert_same_model(lab.model("stacked", **keys), expected)


def test_a_change_of_shape_is_refused_before_any_job(lab):
    with pytest.raises(UserError, match=r"tensor shaped \(1, 3, 3\), not \(1, 2, 3\)"):
        lab.trial(**with_model("linear", augment="a.py:smaller"))


def test_rows_take_plugins_but_not_the_augmentations_of_images(lab):
    np.savez(lab.folder / "rows.npz", x_train=np.full((90, 2), 0.5), y_train=np.arange(90) % 2)
    rows = {"kind": "npz", "path": "rows.npz", "standardize": "none"}
    augment = {"kind": "a.py:brighten", "by": 2}
    with lab.simulation(datasets={"D": rows | {"augment": augment}}) as simulation:
        assert next(iter(batches_of(simulation)))[0].unique().tolist() == [2.5]
    with pytest.raises(UserError, match="augment: flip is for images"):
        lab.plan(datasets={"D": rows | {"augment": "flip"}})
