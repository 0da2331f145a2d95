"""Importing this loads what every trial of a user's code needs."""

from fedstudy.core.preloading import preload

preload(["fedstudy.planning.probes", "fedstudy.planning.trials", "flwr.clientapp.mod"])
