"""Float32 values in one vector register, as a numba type: for 8 clusters, or 16 pairs.

The compiler's own vectoriser leaves loops as short as a list of clusters to scalar code, and has no
vector log or exp. LLVM maps these operations to AVX, SSE or NEON, whichever the machine has.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.core.types.containers import StarArgTuple
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from raid_engine.compute.jit import inlined

WIDTH = 8

Lanes = Any
"""The vector type in annotations: `+ - * /` are elementwise, and broadcast a float."""

_FLOATS = ir.VectorType(ir.FloatType(), WIDTH)
_INTS = ir.VectorType(ir.IntType(32), WIDTH)
_MANTISSA_BITS = 23


class _LanesType(types.Type):
    def __init__(self, width: int) -> None:
        self.vector = ir.VectorType(ir.FloatType(), width)
        super().__init__(name=f"Lanes{width}")


_lanes, _wide_lanes = _LanesType(WIDTH), _LanesType(2 * WIDTH)
register_model(_LanesType)(lambda manager, kind: models.PrimitiveModel(manager, kind, kind.vector))


def _find_lanes_type(numba_types: Any, default: Any = None) -> Any:
    return next((each for each in numba_types if isinstance(each, _LanesType)), default)


def _emit_broadcast(builder: Any, scalar: Any, vector: Any) -> Any:
    first = builder.insert_element(vector(None), scalar, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), vector.count)(None))


def _as_lanes(context: Any, builder: Any, lanes_type: Any, numba_type: Any, value: Any) -> Any:
    if numba_type == lanes_type:
        return value
    scalar = context.cast(builder, value, numba_type, types.float32)
    return _emit_broadcast(builder, scalar, lanes_type.vector)


def _define_operator(instruction: str, *functions: Any) -> None:
    def emit_code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pairs = zip(signature.args, values, strict=True)
        operands = (_as_lanes(context, builder, signature.return_type, *pair) for pair in pairs)
        return getattr(builder, instruction)(*operands)

    for function in functions:
        type_callable(function)(lambda _: lambda a, b: _find_lanes_type((a, b)))
        for operands in (_LanesType,) * 2, (_LanesType, types.Float), (types.Float, _LanesType):
            lower_builtin(function, *operands)(emit_code)


_define_operator("fadd", operator.add, operator.iadd)
_define_operator("fsub", operator.sub, operator.isub)
_define_operator("fmul", operator.mul, operator.imul)
_define_operator("fdiv", operator.truediv)


def _define_intrinsic(returns: Any) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Turn `emit(builder, *operands)` into a function for kernels.

    A float operand arrives in every lane, an integer as an int64, an array as its first address.
    The vectors have the width of the vector operands, or else that of `returns`.
    """

    def convert_operand(
        context: Any, builder: Any, lanes_type: Any, numba_type: Any, value: Any
    ) -> Any:
        if isinstance(numba_type, types.Array):
            data = context.make_array(numba_type)(context, builder, value).data
            return builder.bitcast(data, lanes_type.vector.as_pointer())
        if isinstance(numba_type, types.Integer):
            return context.cast(builder, value, numba_type, types.int64)
        return _as_lanes(context, builder, lanes_type, numba_type, value)

    def register_emitter(emit: Callable[..., Any]) -> Callable[..., Any]:
        def infer_signature(_context: Any, *numba_types: Any) -> Any:
            lanes_type = _find_lanes_type((*numba_types, returns), _lanes)

            def emit_code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
                pairs = zip(
                    signature.args[0], cgutils.unpack_tuple(builder, values[0]), strict=True
                )
                value = emit(
                    builder, *(convert_operand(context, builder, lanes_type, *p) for p in pairs)
                )
                return context.get_dummy_value() if returns == types.none else value

            return_type = lanes_type if isinstance(returns, _LanesType) else returns
            return return_type(StarArgTuple.from_types(numba_types)), emit_code

        infer_signature.__name__, infer_signature.__doc__ = emit.__name__, emit.__doc__
        return intrinsic(infer_signature)

    return register_emitter


def _emit_splat(builder: Any, value: Any) -> Any:
    """Broadcast `value` to every lane."""
    return value


def _emit_load(builder: Any, array: Any, index: Any) -> Any:
    """Load the `index`th vector of a contiguous float32 array."""
    return builder.load(builder.gep(array, [index]), align=4)


