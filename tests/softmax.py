"""Softmax regression on full batches, in which NumPy can follow every step of a simulation."""

import numpy as np
import pytest

from fedstudy.federation.messages import to_arrays

RATE = 0.1


class Problem:
    """A simulation's data and model in NumPy. The model is a matrix, with the bias last."""

    def __init__(self, simulation):
        self.simulation = simulation
        inputs = simulation.dataset.train_inputs.reshape(-1, 9) / 255
        self.x = np.column_stack([inputs, np.ones(len(inputs))])
        self.y = simulation.dataset.train_labels
        self.members = simulation.trainer.members
        self.sizes = np.array([len(own) for own in self.members])

    def model(self, weights=None):
        weights = weights or self.simulation.global_model
        return np.column_stack([weights["1.weight"], weights["1.bias"]]).astype(float)

    def gradient(self, w, client, shift=0, examples=None):
        own = self.members[client] if examples is None else examples
        scores = np.exp(self.x[own] @ w.T + shift)
        errors = scores / scores.sum(axis=1, keepdims=True) - np.eye(3)[self.y[own]]
        return errors.T @ self.x[own] / len(own)

    def descend(self, w, gradient, steps=3):
        for _ in range(steps):
            w = w - RATE * gradient(w)
        return w

    def follow(self, next_model, rounds=3):
        """`next_model(w, round)` must give what the simulation does."""
        w = self.model()
        for number in range(1, rounds + 1):
            w = next_model(w, number)
            self.simulation.play_round(number)
            np.testing.assert_allclose(self.model(), w, atol=2e-5)

    def assert_clients_use(self, own):
        final = self.simulation.final_measures()
        assert final["personalised"]
        for n, holdout in enumerate(self.simulation.clients.holdouts):
            found = self.model(to_arrays(self.simulation.own_model(n).state_dict()))
            np.testing.assert_allclose(found, own[n], atol=2e-5)
            right = (self.x[holdout] @ own[n].T).argmax(axis=1) == self.y[holdout]
            assert final["holdout_accuracy"][n] == pytest.approx(right.mean())

    def follow_averaging(self, gradient):
        """FedAvg of clients that descend along `gradient(local, start, client)`."""

        def next_model(w, _):
            ends = [self.descend(w, lambda v, n=n: gradient(v, w, n)) for n in range(3)]
            return np.average(ends, axis=0, weights=self.sizes)

        self.follow(next_model)
