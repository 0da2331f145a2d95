"""Importing this does the part of a run's start that is the same for every run."""

from numba.core.registry import cpu_target

import fedstudy.running.estimating
import fedstudy.running.run
import fedstudy.training.engines.fused.sparse_block  # noqa: F401

cpu_target.target_context.refresh()  # Numba loads its own parts before it loads any kernel
