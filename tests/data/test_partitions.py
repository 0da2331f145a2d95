from pkgutil import resolve_name

import numpy as np
import pytest
from helpers import images, write_npz
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from fedstudy.core.errors import UserError
from fedstudy.core.specs import Component, PartitionSpec
from fedstudy.data.client_tests import client_tests
from fedstudy.data.distributions.rotation import rotate
from fedstudy.data.partitions import make_partition
from fedstudy.data.store import Dataset
from fedstudy.study.distributions import DISTRIBUTIONS


def partition(kind, clients, seed=0, holdout=0.2, each=100, **keys):
    labels = np.repeat(np.arange(10), each)  # sorted, as in an image folder
    dataset = Dataset(
        labels, labels, labels, labels, list("abcdefghij"), np.arange(len(labels)) % clients
    )
    row = DISTRIBUTIONS[kind](kind=kind, **keys)
    component = Component(module="", name="", code="", arguments=row.sharing_arguments)
    spec = PartitionSpec(
        dataset="",
        distribution=component,
        code="",
        clients=clients,
        holdout=holdout,
        seed=seed,
        numpy="",
    )
    return make_partition(spec, dataset, resolve_name(row.builder))


@given(
    st.sampled_from(list(DISTRIBUTIONS)), st.integers(1, 25), st.integers(0, 99), st.floats(0, 0.99)
)
def test_every_example_lands_in_exactly_one_place(kind, clients, seed, holdout):
    clients = max(clients, 5) if kind == "labels" else clients
    made = partition(kind, clients, seed, holdout)
    training, held_out = made.examples(held_out=False), made.examples(held_out=True)
    assert sorted(np.concatenate(training + held_out)) == list(range(1000))
    for own, spare, counts in zip(training, held_out, made.counts, strict=True):
        assert len(own) > 0
        assert abs(len(spare) - holdout * counts.sum()) <= 1
        assert (np.bincount(np.concatenate([own, spare]) // 100, minlength=10) == counts).all()
    assert (partition(kind, clients, seed, holdout).client == made.client).all()


def test_iid_shuffles_sorted_data():
    counts = partition("iid", 4).counts
    assert (counts.sum(axis=1) == 250).all()
    assert counts.min() > 10


@pytest.mark.parametrize("alpha", [0.3, 5])
def test_dirichlet_shares_have_the_variance_of_the_distribution(alpha):
    shares = [
        partition("dirichlet", 10, seed, each=1000, alpha=alpha).counts / 1000 for seed in range(30)
    ]
    assert np.var(shares) == pytest.approx(0.1 * 0.9 / (10 * alpha + 1), rel=0.1)


def test_self_balancing_gives_no_more_to_a_full_client():
    counts = partition("dirichlet", 5, self_balancing=True).counts
    full = counts.cumsum(axis=1)[:, :-1] >= 200
    assert full.any()
    assert not counts[:, 1:][full].any()


def test_shards_limit_classes_and_quantity_skews_only_sizes():
    assert ((partition("shards", 10).counts > 0).sum(axis=1) <= 2).all()
    counts = partition("quantity", 5, each=5000).counts
    assert counts.sum(axis=1).max() > 3 * counts.sum(axis=1).min()
    np.testing.assert_allclose(
        counts[counts.sum(axis=1).argmax()] / counts.sum(axis=1).max(), 0.1, atol=0.01
    )


@given(st.integers(1, 10), st.integers(10, 25), st.integers(0, 99))
def test_each_client_holds_exactly_its_number_of_labels(number, clients, seed):
    counts = partition("labels", clients, seed, labels_per_client=number).counts
    assert ((counts > 0).sum(axis=1) == number).all()
    assert np.ptp((counts > 0).sum(axis=0)) <= 1
    assert all(np.ptp(shares[shares > 0]) <= 1 for shares in counts.T)


def test_rotation_turns_each_clients_training_and_test_images(lab):
    with lab.simulation(distributions={"Turned": "rotation"}) as simulation:
        dataset, made = simulation.dataset, simulation.partition
    for client, test in enumerate(client_tests(dataset, made, seed=0)):
        own = made.client == client
        for found, plain in (
            (dataset.train_inputs[own], images(210)[0][own]),
            (dataset.test_inputs[test], images(60, seed=1)[0][test]),
        ):
            np.testing.assert_array_equal(found[..., 0], np.rot90(plain, client, axes=(1, 2)))


def test_any_angle_turns_an_oblong_image_as_scipy_does():
    image = np.random.default_rng(0).random((1, 15, 21, 1), np.float32)
    expected = ndimage.rotate(image, 20, (1, 2), reshape=False, order=1, mode="grid-constant")
    np.testing.assert_allclose(rotate(image, 1, 2, None, [0, 20]), expected, atol=1e-5)


def test_noise_grows_evenly_with_the_clients_number(lab):
    with lab.simulation(distributions={"Noisy": {"kind": "noise", "sigma": 0.4}}) as simulation:
        noise = simulation.dataset.train_inputs[..., 0] - images(210)[0] / 255
        spreads = [noise[simulation.partition.client == client].std() for client in range(3)]
    assert spreads == pytest.approx([0, 0.2, 0.4], abs=0.005)


def test_an_impossible_draw_says_what_to_change():
    with pytest.raises(UserError, match="Raise alpha, or lower clients or min_size"):
        partition("dirichlet", 50, alpha=0.001)


@given(st.sampled_from(["iid", "dirichlet", "shards"]), st.integers(1, 25), st.integers(0, 99))
def test_each_client_is_tested_on_classes_in_the_proportions_that_it_holds(kind, clients, seed):
    made = partition(kind, clients, seed)
    labels = np.repeat(np.arange(10), 37)
    tests = client_tests(Dataset(labels, labels, labels, labels, []), made, seed)
    assert sorted(np.concatenate(tests)) == list(range(370))
    for own, held in zip(tests, made.counts, strict=True):
        assert (np.abs(np.bincount(labels[own], minlength=10) - 0.37 * held) < 1).all()


def test_real_clients_keep_their_training_and_test_examples(lab):
    sites = np.array(["Bath", "York"])
    train, test = sites[(np.arange(210) < 50).astype(int)], sites[(np.arange(60) < 7).astype(int)]
    write_npz(lab.folder / "d.npz", client_train=train, client_test=test)
    with pytest.raises(UserError, match="names 2 clients"):
        lab.plan(distributions={"Sites": "given"})
    final = lab.run(distributions={"Sites": "given"}, experiments={"main": {"rounds": 1}})["final"]
    assert (final["holdout_size"], final["test_size"]) == ([32, 10], [53, 7])
