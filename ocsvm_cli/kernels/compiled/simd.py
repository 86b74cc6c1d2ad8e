# mypy: disable-error-code="no-untyped-call"
"""Explicit SIMD vectors for Numba: 16 float32 or 8 float64 lanes.

LLVM maps a vector to the registers that the processor has. It does not auto-vectorize `exp` or an
argmax, and it reorders no operation written here, so each lane's result is reproducible.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import intrinsic, lower_builtin, models, register_model

from ocsvm_cli.kernels.kernel import VECTOR_BYTES

INT32 = ir.IntType(32)


class VectorType(types.Type):
    """The Numba type of a vector of `dtype`."""

    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        element = ir.FloatType() if dtype.bitwidth == 32 else ir.DoubleType()
        self.llvm_type = ir.VectorType(element, 8 * VECTOR_BYTES // dtype.bitwidth)
        super().__init__(f"vector_{dtype}")


@register_model(VectorType)
class VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector_type: VectorType) -> None:
        super().__init__(manager, vector_type, vector_type.llvm_type)


class Vector:
    """A vector during code generation: each operation on it emits LLVM instructions."""

    def __init__(self, builder: Any, value: Any) -> None:
        self.builder, self.value = builder, value
        self.lane_count = value.type.count
        self.bit_width = 32 if isinstance(value.type.element, ir.FloatType) else 64

    def broadcast_scalar(self, scalar: Any) -> Vector:
        """Return a Python number or an LLVM scalar in each lane of a vector of this type."""
        if isinstance(scalar, Vector):
            return scalar
        llvm_type = self.value.type
        if not isinstance(scalar, ir.Value):
            return Vector(self.builder, llvm_type([float(scalar)] * self.lane_count))
        scalar = self.builder.fptrunc(scalar, llvm_type.element)
        first = self.builder.insert_element(llvm_type(ir.Undefined), scalar, INT32(0))
        return Vector(self.builder, first).permute_lanes([0] * self.lane_count)

    def permute_lanes(self, lanes: list[int]) -> Vector:
        mask = ir.VectorType(INT32, self.lane_count)(lanes)
        return Vector(self.builder, self.builder.shuffle_vector(self.value, self.value, mask))

    def emit_instruction(self, name: str, other: Any) -> Vector:
        instruction = getattr(self.builder, name)
        return Vector(self.builder, instruction(self.value, self.broadcast_scalar(other).value))

    def emit_call(self, name: str, *others: Any) -> Vector:
        """Call the LLVM intrinsic `name`, such as `sqrt`, `fabs` or `tanh`."""
        values = [self.value, *(self.broadcast_scalar(other).value for other in others)]
        function = cgutils.get_or_insert_function(
            self.builder.module,
            ir.FunctionType(self.value.type, [self.value.type] * len(values)),
            f"llvm.{name}.v{self.lane_count}f{self.bit_width}",
        )
        return Vector(self.builder, self.builder.call(function, values))

    def select_lanes(self, comparison: str, other: Any, if_true: Any, if_false: Any) -> Vector:
        mask = self.builder.fcmp_ordered(comparison, self.value, self.broadcast_scalar(other).value)
        choices = self.broadcast_scalar(if_true).value, self.broadcast_scalar(if_false).value
        return Vector(self.builder, self.builder.select(mask, *choices))

    def multiply_add(self, factor: Any, addend: Any) -> Vector:
        return self.emit_call("fmuladd", factor, addend)

    def __add__(self, other: Any) -> Vector:
        return self.emit_instruction("fadd", other)

    def __sub__(self, other: Any) -> Vector:
        return self.emit_instruction("fsub", other)

    def __mul__(self, other: Any) -> Vector:
        return self.emit_instruction("fmul", other)

    def __truediv__(self, other: Any) -> Vector:
        return self.emit_instruction("fdiv", other)

    def __abs__(self) -> Vector:
        return self.emit_call("fabs")

    def __pow__(self, exponent: Any) -> Vector:
        """Raise to a non-negative LLVM integer, by repeated squaring."""
        builder, integer = self.builder, exponent.type
        power = cgutils.alloca_once_value(builder, self.broadcast_scalar(1).value)
        bit_count = builder.sub(integer(integer.width), builder.ctlz(exponent, cgutils.false_bit))
        with cgutils.for_range(builder, bit_count) as loop:
            shift = builder.sub(builder.sub(bit_count, integer(1)), loop.index)
            bit = builder.trunc(builder.lshr(exponent, shift), cgutils.bool_t)
            square = Vector(builder, builder.load(power))
            square *= square
            builder.store(builder.select(bit, (square * self).value, square.value), power)
        return Vector(builder, builder.load(power))


def register_operation(function: Any, emit: Callable[..., Any], *pattern: Any) -> None:
    """Let compiled code call `function` on a vector, followed by vectors and scalars."""

    class Template(AbstractTemplate):
        key = function

        def generic(self, arguments: Any, keywords: Any) -> Any:
            if not isinstance(vector_type := arguments[0], VectorType):
                return None
            reduces = emit.__name__.startswith("reduce_")
            others = (a if isinstance(a, VectorType) else vector_type.dtype for a in arguments[1:])
            return (vector_type.dtype if reduces else vector_type)(vector_type, *others)

    def emit_code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        first, *others = (
            Vector(builder, value) if isinstance(value.type, ir.VectorType) else value
            for value in values
        )
        result = emit(first, *map(first.broadcast_scalar, others))
        return result.value if isinstance(result, Vector) else result

    infer_global(function, types.Function(Template))
    lower_builtin(function, VectorType, *pattern)(emit_code)


def register_vector_function[Function: Callable[..., Any]](emit: Function) -> Function:
    """Expose a function of `Vector`s to compiled code. A `reduce_*` function returns a scalar."""
    register_operation(emit, emit, types.VarArg(types.Any))
    return emit


for _operator in (operator.add, operator.sub, operator.mul, operator.truediv):
    register_operation(_operator, _operator, types.Any)
register_operation(operator.iadd, operator.add, types.Any)


@register_vector_function
def multiply_add(left: Any, right: Any, addend: Any) -> Any:
    return left.multiply_add(right, addend)


@register_vector_function
def select_less(left: Any, right: Any, if_true: Any, if_false: Any) -> Any:
    return left.select_lanes("<", right, if_true, if_false)


@register_vector_function
def select_equal(left: Any, right: Any, if_true: Any, if_false: Any) -> Any:
    return left.select_lanes("==", right, if_true, if_false)


@register_vector_function
def select_min(left: Any, right: Any) -> Any:
    return left.select_lanes("<", right, left, right)


@register_vector_function
def select_max(left: Any, right: Any) -> Any:
    return left.select_lanes(">", right, left, right)


@register_vector_function
def fill_lanes(like: Any, scalar: Any) -> Any:
    return scalar


@register_vector_function
def enumerate_lanes(like: Any) -> Any:
    return Vector(like.builder, like.value.type([float(lane) for lane in range(like.lane_count)]))


def _fold_lanes(vector: Vector, combine: Callable[[Vector, Vector], Vector]) -> Any:
    lanes = range(vector.lane_count)
    for bit in reversed(range(vector.lane_count.bit_length() - 1)):
        vector = combine(vector, vector.permute_lanes([lane ^ (1 << bit) for lane in lanes]))
    return vector.builder.extract_element(vector.value, INT32(0))


@register_vector_function
def reduce_sum(vector: Any) -> Any:
    return _fold_lanes(vector, operator.add)


@register_vector_function
def reduce_max(vector: Any) -> Any:
    return _fold_lanes(vector, select_max)


def emit_pointer(context: Any, builder: Any, array_type: Any, array: Any, index: Any) -> Any:
    """Return a pointer to element `index` of a C-contiguous array, counted in flat order."""
    assert array_type.layout == "C"
    return builder.gep(context.make_array(array_type)(context, builder, array).data, [index])


def emit_load(builder: Any, pointer: Any, vector_type: VectorType) -> Vector:
    pointer = builder.bitcast(pointer, vector_type.llvm_type.as_pointer())
    return Vector(builder, builder.load(pointer, align=4))


def emit_store(builder: Any, pointer: Any, value: Any) -> None:
    builder.store(value, builder.bitcast(pointer, value.type.as_pointer()), align=4)


def _infer_load_type(typing_context: Any, array: Any, index: Any) -> Any:
    def emit_code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pointer = emit_pointer(context, builder, array, *values)
        return emit_load(builder, pointer, signature.return_type).value

    return VectorType(array.dtype)(array, types.intp), emit_code


def _infer_store_type(typing_context: Any, array: Any, index: Any, vector: Any) -> Any:
    def emit_code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        emit_store(builder, emit_pointer(context, builder, array, *values[:2]), values[2])

    return types.none(array, types.intp, VectorType(array.dtype)), emit_code


def _infer_lane_count_type(typing_context: Any, array: Any) -> Any:
    lane_count = VectorType(array.dtype).llvm_type.count
    return types.intp(array), lambda context, *_: context.get_constant(types.intp, lane_count)


get_lane_count: Any = intrinsic(_infer_lane_count_type)
"""`get_lane_count(array)` is a constant for the compiler, which `array.itemsize` is not."""
load_vector: Any = intrinsic(_infer_load_type)
"""`load_vector(array, index)` reads the lanes from flat `index` on, with no bounds check."""
store_vector: Any = intrinsic(_infer_store_type)
"""`store_vector(array, index, vector)` writes them."""
