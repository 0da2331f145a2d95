"""Vector code for Numba that rearranges 32-bit values in memory. Nothing checks bounds."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from fedstudy.training.engines.fused.simd import (
    INT32,
    LANES,
    address,
    call_llvm,
    read_vector,
    write_vector,
)

INT64 = ir.IntType(64)
ALL = 2**62  # as the last row of a matrix that has all its rows


def _smaller(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.icmp_signed("<", a, b), a, b)


class _Matrix:
    """Rows in a flat array. Rows beyond `last` stand for that one."""

    def __init__(self, context: Any, builder: Any, kind: Any, value: Any) -> None:
        array, offset, self.step, self.last = cgutils.unpack_tuple(builder, value)
        self.builder = builder
        self.start = address(context, builder, kind[0], array, offset)

    def at(self, first_row: Any, row: int, column: Any) -> Any:
        builder = self.builder
        index = _smaller(builder, builder.add(first_row, INT64(row)), self.last)
        return builder.gep(self.start, [builder.add(builder.mul(index, self.step), column)])


def _transposed(builder: Any, vectors: list[Any]) -> list[Any]:
    """Interleaving the two halves of a square, once for each bit of its size, transposes it."""
    half = LANES // 2
    indices = ir.VectorType(INT32, LANES)
    low = [lane // 2 + lane % 2 * LANES for lane in range(LANES)]
    orders = indices(low), indices([index + half for index in low])
    vectors = vectors + [vectors[0].type(ir.Undefined)] * (LANES - len(vectors))
    for _ in range(half.bit_length()):
        vectors = [
            builder.shuffle_vector(vectors[row], vectors[row + half], order)
            for row in range(half)
            for order in orders
        ]
    return vectors


@intrinsic(prefer_literal=True)
def transpose(_: Any, source: Any, target: Any, rows: Any, columns: Any) -> Any:
    """Copy a `rows` x `columns` matrix, turned. Each side is (array, offset, step, last row)."""
    height = rows.literal_value
    width = columns.literal_value
    tall = min(height, LANES)
    wide = min(width, LANES)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        origin = _Matrix(context, builder, signature.args[0], values[0])
        goal = _Matrix(context, builder, signature.args[1], values[1])
        with (
            cgutils.for_range_slice(builder, INT64(0), INT64(height), INT64(tall)) as (top, _),
            cgutils.for_range_slice(builder, INT64(0), INT64(width), INT64(wide)) as (left, _),
        ):
            # The last square overlaps the one before it, so that all have one size.
            top = _smaller(builder, top, INT64(height - tall))
            left = _smaller(builder, left, INT64(width - wide))
            square = [
                read_vector(builder, origin.at(top, n, left), wide, LANES) for n in range(tall)
            ]
            for n, vector in enumerate(_transposed(builder, square)[:wide]):
                write_vector(builder, goal.at(left, n, top), tall, vector)

    sides = [
        types.Tuple([side[0], types.intp, types.intp, types.intp]) for side in (source, target)
    ]
    return types.void(*sides, rows, columns), generate


@intrinsic(prefer_literal=True)
def keep_where_set(
    _: Any, keys: Any, values: Any, offset: Any, length: Any, kept_keys: Any, kept_values: Any
) -> Any:
    """Of `length` pairs from `offset` on, list those whose int32 key is not 0, and count them.

    The lists need room for LANES more than `length`.
    """
    whole, rest = divmod(length.literal_value, LANES)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        def at(argument: int, index: Any) -> Any:
            return address(context, builder, signature.args[argument], arguments[argument], index)

        def keep(start: Any, used: int) -> None:
            index = builder.add(arguments[2], start)
            vectors = [read_vector(builder, at(n, index), used, LANES) for n in (0, 1)]
            integers = builder.bitcast(vectors[0], ir.VectorType(INT32, LANES))
            is_set = builder.icmp_signed("!=", integers, integers.type(None))
            end = builder.load(count)
            for argument, vector in zip((4, 5), vectors, strict=True):
                name = f"llvm.experimental.vector.compress.v{LANES}f32"
                unused = vector.type(ir.Undefined)
                packed = call_llvm(builder, name, vector.type, vector, is_set, unused)
                write_vector(builder, at(argument, end), LANES, packed)
            added = builder.ctpop(builder.bitcast(is_set, ir.IntType(LANES)))
            builder.store(builder.add(end, builder.zext(added, INT64)), count)

        count = cgutils.alloca_once_value(builder, INT64(0))
        with cgutils.for_range(builder, INT64(whole)) as loop:
            keep(builder.mul(loop.index, INT64(LANES)), LANES)
        if rest:
            keep(INT64(whole * LANES), rest)
        return builder.load(count)

    return types.intp(keys, values, types.intp, length, kept_keys, kept_values), generate
