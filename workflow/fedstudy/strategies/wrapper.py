"""A strategy around another."""

from flwr.serverapp.strategy import FedAvg, Strategy

from fedstudy.strategies.common import ANY_NODES


class Wrapper(FedAvg):
    """Changes how `strategy` trains, and leaves clients' evaluation to it."""

    def __init__(self, strategy: Strategy) -> None:
        super().__init__(**ANY_NODES)
        self.strategy = strategy
        # Methods of ours that passed the call on would make `has_own_evaluation` always true.
        for hook in ("configure_evaluate", "aggregate_evaluate"):
            setattr(self, hook, getattr(strategy, hook))
