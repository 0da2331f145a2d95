"""Triton kernels for a convolution, 2x2 max-pooling and ReLU, over a stack of clients.

A *cell* is one place of the pooled output, and its four *corners* are the places that were pooled.
A *tap* is one (channel, row, column) of a filter. Each kernel is a matrix product whose factors are
read straight from the images, so the unpooled output is never stored.

Arrays are contiguous, and start with the axes (client, example) or, for weights, (client, output).
No sum depends on the order in which the GPU runs its programs, so results repeat to the last bit.
"""

import triton
import triton.language as tl
from triton.language import constexpr, tensor

NO_WINNER = constexpr(-1)  # in place of a corner, where ReLU lets no gradient through


@triton.jit
def _window_start(
    example: tensor, cell: tensor, corner: tensor,
    CHANNELS: constexpr, HEIGHT: constexpr, WIDTH: constexpr, POOLED_WIDTH: constexpr,
) -> tensor:  # fmt: skip
    """Where in the images the window begins that gives this corner of this cell."""
    row = 2 * (cell // POOLED_WIDTH) + corner // 2
    column = 2 * (cell % POOLED_WIDTH) + corner % 2
    return example * (CHANNELS * HEIGHT * WIDTH) + row * WIDTH + column


@triton.jit
def _within_window(tap: tensor, HEIGHT: constexpr, WIDTH: constexpr, SIZE: constexpr) -> tensor:
    channel = tap // (SIZE * SIZE)
    row = tap // SIZE % SIZE
    return (channel * HEIGHT + row) * WIDTH + tap % SIZE


@triton.jit
def _unpooled(
    errors: tensor, winners: tensor, places: tensor, corner: tensor, is_inside: tensor
) -> tensor:
    """The gradient before pooling: that of the cell if this corner won it, and otherwise zero."""
    has_won = tl.load(winners + places, is_inside, other=NO_WINNER) == corner
    return tl.where(has_won, tl.load(errors + places, is_inside, other=0.0), 0.0)


@triton.jit(do_not_specialize=["examples"])
def forward(
    images: tensor, weight: tensor, bias: tensor, pooled: tensor, winners: tensor, examples: tensor,
    CHANNELS: constexpr, HEIGHT: constexpr, WIDTH: constexpr, SIZE: constexpr, OUTPUTS: constexpr,
    POOLED_HEIGHT: constexpr, POOLED_WIDTH: constexpr, OUTPUTS_TILE: constexpr,
    CELLS_TILE: constexpr, TAPS_TILE: constexpr,
) -> None:  # fmt: skip
    """A program fills `pooled` and `winners` for some cells of one client's examples."""
    CELLS: constexpr = POOLED_HEIGHT * POOLED_WIDTH
    TAPS: constexpr = CHANNELS * SIZE * SIZE
    client = tl.program_id(1).to(tl.int64)
    first_cell = tl.program_id(0) * CELLS_TILE
    outputs = tl.arange(0, OUTPUTS_TILE)[None, :]
    filters = client * OUTPUTS + outputs

    corners = tl.arange(0, 4 * CELLS_TILE)[:, None]
    cells = first_cell + corners // 4
    example = client * examples + cells // CELLS
    starts = _window_start(
        example, cells % CELLS, corners % 4, CHANNELS, HEIGHT, WIDTH, POOLED_WIDTH
    )
    sums = tl.zeros((4 * CELLS_TILE, OUTPUTS_TILE), tl.float32)
    for first_tap in range(0, TAPS, TAPS_TILE):
        taps = first_tap + tl.arange(0, TAPS_TILE)
        pixels = starts + _within_window(taps, HEIGHT, WIDTH, SIZE)[None, :]
        is_pixel = (cells < examples * CELLS) & (taps[None, :] < TAPS)
        is_weight = (taps[:, None] < TAPS) & (outputs < OUTPUTS)
        windows = tl.load(images + pixels, is_pixel, other=0.0)
        weights = tl.load(weight + filters * TAPS + taps[:, None], is_weight, other=0.0)
        sums = tl.dot(windows, weights, sums, input_precision="ieee")
    sums += tl.load(bias + filters, outputs < OUTPUTS, other=0.0)

    by_cell = tl.reshape(sums, (CELLS_TILE, 4, OUTPUTS_TILE))
    # As in torch, a corner that is not a number wins its cell.
    is_nan = by_cell != by_cell
    largest, winner = tl.max(tl.where(is_nan, float("inf"), by_cell), axis=1, return_indices=True)
    largest += tl.sum(tl.where(is_nan, by_cell, 0.0), axis=1)
    own_cells = first_cell + tl.arange(0, CELLS_TILE)[:, None]
    own_example = client * examples + own_cells // CELLS
    places = (own_example * OUTPUTS + outputs) * CELLS + own_cells % CELLS
    is_inside = (own_cells < examples * CELLS) & (outputs < OUTPUTS)
    tl.store(pooled + places, tl.where(largest <= 0, 0.0, largest), is_inside)
    tl.store(winners + places, tl.where(largest <= 0, NO_WINNER, winner).to(tl.int8), is_inside)


@triton.jit(do_not_specialize=["examples", "share_size"])
def weight_gradients(
    images: tensor, errors: tensor, winners: tensor, weight_shares: tensor, bias_shares: tensor,
    examples: tensor, share_size: tensor,
    CHANNELS: constexpr, HEIGHT: constexpr, WIDTH: constexpr, SIZE: constexpr, OUTPUTS: constexpr,
    POOLED_HEIGHT: constexpr, POOLED_WIDTH: constexpr, OUTPUTS_TILE: constexpr,
    CELLS_TILE: constexpr, TAPS_TILE: constexpr,
) -> None:  # fmt: skip
    """A program sums some taps' gradients over its share of one client's cells.

    The bias counts as one more tap, whose pixel is always 1. The caller adds up the shares.
    """
    CELLS: constexpr = POOLED_HEIGHT * POOLED_WIDTH
    TAPS: constexpr = CHANNELS * SIZE * SIZE
    share = tl.program_id(0)
    client = tl.program_id(2).to(tl.int64)
    taps = tl.program_id(1) * TAPS_TILE + tl.arange(0, TAPS_TILE)[None, :]
    within_window = _within_window(taps, HEIGHT, WIDTH, SIZE)
    outputs = tl.arange(0, OUTPUTS_TILE)[:, None]
    corners = tl.arange(0, 4 * CELLS_TILE)

    sums = tl.zeros((OUTPUTS_TILE, TAPS_TILE), tl.float32)
    for first_cell in range(share * CELLS_TILE, examples * CELLS, tl.num_programs(0) * CELLS_TILE):
        cells = first_cell + corners // 4
        is_cell = cells < examples * CELLS
        example = client * examples + cells // CELLS
        places = (example[None, :] * OUTPUTS + outputs) * CELLS + (cells % CELLS)[None, :]
        is_error = is_cell[None, :] & (outputs < OUTPUTS)
        unpooled = _unpooled(errors, winners, places, corners[None, :] % 4, is_error)
        starts = _window_start(
            example, cells % CELLS, corners % 4, CHANNELS, HEIGHT, WIDTH, POOLED_WIDTH
        )
        is_pixel = is_cell[:, None] & (taps < TAPS)
        windows = tl.load(images + starts[:, None] + within_window, is_pixel, other=1.0)
        sums = tl.dot(unpooled, windows, sums, input_precision="ieee")

    filters = client * OUTPUTS + outputs
    own_share = share.to(tl.int64) * share_size
    is_output = outputs < OUTPUTS
    tl.store(weight_shares + own_share + filters * TAPS + taps, sums, is_output & (taps < TAPS))
    tl.store(bias_shares + own_share + filters + taps - TAPS, sums, is_output & (taps == TAPS))


@triton.jit(do_not_specialize=["examples"])
def image_gradients(
    weight: tensor, errors: tensor, winners: tensor, gradients: tensor, examples: tensor,
    CHANNELS: constexpr, HEIGHT: constexpr, WIDTH: constexpr, SIZE: constexpr, OUTPUTS: constexpr,
    POOLED_HEIGHT: constexpr, POOLED_WIDTH: constexpr, OUTPUTS_TILE: constexpr,
    CHANNELS_TILE: constexpr, PIXELS_TILE: constexpr,
) -> None:  # fmt: skip
    """A program fills `gradients` for all channels of some pixels of one client's examples."""
    CELLS: constexpr = POOLED_HEIGHT * POOLED_WIDTH
    PIXELS: constexpr = HEIGHT * WIDTH
    client = tl.program_id(1).to(tl.int64)
    pixels = tl.program_id(0) * PIXELS_TILE + tl.arange(0, PIXELS_TILE)[None, :]
    is_pixel = pixels < examples * PIXELS
    example = client * examples + pixels // PIXELS
    channels = tl.arange(0, CHANNELS_TILE)[:, None]

    sums = tl.zeros((CHANNELS_TILE, PIXELS_TILE), tl.float32)
    for first_output in range(0, OUTPUTS, OUTPUTS_TILE):
        outputs = first_output + tl.arange(0, OUTPUTS_TILE)
        filters = ((client * OUTPUTS + outputs[None, :]) * CHANNELS + channels) * (SIZE * SIZE)
        is_weight = (outputs[None, :] < OUTPUTS) & (channels < CHANNELS)
        planes = (example * OUTPUTS + outputs[:, None]) * CELLS
        for tap in range(SIZE * SIZE):
            # The place of the unpooled output that saw each pixel through this tap
            row = pixels % PIXELS // WIDTH - tap // SIZE
            column = pixels % WIDTH - tap % SIZE
            is_row = (row >= 0) & (row < 2 * POOLED_HEIGHT)
            is_column = (column >= 0) & (column < 2 * POOLED_WIDTH)
            is_error = is_pixel & is_row & is_column & (outputs[:, None] < OUTPUTS)
            places = planes + (row // 2 * POOLED_WIDTH + column // 2)
            unpooled = _unpooled(errors, winners, places, row % 2 * 2 + column % 2, is_error)
            weights = tl.load(weight + filters + tap, is_weight, other=0.0)
            sums = tl.dot(weights, unpooled, sums, input_precision="ieee")
    own_places = (example * CHANNELS + channels) * PIXELS + pixels % PIXELS
    tl.store(gradients + own_places, sums, is_pixel & (channels < CHANNELS))
