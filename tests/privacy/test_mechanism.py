"""The round adds the very noise that the accountant is told of, to a sum that it has clipped."""

import numpy as np
import pytest
from helpers import MODELS, SGD, lasting, only, with_model, write_npz

from fedstudy.federation import simulation as simulation_module
from fedstudy.federation.messages import flatten

CLIENTS = 10
EXPECTED = 2.5
POISSON = {"clients": CLIENTS, "participation": 0.25, "sampling": "poisson"}
CLIP = 1e-3  # below any client's update


@pytest.fixture
def play(lab, monkeypatch):
    """Plays a round for each list of clients. Gives the model's steps, and the rounds' rows."""

    def rounds(row, cohorts, model="linear", dropout=0.0, **keys):
        monkeypatch.setattr(simulation_module, "sample_clients", lambda _, n: cohorts[n - 1])
        keys |= row | with_model(model) | lasting(9, **POISSON, dropout=dropout, eval_every=9999)
        with lab.simulation(training=SGD, engine="plain", **keys) as simulation:
            models, rows = [flatten(simulation.global_model)], []
            for number in range(1, len(cohorts) + 1):
                rows.append(simulation.play_round(number))
                models.append(flatten(simulation.global_model))
        return np.diff(models, axis=0), rows

    return rounds


def fixed(noise, **keys):
    return only("dp-fixed", noise_multiplier=noise, clipping_norm=CLIP, **keys)


def test_a_client_adds_one_clip_norm_over_the_expected_number_whoever_else_is_there(play):
    def step(cohort):
        return play(fixed(1), [cohort])[0][0]

    alone = step([0]) - step([])
    assert np.linalg.norm(alone) == pytest.approx(CLIP / EXPECTED, rel=1e-3)
    np.testing.assert_allclose(step([0, 1, 2, 3, 4]) - step([1, 2, 3, 4]), alone, atol=2e-7)


def test_clients_that_drop_out_or_send_nan_are_as_good_as_not_sampled(play):
    nobody, _ = play(fixed(1), [[]])
    dropped, (row,) = play(fixed(1), [[0, 1, 2, 3]], dropout=0.9999)
    assert row["failed_clients"] == 4
    np.testing.assert_allclose(dropped, nobody, atol=2e-7)
    broken, (row,) = play(fixed(1), [[0, 1]], attacks={"A": {"kind": "nan", "fraction": 1}})
    assert row["nonfinite_clients"] == 2
    np.testing.assert_allclose(broken, nobody, atol=2e-7)


def test_a_lie_about_examples_changes_nothing(play):
    honest, _ = play(fixed(1), [[0, 9]])
    lie = {"kind": "lie", "fraction": 0.1, "who": "last", "overclaim": 1e6}
    np.testing.assert_array_equal(play(fixed(1), [[0, 9]], attacks={"A": lie})[0], honest)


def test_the_noise_has_the_accounted_size_and_is_new_in_every_round(play):
    steps, _ = play(fixed(100), [[], [0], list(range(CLIENTS)), []], model="mlp")
    assert steps.shape[1] > 10_000
    np.testing.assert_allclose(steps.std(axis=1), 100 * CLIP / EXPECTED, rtol=0.02)
    assert abs(np.corrcoef(steps) - np.eye(4)).max() < 0.04


def test_the_noise_says_nothing_of_who_was_sampled(lab):
    keys = (
        fixed(1e4) | with_model("linear") | lasting(9, **POISSON | {"clients": 2}, eval_every=999)
    )
    with lab.simulation(training=SGD, engine="plain", **keys) as simulation:
        models, sampled = [flatten(simulation.global_model)], []
        for number in range(1, 201):
            simulation.play_round(number)
            models.append(flatten(simulation.global_model))
            sampled.append(0 in simulation.grid.online)
    noise = np.diff(models, axis=0)
    assert abs(np.corrcoef(sampled, np.hstack([noise, abs(noise)]).T)[0, 1:]).max() < 0.27


def counts(rows, quantile):
    """The noisy sum of (vote - 1/2) in each round but the last, from how the clip norm moved."""
    moves = np.diff(np.log([row["clip_norm"] for row in rows]))
    return EXPECTED * (moves / -0.2 + quantile - 0.5)


@pytest.mark.parametrize(
    ("clip", "dropout", "each"), [(1e-6, 0, -0.5), (99, 0, 0.5), (1, 0.9999, 0.4)]
)
def test_a_client_moves_the_count_by_at_most_a_half(play, clip, dropout, each):
    row = only(
        "dp-adaptive", noise_multiplier=0, initial_clipping_norm=clip, target_clipped_quantile=0.9
    )
    _, rows = play(row, [[], [0], [0, 1, 2, 3], []], dropout=dropout)
    np.testing.assert_allclose(counts(rows, 0.9), [0, each, 4 * each], atol=1e-9)


def test_the_updates_noise_and_the_counts_together_are_the_accounted_noise(play):
    row = only("dp-adaptive", noise_multiplier=0.8, clipped_count_stddev=0.5)
    steps, rows = play(row, [[]] * 600)
    on_update = np.std(steps * EXPECTED / [[one["clip_norm"]] for one in rows])
    on_count = np.std(counts(rows, 0.5))
    assert (on_update**-2 + (0.5 / on_count) ** 2) ** -0.5 == pytest.approx(0.8, rel=0.05)


@pytest.mark.parametrize("kind", ["fedavgm", "fedadam"])
def test_a_servers_optimiser_sees_only_the_noisy_update_even_in_an_empty_round(play, kind):
    cohorts = [[0, 1], [], []]  # so that later updates do not depend on the model
    noisy, _ = play(fixed(3), cohorts)
    options = {"fedavgm": {}, "fedadam": {"eta": 0.01, "bias_correction": False}}[kind]
    steps, rows = play(fixed(3, server_optimizer={"kind": kind, **options}), cohorts)
    mean = square = 0
    for update, step in zip(noisy, steps, strict=True):
        mean = 0.9 * mean + update
        square = 0.99 * square + 0.01 * update**2
        expected = mean if kind == "fedavgm" else 0.01 * 0.1 * mean / (np.sqrt(square) + 1e-3)
        np.testing.assert_allclose(step, expected, atol=1e-6)
    assert rows[-1]["clip_norm"] == CLIP


@pytest.mark.parametrize("optimizer", [None, "fedadam"])
def test_personal_layers_stay_with_their_client_and_get_no_noise(lab, optimizer):
    write_npz(lab.folder / "d.npz", count=60)
    model = with_model(f"{MODELS}:batch_norm_cnn")
    row = fixed(1, personal=["batch-norm", "last-layer"], server_optimizer=optimizer)
    with lab.simulation(training=SGD, engine="plain", **row, **model) as simulation:
        personal = set(simulation.trainer.personal)
        assert any("running_mean" in name for name in personal)
        replies = simulation.grid.send_and_receive(simulation.begin_round(1))
        sent = {name for r in replies for own in r.content.array_records.values() for name in own}
        assert sent == simulation.initial.keys() - personal
        simulation.play_round(2)
        for name, array in simulation.global_model.items():
            assert (array == simulation.initial[name]).all() == (name in personal)