splat, load = _define_intrinsic(_lanes)(_emit_splat), _define_intrinsic(_lanes)(_emit_load)
# Twice the width fills an AVX-512 register. `select_lane`, `log` and `exp` do not take it.
splat_wide = _define_intrinsic(_wide_lanes)(_emit_splat)
load_wide = _define_intrinsic(_wide_lanes)(_emit_load)


@_define_intrinsic(types.none)
def store(builder: Any, array: Any, index: Any, values: Any) -> None:
    builder.store(values, builder.gep(array, [index]), align=4)


@_define_intrinsic(_lanes)
def select_lane(builder: Any, lane: Any, if_selected: Any, otherwise: Any) -> Any:
    """Return `if_selected` in `lane` and `otherwise` elsewhere; `lane` may be out of range."""
    selected_lane = _emit_broadcast(builder, builder.trunc(lane, ir.IntType(32)), _INTS)
    matches = builder.icmp_signed("==", selected_lane, _INTS(list(range(WIDTH))))
    return builder.select(matches, if_selected, otherwise)


@_define_intrinsic(_lanes)
def maximum(builder: Any, left: Any, right: Any) -> Any:
    """Return the elementwise maximum, or `right` where either operand is NaN."""
    return builder.select(builder.fcmp_ordered(">", left, right), left, right)


@_define_intrinsic(_lanes)
def _minimum(builder: Any, left: Any, right: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", left, right), left, right)


@_define_intrinsic(types.float32)
def sum_lanes(builder: Any, values: Any) -> Any:
    width = values.type.count
    for distance in (d for d in (8, 4, 2, 1) if d < width):
        partners = ir.VectorType(ir.IntType(32), width)([lane ^ distance for lane in range(width)])
        values = builder.fadd(values, builder.shuffle_vector(values, values, partners))
    return builder.extract_element(values, ir.IntType(32)(0))


@_define_intrinsic(_lanes)
def _extract_exponent(builder: Any, values: Any) -> Any:
    """Return the integer e that puts values / 2^e between sqrt(1/2) and sqrt(2)."""
    above_root_half = builder.sub(builder.bitcast(values, _INTS), _INTS(0x3F3504F3))
    return builder.sitofp(builder.ashr(above_root_half, _INTS(_MANTISSA_BITS)), _FLOATS)


@_define_intrinsic(_lanes)
def _compute_power_of_two(builder: Any, exponents: Any) -> Any:
    """Return 2^e for integers e from -126 to 127, and 0 for -127."""
    biased = builder.add(builder.fptosi(exponents, _INTS), _INTS(127))
    return builder.bitcast(builder.shl(biased, _INTS(_MANTISSA_BITS)), _FLOATS)


@_define_intrinsic(_lanes)
def _round_to_integer(builder: Any, values: Any) -> Any:
    signature = ir.FunctionType(_FLOATS, [_FLOATS])
    rint = cgutils.get_or_insert_function(builder.module, signature, f"llvm.rint.v{WIDTH}f32")
    return builder.call(rint, [values])


_LOG_2 = math.log(2)


@inlined
def log(values: Lanes) -> Lanes:
    """Return the log of `values` in [1e-37, 1e37], by the series of 2 atanh((m - 1) / (m + 1))."""
    exponent = _extract_exponent(values)
    scale = _compute_power_of_two(exponent)
    ratio = (values - scale) / (values + scale)
    square = ratio * ratio
    series = 2.0 + square * (2 / 3 + square * (2 / 5 + square * (2 / 7)))
    return exponent * _LOG_2 + ratio * series


@inlined
def exp(values: Lanes) -> Lanes:
    """Return exp(min(values, 70)) with relative error below 4e-6, and exactly 0 below -88."""
    values = _minimum(maximum(values, -88.0), 70.0)
    exponent = _round_to_integer(values * (1 / _LOG_2))
    remainder = values - exponent * _LOG_2
    square = remainder * remainder
    # Estrin's scheme shortens the dependency chain.
    higher = (0.5 + remainder * (1 / 6)) + square * (1 / 24 + remainder * (1 / 120))
    return ((1.0 + remainder) + square * higher) * _compute_power_of_two(exponent)
