"""Small float32 tiles for Numba, which LLVM keeps in the processor's vector registers.

Numba's automatic vectoriser gives up on rows as short as a convolution kernel's. A tile's width
and rows must be compile-time constants. Offsets count elements of a flat array, and nothing
checks bounds. A tile can also carry int32 values, as long as it only moves them.
"""

from collections.abc import Callable
from typing import Any

import torch
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

LANES = 16 if torch.backends.cpu.get_cpu_capability() == "AVX512" else 8  # values in a register
INT32 = ir.IntType(32)
FLOAT = ir.FloatType()


class Tile(types.Type):
    """The Numba type of `rows` x `width` values."""

    def __init__(self, rows: int, width: int) -> None:
        self.lanes = 8 if width <= 8 or width % 16 == 8 else LANES
        # Each register's row, first column and columns in use. LLVM splits longer vectors badly.
        self.registers = [
            (row, column, min(self.lanes, width - column))
            for row in range(rows)
            for column in range(0, width, self.lanes)
        ]
        self.vector = ir.VectorType(FLOAT, self.lanes)
        super().__init__(f"Tile({rows}, {width})")


@register_model(Tile)
class TileModel(models.PrimitiveModel):
    """Tells Numba that a tile is an array of vectors."""

    def __init__(self, manager: Any, tile: Tile) -> None:
        super().__init__(manager, tile, ir.ArrayType(tile.vector, len(tile.registers)))


def call_llvm(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), arguments)


def address(context: Any, builder: Any, kind: Any, array: Any, offset: Any) -> Any:
    start = context.make_array(kind)(context, builder, array).data
    return builder.gep(builder.bitcast(start, FLOAT.as_pointer()), [offset])


def _first_lanes(used: int, lanes: int) -> Any:
    return ir.VectorType(ir.IntType(1), lanes)([lane < used for lane in range(lanes)])


def read_vector(builder: Any, pointer: Any, used: int, lanes: int) -> Any:
    """Lanes beyond `used` are zero, and never touch memory."""
    vector = ir.VectorType(FLOAT, lanes)
    name = f"llvm.masked.load.v{lanes}f32.p0"
    mask = _first_lanes(used, lanes)
    return call_llvm(builder, name, vector, pointer, INT32(4), mask, vector(None))


def write_vector(builder: Any, pointer: Any, used: int, vector: Any) -> None:
    lanes = vector.type.count
    name = f"llvm.masked.store.v{lanes}f32.p0"
    call_llvm(builder, name, ir.VoidType(), vector, pointer, INT32(4), _first_lanes(used, lanes))


def _repeated(builder: Any, value: Any, tile: Tile) -> Any:
    first = builder.insert_element(tile.vector(None), builder.bitcast(value, FLOAT), INT32(0))
    return builder.shuffle_vector(first, first, ir.VectorType(INT32, tile.lanes)(None))


def _rows(context: Any, builder: Any, signature: Any, values: Any, tile: Tile) -> list[Any]:
    """For each register: where its row starts, its first column, and the columns in use."""
    array, offset, step = values[:3]
    start = address(context, builder, signature.args[0], array, offset)
    return [
        (builder.gep(start, [builder.mul(step, step.type(row))]), INT32(column), used)
        for row, column, used in tile.registers
    ]


