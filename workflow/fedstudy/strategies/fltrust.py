"""Trust each client as far as it agrees with the server's own training."""

import numpy as np

from fedstudy.federation.messages import Arrays, flatten
from fedstudy.strategies.robust import Robust
from fedstudy.strategies.updates import Updates


class FLTrust(Robust):
    """FLTrust (Cao et al., 2021). With s, the server's update from its `server_examples`:

        t_i = max(0, cos(u_i, s))
        w <- w + sum_i t_i (||s|| / ||u_i||) u_i / sum_i t_i

    If no client is trusted, the model stays as it is.
    """

    server_model: Arrays  # federation/server_data.py sets this in every round

    def __init__(self, server_examples: int) -> None:
        super().__init__()
        self.server_examples = server_examples

    def update_from(self, updates: Updates) -> np.ndarray:
        server_update = flatten(self.server_model) - flatten(self.start_arrays)
        norms = updates.norms()
        inverse_norms = np.divide(1, norms, out=np.zeros(len(norms)), where=norms > 0)
        # This is t_i ||s||, and ||s|| cancels in the shares.
        trust = np.maximum(updates.products_with(server_update), 0) * inverse_norms
        if not trust.any():
            return np.zeros_like(server_update)
        shares = trust / trust.sum()
        return updates.weighted_sum(shares * inverse_norms * np.linalg.norm(server_update))
