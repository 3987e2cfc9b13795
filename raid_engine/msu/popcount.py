"""The size of the intersection of two bitsets, a vector of words at a time."""

from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic

from raid_engine.compute.array_types import Bits
from raid_engine.compute.jit import inlined, popcount

VECTOR_WORDS = 8
"""A range of this many words or more must be a multiple of it."""


@inlined
def count_intersection(
    left: Bits, left_index: int, right: Bits, right_index: int, start: int, end: int
) -> int:
    """Return the number of bits that two rows share in the words from `start` to `end`."""
    if end - start >= VECTOR_WORDS:
        offsets = left_index * left.shape[1] + start, right_index * right.shape[1] + start
        return _count_vectors(left, right, *offsets, (end - start) // VECTOR_WORDS)
    count = 0
    for word in range(np.uint64(start), np.uint64(end)):
        count += popcount(left[np.uint64(left_index), word] & right[np.uint64(right_index), word])
    return count


def _emit_vector_count(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    """A carry-save adder sums two vectors at a time, and only its carries are counted.

    That halves the population counts, each of which is eight instructions without VPOPCNT.
    """
    word = ir.IntType(64)
    vector = ir.VectorType(word, VECTOR_WORDS)
    left, right = (
        builder.bitcast(
            builder.gep(context.make_array(array_type)(context, builder, array).data, [offset]),
            vector.as_pointer(),
        )
        for array_type, array, offset in zip(
            signature.args[:2], arguments[:2], arguments[2:4], strict=True
        )
    )
    vector_count = arguments[4]

    def call_intrinsic(name: str, result_type: Any, value: Any) -> Any:
        function = cgutils.get_or_insert_function(
            builder.module,
            ir.FunctionType(result_type, [vector]),
            f"llvm.{name}.v{VECTOR_WORDS}i64",
        )
        return builder.call(function, [value])

    def load_intersection(index: Any) -> Any:
        return builder.and_(
            *(builder.load(builder.gep(p, [index]), align=8) for p in (left, right))
        )

    is_odd = builder.trunc(vector_count, ir.IntType(1))
    ones = cgutils.alloca_once_value(
        builder, builder.select(is_odd, load_intersection(word(0)), vector(None))
    )
    twos = cgutils.alloca_once_value(builder, vector(None))
    start = builder.zext(is_odd, word)
    with cgutils.for_range_slice(builder, start, vector_count, word(2)) as (index, _):
        first, second = load_intersection(index), load_intersection(builder.add(index, word(1)))
        previous, partial = builder.load(ones), builder.xor(first, second)
        carries = builder.or_(builder.and_(first, second), builder.and_(partial, previous))
        builder.store(builder.xor(partial, previous), ones)
        carry_counts = call_intrinsic("ctpop", vector, carries)
        builder.store(builder.add(builder.load(twos), carry_counts), twos)
    doubled = builder.add(builder.load(twos), builder.load(twos))
    counts = builder.add(doubled, call_intrinsic("ctpop", vector, builder.load(ones)))
    return call_intrinsic("vector.reduce.add", word, counts)


def _type_vector_count(
    _context: Any, left: Any, right: Any, _left_offset: Any, _right_offset: Any, _count: Any
) -> Any:
    return numba.int64(left, right, *[numba.int64] * 3), _emit_vector_count


_count_vectors = intrinsic(_type_vector_count)
