"""The client's side of FedProx."""

from fedstudy.training.client import Client, Weights


class ProximalClient(Client):
    """Minimises loss + (mu / 2) ||w - w0||^2, by adding that term's gradient, mu (w - w0)."""

    stackable = True

    def gradient(self, gradients: Weights, weights: Weights) -> None:
        for name, gradient in gradients.items():
            gradient.add_(weights[name] - self.start[name], alpha=self.config["proximal-mu"])
