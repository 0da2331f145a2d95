"""The median in each coordinate."""

from flwr.serverapp.strategy import FedMedian

from fedstudy.strategies.robust import Robust


class Median(Robust, FedMedian):
    """FedMedian (Yin et al., 2018): in each coordinate, w <- the median of the w_i."""
