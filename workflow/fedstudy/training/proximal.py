"""The proximal term, which any Flower strategy can ask its clients for."""

from fedstudy.training.client import Client, Weights

PROXIMAL_MU = "proximal-mu"


class ProximalClient(Client):
    """Minimises loss + (mu / 2) ||w - w0||^2 (Li et al., 2020), for mu = config["proximal-mu"].

    It adds that term's gradient, mu (w - w0), in each step.
    """

    def gradient(self, gradients: Weights, weights: Weights) -> None:
        for name, gradient in gradients.items():
            gradient.add_(weights[name] - self.start[name], alpha=self.config[PROXIMAL_MU])
