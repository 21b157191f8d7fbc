"""The innermost loop of a matrix multiplication, which keeps a block of the result in registers."""

from itertools import product
from typing import Any

import numpy as np
from numba import types
from numba.core import cgutils

from pointmend.ops.backends.numba.simd import (
    LANES,
    Vector,
    emit_broadcast,
    emit_llvm_call,
    intrinsic,
)

# An array, the offset of the matrix in the flattened array, and its row stride.
Matrix = tuple[np.ndarray, int, int]

# The positions of the microkernel's arguments.
_OUTPUT, _ADDEND, _LEFT, _LEFT_COLUMN_STRIDE, _RIGHT, _DEPTH = range(6)


def make_microkernel(row_count: int, vector_count: int) -> Any:
    """Make the intrinsic that computes ``output = addend + left @ right`` for one block.

    Args:
        row_count: The rows of the block.
        vector_count: The columns of the block, in vectors of 16.

    Returns:
        ``multiply_block(output, addend, left, left_column_stride, right, depth)``, which kernels
        call with four ``Matrix`` tuples. ``depth`` is the number of columns of ``left``.
    """

    @intrinsic
    def multiply_block(
        _typing: Any, output: Any, addend: Any, left: Any, _stride: Any, right: Any, _depth: Any
    ) -> Any:
        dtype = output[0].dtype
        vector = Vector(dtype)

        def generate_ir(context: Any, builder: Any, signature: Any, args: Any) -> None:
            def get_element_pointer(matrix: int, row: Any, column: Any) -> Any:
                array, start, stride = cgutils.unpack_tuple(builder, args[matrix])
                data = context.make_array(signature.args[matrix][0])(context, builder, array).data
                row = cgutils.intp_t(row) if isinstance(row, int) else row
                offset = builder.add(builder.add(start, builder.mul(row, stride)), column)
                return builder.gep(data, [offset])

            def get_vector_pointer(matrix: int, row: Any, vector_index: int) -> Any:
                pointer = get_element_pointer(matrix, row, cgutils.intp_t(vector_index * LANES))
                return builder.bitcast(pointer, context.get_value_type(vector).as_pointer())

            zero = emit_broadcast(context, builder, context.get_constant(dtype, 0), dtype, vector)
            accumulators = {
                position: cgutils.alloca_once_value(builder, zero)
                for position in product(range(row_count), range(vector_count))
            }
            with cgutils.for_range(builder, args[_DEPTH]) as loop:
                right_row = [
                    builder.load(get_vector_pointer(_RIGHT, loop.index, index), align=1)
                    for index in range(vector_count)
                ]
                left_column = builder.mul(loop.index, args[_LEFT_COLUMN_STRIDE])
                for row in range(row_count):
                    value = builder.load(get_element_pointer(_LEFT, row, left_column))
                    factor = emit_broadcast(context, builder, value, dtype, vector)
                    for index, values in enumerate(right_row):
                        total = builder.load(accumulators[row, index])
                        total = emit_llvm_call(builder, "fmuladd", vector, factor, values, total)
                        builder.store(total, accumulators[row, index])
            for position, accumulator in accumulators.items():
                initial = builder.load(get_vector_pointer(_ADDEND, *position), align=1)
                total = builder.fadd(builder.load(accumulator), initial)
                builder.store(total, get_vector_pointer(_OUTPUT, *position), align=4)

        return types.void(output, addend, left, types.intp, right, types.intp), generate_ir

    return multiply_block
