"""A vector type for kernels: one value for each site of a block, held in SIMD registers.

Loops over states and rate categories have run-time lengths, which defeats the compiler's own
vectoriser. With `Lanes`, a kernel is written as the formula for one site and runs on a block of
them. The vectors are LLVM's own, so they compile for any processor.

An array of lanes has shape (rows, width), with the width that `WIDTH` gives for its type.
The functions here exist only inside kernels, and do not check bounds.
"""

import math
import operator
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from llvmlite import ir
from numba import config, types
from numba.core import cgutils, codegen
from numba.extending import intrinsic, models, overload, register_model
from numpy.typing import DTypeLike, NDArray

Lanes: TypeAlias = Any
Typed: TypeAlias = tuple[Any, Callable[..., Any]]
"""What numba asks of an intrinsic: its signature, and a function that emits its code."""

_FEATURES = codegen.get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
"""Those that numba compiles for. Its cache goes by them, so the lanes must too."""
SITES_PER_BLOCK = 32 if "+avx512f" in _FEATURES.split(",") else 16
"""As many as leave four states' partials in registers, with room to work on them."""
WORDS_PER_BLOCK = 4
WIDTH = {
    types.float32: SITES_PER_BLOCK,
    types.float64: SITES_PER_BLOCK,
    types.uint32: SITES_PER_BLOCK,
    types.uint64: WORDS_PER_BLOCK,
}

_CACHE_LINE = 64
_INDEX = ir.IntType(32)
_FUSED = ("contract",)
_MANTISSA_BITS = {32: 23, 64: 52}
_EXP_TERMS = {32: 7, 64: 13}


class _LanesType(types.Type):  # type: ignore[misc]
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(name=f"Lanes({dtype})")


class _LanesModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, lanes: _LanesType) -> None:
        element = manager.lookup(lanes.dtype).get_value_type()
        super().__init__(manager, lanes, ir.VectorType(element, WIDTH[lanes.dtype]))


register_model(_LanesType)(_LanesModel)


def _intrinsic(definition: Callable[..., Typed]) -> Callable[..., Any]:
    compiled: Callable[..., Any] = intrinsic(definition)
    return compiled


def _constant(vector: Any, value: float) -> Any:
    return ir.Constant(vector, [value] * vector.count)


def _as_lanes(context: Any, builder: Any, value: Any, given: Any, wanted: _LanesType) -> Any:
    if given == wanted:
        return value
    vector = context.get_value_type(wanted)
    scalar = context.cast(builder, value, given, wanted.dtype)
    first = builder.insert_element(ir.Constant(vector, None), scalar, _INDEX(0))
    return builder.shuffle_vector(first, first, _constant(ir.VectorType(_INDEX, vector.count), 0))


