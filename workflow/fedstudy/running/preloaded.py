"""Importing this does the part of a run's start that is the same for every run."""

import gc

import flwr.serverapp.strategy  # noqa: F401

import fedstudy.running.run  # noqa: F401

# A fork's garbage collector would otherwise touch, and thereby copy, all the libraries' objects.
gc.freeze()
