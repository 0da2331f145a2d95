"""Small float32 tiles for Numba, which LLVM keeps in the processor's vector registers.

Numba's automatic vectoriser gives up on rows as short as a convolution kernel's. A tile's width
and rows must be compile-time constants. Offsets count elements of a flat array, and nothing
checks bounds.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

INT32 = ir.IntType(32)


def padded(width: int) -> int:
    """The lanes that hold `width` values: whole registers."""
    return 8 if width <= 8 else -(-width // 16) * 16


class Tile(types.Type):
    def __init__(self, rows: int, width: int) -> None:
        self.lanes = min(16, padded(width))
        # Each register's row, first column and columns in use. LLVM splits longer vectors badly.
        self.registers = [
            (row, column, min(self.lanes, width - column))
            for row in range(rows)
            for column in range(0, width, self.lanes)
        ]
        self.vector = ir.VectorType(ir.FloatType(), self.lanes)
        super().__init__(f"Tile({rows}, {width})")


@register_model(Tile)
class TileModel(models.PrimitiveModel):
    def __init__(self, manager: Any, tile: Tile) -> None:
        super().__init__(manager, tile, ir.ArrayType(tile.vector, len(tile.registers)))


def _call(builder: Any, name: str, tile: Tile, result: Any, *arguments: Any) -> Any:
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    name = name.format(f"v{tile.lanes}f32")
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), arguments)


def _addresses(context: Any, builder: Any, signature: Any, values: Any, tile: Tile) -> list[Any]:
    """Each register's pointer, alignment and mask, so that the padding lanes never touch memory."""
    array, offset, step = values[:3]
    start = builder.gep(
        context.make_array(signature.args[0])(context, builder, array).data, [offset]
    )
    mask = ir.VectorType(ir.IntType(1), tile.lanes)
    return [
        (
            builder.gep(start, [builder.add(builder.mul(step, step.type(row)), step.type(column))]),
            INT32(4),
            mask([lane < used for lane in range(tile.lanes)]),
        )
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
            _call(builder, "llvm.masked.load.{}.p0", tile, tile.vector, *address, tile.vector(None))
            for address in _addresses(context, builder, signature, values, tile)
        ]
        return cgutils.pack_array(builder, vectors)

    return tile(array, types.intp, types.intp, rows, width), generate


@intrinsic
def store(_: Any, array: Any, offset: Any, step: Any, tile: Tile) -> Any:
    """The reverse of `load`."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        addresses = _addresses(context, builder, signature, values, tile)
        for vector, address in zip(
            cgutils.unpack_tuple(builder, values[3]), addresses, strict=True
        ):
            _call(builder, "llvm.masked.store.{}.p0", tile, ir.VoidType(), vector, *address)

    return types.void(array, types.intp, types.intp, tile), generate


@intrinsic
def full_like(_: Any, tile: Tile, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        first = builder.insert_element(tile.vector(None), values[1], INT32(0))
        vector = builder.shuffle_vector(first, first, ir.VectorType(INT32, tile.lanes)(None))
        return cgutils.pack_array(builder, [vector] * len(tile.registers))

    return tile(tile, types.float32), generate


@intrinsic
def multiply_add(_: Any, a: Tile, b: Tile, c: Tile) -> Any:
    """a * b + c"""
    return c(a, b, c), _by_register(
        lambda builder, *abc: _call(builder, "llvm.fmuladd.{}", c, c.vector, *abc)
    )


@intrinsic
def add(_: Any, a: Tile, b: Tile) -> Any:
    return a(a, b), _by_register(lambda builder, left, right: builder.fadd(left, right))


@intrinsic
def where_greater(_: Any, a: Tile, b: Tile, chosen: Tile, otherwise: Tile) -> Any:
    """`chosen` where a > b or a is NaN, as in torch's max-pooling; elsewhere `otherwise`."""

    def select(builder: Any, left: Any, right: Any, *options: Any) -> Any:
        greater = builder.fcmp_ordered(">", left, right)
        return builder.select(
            builder.or_(greater, builder.fcmp_unordered("!=", left, left)), *options
        )

    return chosen(a, b, chosen, otherwise), _by_register(select)
