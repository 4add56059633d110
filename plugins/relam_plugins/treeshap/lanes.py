"""A numba type for `LANES` float32 numbers that are computed on together.

LLVM maps it to whatever vector registers the CPU has. Unlike a loop left to the vectoriser, a
value of this type stays in registers from one statement to the next. It supports +, - and * with
its own kind and with scalars.

numba's cache watches only a kernel's own file, so delete `__pycache__` after editing this one.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core.registry import cpu_target
from numpy.typing import DTypeLike

from relam.core.arrays import Array

# numba keys its cache by these features, so cached code always has the lanes that arrays do.
_, _, _CPU_FEATURES = cpu_target.target_context.codegen().magic_tuple()
# More lanes share the cost of each step of a walk, until the values no longer fit in registers.
LANES = 64 if "+avx512f" in _CPU_FEATURES else 32
_CACHE_LINE = 64

Lanes = Any
"""Stands for the type in annotations, as it exists only in compiled code."""

_VECTOR = ir.VectorType(ir.FloatType(), LANES)


def zeros(*shape: int, dtype: DTypeLike = np.float32) -> Array:
    """Return zeros of shape (*shape, LANES), placed so that no register straddles cache lines."""
    size = int(np.prod(shape)) * LANES * np.dtype(dtype).itemsize
    memory = np.zeros(size + _CACHE_LINE, np.uint8)
    start = -memory.ctypes.data % _CACHE_LINE
    return memory[start : start + size].view(dtype).reshape(*shape, LANES)


class _LanesType(types.Type):  # type: ignore[misc]
    pass


_lanes = _LanesType("Lanes")
extending.register_model(_LanesType)(
    lambda manager, kind: extending.models.PrimitiveModel(manager, kind, _VECTOR)
)


def _intrinsic(define: Callable[..., Any]) -> Callable[..., Lanes]:
    function: Callable[..., Lanes] = extending.intrinsic(define)
    return function


def _repeat(builder: Any, scalar: Any) -> Any:
    blank = ir.VectorType(scalar.type, LANES)(ir.Undefined)
    first = builder.insert_element(blank, scalar, ir.IntType(32)(0))
    return builder.shuffle_vector(first, blank, ir.VectorType(ir.IntType(32), LANES)(None))


def _as_vector(context: Any, builder: Any, value: Any, kind: Any) -> Any:
    if kind == _lanes:
        return value
    return _repeat(builder, context.cast(builder, value, kind, types.float32))


def _address(context: Any, builder: Any, row: Any, kind: Any) -> Any:
    vector = ir.VectorType(context.get_data_type(kind.dtype), LANES)
    return builder.bitcast(
        context.make_array(kind)(context, builder, row).data, vector.as_pointer()
    )


@_intrinsic
def splat(_: Any, scalar: Any) -> Any:
    """Return the scalar in every lane."""

    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        return _as_vector(context, builder, arguments[0], scalar)

    return _lanes(scalar), emit


@_intrinsic
def load(_: Any, row: Any) -> Any:
    """Return the values in a float32 row of an array from `zeros`."""

    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, arguments[0], row), align=_CACHE_LINE)

    return _lanes(row), emit


@_intrinsic
def store(_: Any, row: Any, values: Any) -> Any:
    """Write the values to a float32 row of an array from `zeros`."""

    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> None:
        address = _address(context, builder, arguments[0], row)
        builder.store(arguments[1], address, align=_CACHE_LINE)

    return types.none(row, values), emit


@_intrinsic
def accumulate(_: Any, row: Any, values: Any) -> Any:
    """Add the values to a float64 row of an array from `zeros`."""

    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> None:
        address = _address(context, builder, arguments[0], row)
        total = builder.load(address, align=_CACHE_LINE)
        total = builder.fadd(total, builder.fpext(arguments[1], total.type))
        builder.store(total, address, align=_CACHE_LINE)

    return types.none(row, values), emit


def _comparison(*, nan_passes: bool) -> Callable[..., Lanes]:
    def keep(_: Any, values: Any, row: Any, bound: Any) -> Any:
        def emit(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
            tested = builder.load(_address(context, builder, arguments[1], row), align=_CACHE_LINE)
            compare = builder.fcmp_unordered if nan_passes else builder.fcmp_ordered
            passes = compare("<=", tested, _repeat(builder, arguments[2]))
            return builder.select(passes, arguments[0], _VECTOR(None))

        return _lanes(values, row, row.dtype), emit

    return _intrinsic(keep)


keep_at_most = _comparison(nan_passes=False)
"""`(values, row, bound)`: the values where `row <= bound` in the row's own precision, else 0."""

keep_at_most_or_nan = _comparison(nan_passes=True)
"""As `keep_at_most`, but also where the row holds NaN."""


def _define_arithmetic(operations: list[Any], instruction: str) -> None:
    def result_type(left: Any, right: Any) -> Any:
        return _lanes if _lanes in (left, right) else None

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pairs = zip(arguments, signature.args, strict=True)
        operands = [_as_vector(context, builder, value, kind) for value, kind in pairs]
        # "contract" lets a product and a sum fuse into one instruction.
        return getattr(builder, instruction)(*operands, flags=["contract"])

    for operation in operations:
        extending.type_callable(operation)(lambda _: result_type)
        for kinds in [(_lanes, _lanes), (_lanes, types.Number), (types.Number, _lanes)]:
            extending.lower_builtin(operation, *kinds)(emit)


_define_arithmetic([operator.add, operator.iadd], "fadd")
_define_arithmetic([operator.sub], "fsub")
_define_arithmetic([operator.mul], "fmul")