def _by_register(operation: Callable[..., Any]) -> Callable[..., Any]:
    """Code that applies `operation(builder, *vectors)` to each register of its tiles."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        registers = zip(*(cgutils.unpack_tuple(builder, tile) for tile in values), strict=True)
        return cgutils.pack_array(builder, [operation(builder, *vectors) for vectors in registers])

    return generate


@intrinsic(prefer_literal=True)
def load(_: Any, array: Any, offset: Any, step: Any, rows: Any, width: Any) -> Any:
    """Row n is array[offset + n * step :][:width]."""
    tile = Tile(rows.literal_value, width.literal_value)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vectors = [
            read_vector(builder, builder.gep(row, [column]), used, tile.lanes)
            for row, column, used in _rows(context, builder, signature, values, tile)
        ]
        return cgutils.pack_array(builder, vectors)

    return tile(array, types.intp, types.intp, rows, width), generate


@intrinsic(prefer_literal=True)
def spread(_: Any, array: Any, offset: Any, step: Any, rows: Any, width: Any) -> Any:
    """Row n is array[offset + n * step], repeated."""
    tile = Tile(rows.literal_value, width.literal_value)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        starts = _rows(context, builder, signature, values, tile)
        vectors = [_repeated(builder, builder.load(row), tile) for row, _, _ in starts]
        return cgutils.pack_array(builder, vectors)

    return tile(array, types.intp, types.intp, rows, width), generate


@intrinsic
def store(_: Any, array: Any, offset: Any, step: Any, tile: Tile) -> Any:
    """The reverse of `load`."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        starts = _rows(context, builder, signature, values, tile)
        vectors = cgutils.unpack_tuple(builder, values[3])
        for vector, (row, column, used) in zip(vectors, starts, strict=True):
            write_vector(builder, builder.gep(row, [column]), used, vector)

    return types.void(array, types.intp, types.intp, tile), generate


@intrinsic
def add_product(_: Any, array: Any, offset: Any, step: Any, a: Tile, b: Tile) -> Any:
    """Add a * b to the rows in memory, a register at a time, so that few registers are needed."""
    name = f"llvm.fmuladd.v{a.lanes}f32"

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        starts = _rows(context, builder, signature, values, a)
        factors = [cgutils.unpack_tuple(builder, tile) for tile in values[3:]]
        for (row, column, used), left, right in zip(starts, *factors, strict=True):
            pointer = builder.gep(row, [column])
            earlier = read_vector(builder, pointer, used, a.lanes)
            total = call_llvm(builder, name, a.vector, left, right, earlier)
            write_vector(builder, pointer, used, total)

    return types.void(array, types.intp, types.intp, a, b), generate


@intrinsic
def full_like(_: Any, tile: Tile, value: Any) -> Any:
    """An integer is carried as an int32, and is not converted to a float."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vector = _repeated(builder, values[1], tile)
        return cgutils.pack_array(builder, [vector] * len(tile.registers))

    return tile(tile, types.int32 if isinstance(value, types.Integer) else types.float32), generate


@intrinsic
def multiply_add(_: Any, a: Tile, b: Tile, c: Tile) -> Any:
    """a * b + c"""
    name = f"llvm.fmuladd.v{c.lanes}f32"
    return c(a, b, c), _by_register(lambda builder, *abc: call_llvm(builder, name, c.vector, *abc))


@intrinsic
def add(_: Any, a: Tile, b: Tile) -> Any:
    return a(a, b), _by_register(lambda builder, left, right: builder.fadd(left, right))


@intrinsic
def subtract(_: Any, a: Tile, b: Tile) -> Any:
    return a(a, b), _by_register(lambda builder, left, right: builder.fsub(left, right))


@intrinsic
def where_greater(_: Any, a: Tile, b: Tile, chosen: Tile, otherwise: Tile) -> Any:
    """`chosen` where a > b or a is NaN, as in torch's max-pooling; elsewhere `otherwise`."""

    def select(builder: Any, left: Any, right: Any, *options: Any) -> Any:
        greater = builder.fcmp_ordered(">", left, right)
        is_nan = builder.fcmp_unordered("!=", left, left)
        return builder.select(builder.or_(greater, is_nan), *options)

    return chosen(a, b, chosen, otherwise), _by_register(select)


@intrinsic
def where_equal(_: Any, a: Tile, b: Tile, chosen: Tile, otherwise: Tile) -> Any:
    def select(builder: Any, left: Any, right: Any, *options: Any) -> Any:
        return builder.select(builder.fcmp_ordered("==", left, right), *options)

    return chosen(a, b, chosen, otherwise), _by_register(select)
