"""Replay a training step as a CUDA graph, but only once it has given the same bits as the step."""

from collections.abc import Callable
from warnings import warn

import torch
from torch import Tensor

from fedstudy.training.engines.gpu.memory import is_out_of_memory

Step = Callable[[], None]


def as_graph(step: Step, rehearse: Callable[[Step], list[Tensor]]) -> Step:
    """`rehearse` runs a few steps from a fixed start and returns everything that they change."""
    expected = rehearse(step)
    try:
        replay = capture(step)
    except RuntimeError as error:
        if is_out_of_memory(error):
            raise
        warn(f"training without a CUDA graph, as capture failed: {error}", stacklevel=2)
        return step
    if not all(map(torch.equal, rehearse(replay), expected)):
        warn("training without a CUDA graph, as its replay gave other numbers", stacklevel=2)
        return step
    return replay


def capture(step: Step) -> Step:
    side = torch.cuda.Stream()  # torch asks for warm-up on a side stream
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        for _ in range(3):
            step()
    torch.cuda.current_stream().wait_stream(side)
    graph = torch.cuda.CUDAGraph()
    # The outer block restores the stream, which a failed capture would leave changed.
    with torch.cuda.stream(torch.cuda.current_stream()), torch.cuda.graph(graph, stream=side):
        step()
    return graph.replay
