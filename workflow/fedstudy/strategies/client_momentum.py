"""Momentum that a client keeps between rounds."""

from fedstudy.training.client import Client, Weights


class ClientMomentum(Client):
    """Sends a running mean of its updates, which leaves attackers less noise to hide in.

        m_i <- beta m_i + (1 - beta) (w_i - w), from m_i = 0

    With one SGD step a round, this is the workers' momentum of Karimireddy et al. (2021).
    """

    beta: float = 0.9

    def update(self, weights: Weights) -> Weights:
        for name, start in self.start.items():
            own = weights[name] - start
            self.state[name] = self.beta * self.state.get(name, 0) + (1 - self.beta) * own
        return {name: start + self.state[name] for name, start in self.start.items()}
