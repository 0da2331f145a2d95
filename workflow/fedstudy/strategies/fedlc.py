"""A loss that allows for the classes that a client has few of."""

from torch import Tensor, nn

from fedstudy.training.client import Client


class FedLC(Client):
    """FedLC (Zhang et al., 2022). With n_k examples of class k, a client trains on the scores

        s_k - tau n_k^(-1/4)

    so a rare class must win by a wider margin. The model is tested on its plain scores.
    """

    tau: float = 1.0

    def objective(self, model: nn.Module, inputs: Tensor, targets: Tensor) -> Tensor:
        counts = self.label_counts.clamp(min=1e-8)  # a client may lack a class altogether
        return self.task_loss(self.scores(model(inputs)) - self.tau * counts**-0.25, targets)