def _row_pointer(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    array, row = signature.args[:2]
    data = context.make_array(array)(context, builder, args[0]).data
    rows = builder.bitcast(data, context.get_value_type(_LanesType(array.dtype)).as_pointer())
    return builder.gep(rows, [context.cast(builder, args[1], row, types.intp)])


def _call(builder: Any, name: str, result: Any, value: Any) -> Any:
    function_type = ir.FunctionType(result, [value.type])
    return builder.call(
        cgutils.get_or_insert_function(builder.module, function_type, name), [value]
    )


def _multiply_add(builder: Any, left: Any, right: Any, addend: Any) -> Any:
    return builder.fadd(builder.fmul(left, right, flags=_FUSED), addend, flags=_FUSED)


def _larger(builder: Any, left: Any, right: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", left, right), left, right)


def _exponent_bias(bits: int) -> int:
    return (1 << bits - _MANTISSA_BITS[bits] - 2) - 1


def _fold(builder: Any, vector: Any, add: Callable[[Any, Any], Any]) -> Any:
    while (half := vector.type.count // 2) > 0:
        picks = [
            ir.Constant(ir.VectorType(_INDEX, half), list(range(start, start + half)))
            for start in (0, half)
        ]
        vector = add(*(builder.shuffle_vector(vector, vector, pick) for pick in picks))
    return builder.extract_element(vector, _INDEX(0))


@_intrinsic
def load(_: Any, array: Any, row: Any) -> Typed:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_row_pointer(context, builder, signature, args), align=4)

    return _LanesType(array.dtype)(array, row), emit


@_intrinsic
def store(_: Any, array: Any, row: Any, lanes: Any) -> Typed:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        builder.store(args[2], _row_pointer(context, builder, signature, args), align=4)

    return types.void(array, row, _LanesType(array.dtype)), emit


@_intrinsic
def element(_: Any, array: Any, index: Any) -> Typed:
    """One value of an array of lanes, counting along its rows."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        data = context.make_array(array)(context, builder, args[0]).data
        return builder.load(builder.gep(data, [context.cast(builder, args[1], index, types.intp)]))

    return array.dtype(array, index), emit


@_intrinsic
def set_element(_: Any, array: Any, index: Any, value: Any) -> Typed:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        data = context.make_array(array)(context, builder, args[0]).data
        place = builder.gep(data, [context.cast(builder, args[1], index, types.intp)])
        builder.store(context.cast(builder, args[2], value, array.dtype), place)

    return types.void(array, index, value), emit


@_intrinsic
def widened(_: Any, lanes: Any) -> Typed:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.fpext(args[0], context.get_value_type(signature.return_type))

    return _LanesType(types.float64)(lanes), emit


@_intrinsic
def zeros_like(_: Any, array: Any) -> Typed:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return ir.Constant(context.get_value_type(signature.return_type), None)

    return _LanesType(array.dtype)(array), emit


@_intrinsic
def full_like(_: Any, array: Any, value: Any) -> Typed:
    """A number, in the array's type. On a GPU, a bare one would turn float32 into float64."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _as_lanes(context, builder, args[1], value, signature.return_type)

    return _LanesType(array.dtype)(array, value), emit


@_intrinsic
def has_bit(_: Any, masks: Any, bit: Any, like: Any) -> Typed:
    """1 where a mask has the bit and 0 elsewhere, in the type of the array `like`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        shifted = builder.lshr(args[0], _as_lanes(context, builder, args[1], bit, masks))
        bits = builder.and_(shifted, _constant(shifted.type, 1))
        return builder.sitofp(bits, context.get_value_type(signature.return_type))

    return _LanesType(like.dtype)(masks, bit, like), emit


@_intrinsic
def total(_: Any, lanes: Any) -> Typed:
    """The sum over lanes, in float64."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        wide = builder.fpext(args[0], ir.VectorType(ir.DoubleType(), SITES_PER_BLOCK))
        return _fold(builder, wide, builder.fadd)

    return types.float64(lanes), emit


@_intrinsic
def count_clear_bits(_: Any, lanes: Any) -> Typed:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        clear = builder.not_(args[0])
        counts = _call(builder, f"llvm.ctpop.v{WORDS_PER_BLOCK}i64", clear.type, clear)
        return _fold(builder, counts, builder.add)

    return types.int64(lanes), emit


def _split_exponent(builder: Any, value: Any, bits: int) -> tuple[Any, Any]:
    """floor(log2 x) and 2 to the power of minus that, from the bits of x >= 0."""
    integers = ir.VectorType(ir.IntType(bits), SITES_PER_BLOCK)
    shift = _constant(integers, _MANTISSA_BITS[bits])
    bias = _constant(integers, _exponent_bias(bits))
    exponent = builder.sub(builder.lshr(builder.bitcast(value, integers), shift), bias)
    inverse = builder.bitcast(builder.shl(builder.sub(bias, exponent), shift), value.type)
    narrow = builder.trunc(exponent, ir.VectorType(_INDEX, SITES_PER_BLOCK))
    return builder.sitofp(narrow, value.type), inverse


@_intrinsic
def binary_scale(_: Any, lanes: Any) -> Typed:
    """The exponent e = floor(log2 x), and the factor 2^-e, which rescales without rounding."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pair = _split_exponent(builder, args[0], lanes.dtype.bitwidth)
        return context.make_tuple(builder, signature.return_type, pair)

    return types.UniTuple(lanes, 2)(lanes), emit


@_intrinsic
def power_of_two(_: Any, lanes: Any) -> Typed:
    """2^x, exactly, for whole x <= 0. It is 0 where that is too small for the type."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        value, bits = args[0], lanes.dtype.bitwidth
        biased = builder.fadd(value, _constant(value.type, _exponent_bias(bits)))
        biased = _larger(builder, biased, _constant(value.type, 0))
        whole = builder.fptosi(biased, ir.VectorType(ir.IntType(bits), SITES_PER_BLOCK))
        power = builder.shl(whole, _constant(whole.type, _MANTISSA_BITS[bits]))
        return builder.bitcast(power, value.type)

    return lanes(lanes), emit


@_intrinsic
def log(_: Any, lanes: Any) -> Typed:
    """The logarithm: libm's in float64, and a vectorised series in float32 (log 0 is -88)."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        value = args[0]
        if lanes.dtype == types.float64:
            return _call(builder, f"llvm.log.v{SITES_PER_BLOCK}f64", value.type, value)

        def number(scalar: float) -> Any:
            return _constant(value.type, scalar)

        # x = 2^e m with m within a factor sqrt 2 of 1, and log m = 2 artanh((m - 1) / (m + 1)).
        exponent, factor = _split_exponent(builder, builder.fmul(value, number(math.sqrt(2))), 32)
        mantissa = builder.fmul(value, factor)
        ratio = builder.fdiv(builder.fsub(mantissa, number(1)), builder.fadd(mantissa, number(1)))
        square = builder.fmul(ratio, ratio)
        series = number(2 / 9)
        for odd in (7, 5, 3, 1):
            series = _multiply_add(builder, series, square, number(2 / odd))
        return _multiply_add(builder, exponent, number(math.log(2)), builder.fmul(series, ratio))

    return lanes(lanes), emit


@_intrinsic
def expm1(_: Any, lanes: Any) -> Typed:
    """exp(x) - 1, for -80 <= x <= 0."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        value, bits = args[0], lanes.dtype.bitwidth
        integers = ir.VectorType(ir.IntType(bits), SITES_PER_BLOCK)

        def number(scalar: float) -> Any:
            return _constant(value.type, scalar)

        # x = n log 2 + r. Adding `shifter` rounds n, and leaves the bits of 2^n's exponent lowest.
        shifter = number(2 ** _MANTISSA_BITS[bits] + _exponent_bias(bits))
        shifted = _multiply_add(builder, value, number(1 / math.log(2)), shifter)
        rest = _multiply_add(builder, builder.fsub(shifted, shifter), number(-math.log(2)), value)
        power = builder.bitcast(shifted, integers)
        power = builder.shl(power, _constant(integers, _MANTISSA_BITS[bits]))
        power = builder.bitcast(power, value.type)
        series = number(1 / math.factorial(_EXP_TERMS[bits]))
        for term in range(_EXP_TERMS[bits] - 1, 0, -1):
            series = _multiply_add(builder, series, rest, number(1 / math.factorial(term)))
        growth = builder.fmul(power, rest)
        return _multiply_add(builder, series, growth, builder.fsub(power, number(1)))

    return lanes(lanes), emit


def aligned_zeros(shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
    """So that no load of lanes straddles two cache lines. Python calls this one."""
    size = math.prod(shape)
    memory = np.zeros(size + _CACHE_LINE, dtype)
    start = -memory.ctypes.data % _CACHE_LINE // memory.itemsize
    return memory[start : start + size].reshape(shape)


def _elementwise(operation: Callable[[Any, Any, Any], Any]) -> Callable[..., Any]:
    """An intrinsic on two lanes, or on lanes and a scalar."""

    def definition(_: Any, left: Any, right: Any) -> Typed:
        lanes = left if isinstance(left, _LanesType) else right

        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return operation(
                builder,
                _as_lanes(context, builder, args[0], left, lanes),
                _as_lanes(context, builder, args[1], right, lanes),
            )

        return lanes(left, right), emit

    return _intrinsic(definition)


maximum = _elementwise(_larger)
and_not = _elementwise(lambda builder, a, b: builder.and_(a, builder.not_(b)))


def _define_operator(name: str, operation: Callable[[Any, Any, Any], Any]) -> None:
    apply = _elementwise(operation)

    def choose(left: Any, right: Any) -> Callable[[Any, Any], Any] | None:
        if isinstance(left, _LanesType) or isinstance(right, _LanesType):
            return lambda left, right: apply(left, right)
        return None

    for function in (getattr(operator, f"__{name}__"), getattr(operator, f"__i{name}__")):
        overload(function, jit_options={"forceinline": True}, strict=False)(choose)


_define_operator("add", lambda builder, a, b: builder.fadd(a, b, flags=_FUSED))
_define_operator("sub", lambda builder, a, b: builder.fsub(a, b, flags=_FUSED))
_define_operator("mul", lambda builder, a, b: builder.fmul(a, b, flags=_FUSED))
_define_operator("truediv", lambda builder, a, b: builder.fdiv(a, b))
_define_operator("and", lambda builder, a, b: builder.and_(a, b))
_define_operator("or", lambda builder, a, b: builder.or_(a, b))
