"""A SIMD vector type for numba kernels, and its intrinsics. Only kernels can call them.

LLVM maps the 16 lanes onto the CPU's registers: one with AVX-512, two with AVX2, four with NEON.
Arithmetic and comparison operators work lane by lane, and accept a scalar on the right. Loads and
stores index the flattened array, and do not check bounds.

The first parameter of an intrinsic is numba's typing context, which callers leave out. The others
are the types of its arguments. It returns a signature, and a function that generates LLVM IR.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

from pointmend.ops.backends import SIMD_WIDTH

intrinsic: Any = extending.intrinsic  # mypy cannot follow the omitted first argument

LANES = SIMD_WIDTH
HALF_LANES = LANES // 2
_INT32 = ir.IntType(32)
_FLOAT32_MANTISSA_BITS = 23

# Generates the IR of a lane-wise operation, from a builder and two vectors.
_BinaryEmitter = Callable[[Any, Any, Any], Any]


class Vector(types.Type):
    """The numba type of ``width`` lanes of ``dtype``."""

    def __init__(self, dtype: Any, width: int = LANES) -> None:
        self.dtype = dtype
        self.width = width
        super().__init__(f"Vector({dtype}, {width})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    """The representation of a ``Vector`` as an LLVM vector."""

    def __init__(self, manager: Any, vector: Vector) -> None:
        lane_type = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(lane_type, vector.width))


# IR generation


def _emit_shuffle(builder: Any, value: Any, lanes: list[int]) -> Any:
    """Emit a vector of the given ``lanes`` of ``value``."""
    mask = ir.Constant(ir.VectorType(_INT32, len(lanes)), lanes)
    return builder.shuffle_vector(value, value, mask)


def emit_broadcast(context: Any, builder: Any, value: Any, value_type: Any, vector: Vector) -> Any:
    """Emit a vector that has a scalar in every lane.

    Args:
        context: numba's target context.
        builder: The IR builder.
        value: A scalar, or a vector, which is returned unchanged.
        value_type: The numba type of ``value``.
        vector: The numba type of the result.

    Returns:
        The IR value of the vector.
    """
    if isinstance(value_type, Vector):
        return value
    scalar = context.cast(builder, value, value_type, vector.dtype)
    undefined = ir.Constant(context.get_value_type(vector), ir.Undefined)
    first_lane = builder.insert_element(undefined, scalar, _INT32(0))
    return _emit_shuffle(builder, first_lane, [0] * vector.width)


def emit_llvm_call(builder: Any, name: str, vector: Vector, *operands: Any) -> Any:
    """Emit a call of one of LLVM's floating-point intrinsics.

    Args:
        builder: The IR builder.
        name: The intrinsic's name without prefix or suffix, such as ``"sqrt"``.
        vector: The numba type of the operands and of the result.
        operands: IR values.

    Returns:
        The IR value of the result.
    """
    function_type = ir.FunctionType(operands[0].type, [operand.type for operand in operands])
    typed_name = f"llvm.{name}.v{vector.width}f{vector.dtype.bitwidth}"
    function = cgutils.get_or_insert_function(builder.module, function_type, typed_name)
    return builder.call(function, operands)


def _emit_address(context: Any, builder: Any, signature: Any, args: Any, vector: Vector) -> Any:
    """Emit a pointer to a vector at offset ``args[1]`` of the array ``args[0]``."""
    data = context.make_array(signature.args[0])(context, builder, args[0]).data
    pointer_type = context.get_value_type(vector).as_pointer()
    return builder.bitcast(builder.gep(data, [args[1]]), pointer_type)


# Binary operations


def _is_float(value: Any) -> bool:
    """Check whether an IR vector has floating-point lanes."""
    return not isinstance(value.type.element, ir.IntType)


def _make_arithmetic_emitter(instruction: str) -> _BinaryEmitter:
    """Make the emitter of an instruction such as ``add``, which is ``fadd`` for floats."""

    def emit(builder: Any, a: Any, b: Any) -> Any:
        return getattr(builder, f"f{instruction}" if _is_float(a) else instruction)(a, b)

    return emit


def _make_comparison_emitter(symbol: str) -> _BinaryEmitter:
    """Make the emitter of a comparison such as ``<``, which is false for NaN."""

    def emit(builder: Any, a: Any, b: Any) -> Any:
        compare = builder.fcmp_ordered if _is_float(a) else builder.icmp_signed
        return compare(symbol, a, b)

    return emit


def _make_selection_emitter(symbol: str) -> _BinaryEmitter:
    """Make the emitter of ``a if a <symbol> b else b``."""
    emit_comparison = _make_comparison_emitter(symbol)
    return lambda builder, a, b: builder.select(emit_comparison(builder, a, b), a, b)


def _register_binary(function: Any, emit: _BinaryEmitter, returns_mask: bool = False) -> None:
    """Implement ``function`` for two vectors, and for a vector and a scalar."""

    @type_callable(function)
    def make_typer(_context: Any) -> Callable[..., Any]:
        def infer_result_type(a: Any, b: Any) -> Vector | None:
            if isinstance(a, Vector) and (a == b or isinstance(b, types.Number)):
                return Vector(types.boolean, a.width) if returns_mask else a
            return None

        return infer_result_type

    @lower_builtin(function, Vector, Vector)
    @lower_builtin(function, Vector, types.Number)
    def generate_ir(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector, other_type = signature.args
        return emit(builder, args[0], emit_broadcast(context, builder, args[1], other_type, vector))


def minimum(a: Any, b: Any) -> Any:
    """Select the smaller value in each lane, or that of ``b`` if either is NaN."""
    raise TypeError("minimum can only be called from a numba kernel")


def maximum(a: Any, b: Any) -> Any:
    """Select the larger value in each lane, or that of ``b`` if either is NaN."""
    raise TypeError("maximum can only be called from a numba kernel")


_register_binary(minimum, _make_selection_emitter("<"))
_register_binary(maximum, _make_selection_emitter(">"))
_register_binary(operator.add, _make_arithmetic_emitter("add"))
_register_binary(operator.sub, _make_arithmetic_emitter("sub"))
_register_binary(operator.mul, _make_arithmetic_emitter("mul"))
_register_binary(operator.truediv, _make_arithmetic_emitter("div"))
_register_binary(operator.and_, lambda builder, a, b: builder.and_(a, b))
_register_binary(operator.or_, lambda builder, a, b: builder.or_(a, b))
_register_binary(operator.lt, _make_comparison_emitter("<"), returns_mask=True)
_register_binary(operator.le, _make_comparison_emitter("<="), returns_mask=True)
_register_binary(operator.gt, _make_comparison_emitter(">"), returns_mask=True)
_register_binary(operator.eq, _make_comparison_emitter("=="), returns_mask=True)


# Memory


def _make_load(width: int) -> Any:
    """Make the intrinsic ``load_vector(array, offset)``, which reads ``width`` elements."""

    @intrinsic
    def load_vector(_typing: Any, array: Any, _offset: Any) -> Any:
        vector = Vector(array.dtype, width)

        def generate_ir(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return builder.load(_emit_address(context, builder, signature, args, vector), align=1)

        return vector(array, types.intp), generate_ir

    return load_vector


load = _make_load(LANES)
load_half = _make_load(HALF_LANES)


@intrinsic
def store(_typing: Any, array: Any, _offset: Any, vector: Any) -> Any:
    """Write ``vector`` to ``array``, starting at ``offset``."""

    def generate_ir(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], _emit_address(context, builder, signature, args, vector), align=4)

    return types.void(array, types.intp, vector), generate_ir


# Construction and selection


@intrinsic
def full_like(_typing: Any, like: Any, value: Any) -> Any:
    """Make a vector with ``value`` in every lane, in the dtype of the array or vector ``like``."""
    vector = Vector(like.dtype)

    def generate_ir(context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        return emit_broadcast(context, builder, args[1], value, vector)

    return vector(like, value), generate_ir


@intrinsic
def lane_indices(_typing: Any) -> Any:
    """Make the int32 vector 0, 1, ..., 15."""
    indices = ir.Constant(ir.VectorType(_INT32, LANES), list(range(LANES)))
    return Vector(types.int32)(), lambda *_: indices


@intrinsic
def permute_lanes(_typing: Any, vector: Any, _permutation: Any) -> Any:
    """Permute 8 lanes: hexadecimal digit i of ``permutation`` is the source of lane i.

    LLVM compiles this to one instruction if the CPU has one.
    """

    def generate_ir(context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        index_vector = Vector(types.int32, HALF_LANES)
        digits = emit_broadcast(context, builder, args[1], types.int32, index_vector)
        sources = builder.lshr(digits, ir.Constant(digits.type, list(range(0, 4 * HALF_LANES, 4))))
        sources = builder.and_(sources, ir.Constant(digits.type, [HALF_LANES - 1] * HALF_LANES))
        result = ir.Constant(args[0].type, ir.Undefined)
        for lane in map(_INT32, range(HALF_LANES)):
            value = builder.extract_element(args[0], builder.extract_element(sources, lane))
            result = builder.insert_element(result, value, lane)
        return result

    return vector(vector, types.int32), generate_ir


@intrinsic
def where(_typing: Any, mask: Any, if_true: Any, if_false: Any) -> Any:
    """Select ``if_true`` in the lanes of ``mask``, and else ``if_false``. One may be a scalar."""
    vector = if_true if isinstance(if_true, Vector) else if_false

    def generate_ir(context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        return builder.select(
            args[0],
            emit_broadcast(context, builder, args[1], if_true, vector),
            emit_broadcast(context, builder, args[2], if_false, vector),
        )

    return vector(mask, if_true, if_false), generate_ir


# Floating-point functions


@intrinsic
def to_float32(_typing: Any, vector: Any) -> Any:
    """Convert a vector of unsigned integers to float32."""

    def generate_ir(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        return builder.uitofp(args[0], ir.VectorType(ir.FloatType(), vector.width))

    return Vector(types.float32)(vector), generate_ir


@intrinsic
def shift_into_exponent(_typing: Any, vector: Any) -> Any:
    """Shift the low mantissa bits of a float32 vector into its exponent field."""

    def generate_ir(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        integer_type = ir.VectorType(_INT32, LANES)
        shift = ir.Constant(integer_type, [_FLOAT32_MANTISSA_BITS] * LANES)
        shifted = builder.shl(builder.bitcast(args[0], integer_type), shift)
        return builder.bitcast(shifted, args[0].type)

    return vector(vector), generate_ir


@intrinsic
def multiply_add(_typing: Any, vector: Any, _factor: Any, _addend: Any) -> Any:
    """Compute ``vector * factor + addend``, fused if the CPU supports it."""

    def generate_ir(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        return emit_llvm_call(builder, "fmuladd", vector, *args)

    return vector(vector, vector, vector), generate_ir


def _make_unary_function(name: str) -> Any:
    """Make the intrinsic that applies LLVM's function ``name`` to each lane."""

    @intrinsic
    def apply_function(_typing: Any, vector: Any) -> Any:
        def generate_ir(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
            return emit_llvm_call(builder, name, vector, *args)

        return vector(vector), generate_ir

    return apply_function


sqrt = _make_unary_function("sqrt")
floor = _make_unary_function("floor")


# Bitmasks and reductions


@intrinsic
def to_bitmask(_typing: Any, mask: Any) -> Any:
    """Convert a mask to an integer that has lane 0 in its lowest bit."""

    def generate_ir(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        return builder.zext(builder.bitcast(args[0], ir.IntType(mask.width)), cgutils.intp_t)

    return types.intp(mask), generate_ir


@intrinsic
def find_first_set(_typing: Any, _bitmask: Any) -> Any:
    """Find the position of the lowest set bit."""

    def generate_ir(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        return builder.cttz(args[0], cgutils.false_bit)

    return types.intp(types.intp), generate_ir


@intrinsic
def count_set_bits(_typing: Any, _bitmask: Any) -> Any:
    """Count the set bits of an integer."""

    def generate_ir(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        return builder.ctpop(args[0])

    return types.intp(types.intp), generate_ir


def _make_reduction(emit: _BinaryEmitter) -> Any:
    """Make the intrinsic that reduces a vector to a scalar, by combining its halves repeatedly."""

    @intrinsic
    def reduce_lanes(_typing: Any, vector: Any) -> Any:
        def generate_ir(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
            value = args[0]
            half = vector.width // 2
            while half:
                low = _emit_shuffle(builder, value, list(range(half)))
                high = _emit_shuffle(builder, value, list(range(half, 2 * half)))
                value = emit(builder, low, high)
                half //= 2
            return builder.extract_element(value, _INT32(0))

        return vector.dtype(vector), generate_ir

    return reduce_lanes


reduce_min = _make_reduction(_make_selection_emitter("<"))
reduce_max = _make_reduction(_make_selection_emitter(">"))
