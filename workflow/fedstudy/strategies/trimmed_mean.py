"""The mean in each coordinate, without the extremes."""

from flwr.serverapp.strategy import FedTrimmedAvg

from fedstudy.strategies.robust import Robust


class TrimmedMean(Robust, FedTrimmedAvg):
    """The trimmed mean (Yin et al., 2018).

    In each coordinate, w <- the mean of the w_i without the floor(beta n) lowest and highest.
    """

    def __init__(self, beta: float) -> None:
        super().__init__(beta=beta)
