"""Matrix products and transposes.

A vector's lanes hold either neighbouring columns of one trial's matrix (`lanes` is 1), or one element
of `lanes` different trials. Either way each output is the same chain of fused multiply-adds.
"""

from typing import Any, NamedTuple

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from mlpx.backends.cpu.simd import (
    INDEX,
    WIDE,
    Memory,
    Pointer,
    at,
    cases,
    inlined,
    kernel,
    loop,
    vector_width,
    width_of,
)
from mlpx.backends.cpu.vector import Vector

# A tile's most rows, by the vectors in each, such that its sums and operands all stay in registers.
TILE_ROWS = (0, 8, 8, 8, 6) if WIDE else (0, 8, 6)
TILE_VECTORS = len(TILE_ROWS) - 1


class Matrix(NamedTuple):
    """Element (r, c) starts at pointer + r · row + c · column."""

    pointer: Pointer
    row: int
    column: int


@inlined
def transposed(matrix: Matrix) -> Matrix:
    return Matrix(matrix.pointer, matrix.column, matrix.row)


@inlined
def corner(matrix: Matrix, row: int, column: int, lane: int) -> Matrix:
    """The part of a matrix from an element on."""
    return Matrix(
        at(matrix.pointer, row * matrix.row + column * matrix.column + lane), matrix.row, matrix.column
    )


def register_tile(across_trials: bool) -> Any:
    """Make `tile(rows, vectors, out, a, b, depth, add)`: a block of out (+)= a b, summed in registers."""
    shapes = {16 * v + r: (r, v) for v, most in enumerate(TILE_ROWS) for r in range(1, most + 1)}

    @intrinsic
    def tile(typing: Any, rows: Any, vectors: Any, out: Any, a: Any, b: Any, depth: Any, add: Any) -> Any:
        width = width_of(out[0])

        def emit(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> None:
            memory = Memory(builder, width)
            out, a, b = (Matrix(*cgutils.unpack_tuple(builder, arg)) for arg in args[2:5])
            zero = ir.Constant(ir.VectorType(out.pointer.type.pointee, width), None)

            def row_of(matrix: Matrix, row: ir.Value) -> ir.Value:
                return memory.address(matrix.pointer, builder.mul(row, matrix.row))

            for height, length in cases(
                builder, builder.add(builder.shl(args[1], INDEX(4)), args[0]), shapes
            ):
                cells = [(r, v * width) for r in range(height) for v in range(length)]
                sums = {cell: cgutils.alloca_once_value(builder, zero) for cell in cells}
                with builder.if_then(args[6]):
                    for r, c in cells:
                        builder.store(memory.load(row_of(out, INDEX(r)), c).value, sums[r, c])
                with loop(builder, INDEX(0), args[5], INDEX(1)) as k:
                    for r, c in cells:
                        left = memory.address(row_of(a, INDEX(r)), builder.mul(k, a.column))
                        factor = (
                            memory.load(left, c) if across_trials else memory.broadcast(builder.load(left))
                        )
                        total = factor.fma(
                            memory.load(row_of(b, k), c), Vector(builder, builder.load(sums[r, c]))
                        )
                        builder.store(total.value, sums[r, c])
                for r, c in cells:
                    memory.store(Vector(builder, builder.load(sums[r, c])), row_of(out, INDEX(r)), c)

        return types.void(types.intp, types.intp, out, a, b, types.intp, types.boolean), emit

    return tile


tile_of_columns, tile_of_trials = register_tile(across_trials=False), register_tile(across_trials=True)


@inlined
def tile_height(rows: int, vectors: int) -> int:
    """How many of the remaining rows the next tile takes. The last two share theirs evenly."""
    most = TILE_ROWS[vectors]
    return rows if rows <= most else min(most, (rows + 1) >> 1)


@kernel
def product(out: Matrix, a: Matrix, b: Matrix, shape: tuple[int, int, int], lanes: int, add: bool) -> None:
    """out = a b, or out += a b, for a of (rows, depth) and b of (depth, columns).

    With one lane, the rows of `out` and `b` are contiguous and padded to whole vectors.
    """
    rows, depth, columns = shape
    width = vector_width(out.pointer)
    across = columns if lanes == 1 else lanes
    first = 0
    while first < across:
        vectors = min(TILE_VECTORS, (across - first + width - 1) // width)
        row = 0
        while row < rows:
            height = tile_height(rows - row, vectors)
            if lanes == 1:
                block, left, right = corner(out, row, 0, first), corner(a, row, 0, 0), corner(b, 0, 0, first)
                tile_of_columns(height, vectors, block, left, right, depth, add)
            else:
                for column in range(columns):
                    block, left = corner(out, row, column, first), corner(a, row, 0, first)
                    tile_of_trials(height, vectors, block, left, corner(b, 0, column, first), depth, add)
            row += height
        first += vectors * width


@intrinsic
def transpose_square(typing: Any, out: Any, source: Any, picks: Any, columns: Any) -> Any:
    """Turn the first `columns` numbers of a vector's worth of picked rows into that many rows of `out`."""
    width = width_of(out[0])

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> None:
        memory = Memory(builder, width)
        out, source = (Matrix(*cgutils.unpack_tuple(builder, arg)) for arg in args[:2])
        for count in cases(builder, args[3], {count: count for count in range(1, width + 1)}):
            rows = []
            for number in range(width):
                pick = builder.sext(builder.load(memory.address(args[2], number)), INDEX)
                row = memory.address(source.pointer, builder.mul(pick, source.row))
                rows.append(memory.load_first(row, count))
            half = width // 2
            while half:  # Swap the off-diagonal quarters of ever smaller blocks.
                upper = [width + lane - half if lane & half else lane for lane in range(width)]
                for top in (number for number in range(width) if not number & half):
                    a, b = rows[top], rows[top + half]
                    rows[top] = memory.shuffle(a, b, upper)
                    rows[top + half] = memory.shuffle(a, b, [lane + half for lane in upper])
                half //= 2
            for number in range(count):
                memory.store(rows[number], out.pointer, builder.mul(INDEX(number), out.row))

    return types.void(out, source, picks, types.intp), emit


@kernel
def transpose(out: Matrix, source: Matrix, picks: Pointer, rows: int, columns: int) -> None:
    """out[c, r] = source[picks[r], c], with `rows` rounded up to whole vectors."""
    width = vector_width(out.pointer)
    for row in range(0, rows, width):
        for column in range(0, columns, width):
            count = min(width, columns - column)
            transpose_square(corner(out, column, row, 0), corner(source, 0, column, 0), at(picks, row), count)
