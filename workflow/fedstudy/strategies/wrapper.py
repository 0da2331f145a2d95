"""A strategy around another."""

from flwr.serverapp.strategy import FedAvg, Strategy

from fedstudy.strategies.common import ANY_NODES


class Wrapper(FedAvg):
    """Changes how `strategy` trains, and leaves clients' evaluation to it."""

    def __init__(self, strategy: Strategy) -> None:
        super().__init__(**ANY_NODES)
        self.strategy = strategy
        # Its very methods, since whose they are decides whether clients are asked to evaluate.
        for hook in ("configure_evaluate", "aggregate_evaluate"):
            setattr(self, hook, getattr(strategy, hook))
