# mypy: disable-error-code="no-untyped-call"
"""Explicit SIMD vectors for Numba: 16 float32 or 8 float64 lanes.

LLVM maps a vector to the registers that the processor has. It does not auto-vectorize `exp` or an
argmax. It may fuse a multiplication with an addition, but it reorders no operation written here,
so each lane's result is reproducible.
"""

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partialmethod
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin, models, register_model

from ocsvm_cli.kernels.kernel import CENTER_CHUNK_SIZE, VECTOR_BYTES

INT32, INT64 = ir.IntType(32), ir.IntType(64)


def create_llvm_vector_type(element: Any) -> Any:
    return ir.VectorType(element, VECTOR_BYTES // (4 if element == ir.FloatType() else 8))


class VectorType(types.Type):
    """The Numba type of a vector of `dtype`."""

    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"vector_{dtype}")


@register_model(VectorType)
class VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector_type: VectorType) -> None:
        element = manager.lookup(vector_type.dtype).get_value_type()
        super().__init__(manager, vector_type, create_llvm_vector_type(element))


@dataclass
class Value:
    """An integer, float, vector or array during code generation. Operations emit instructions.

    An array is C-contiguous, and is a pointer to its first element. Indices count in flat order.
    """

    builder: Any
    llvm: Any
    shape: Sequence[Value] = ()

    def emit(self, instruction: str, *operands: Any, **options: Any) -> Value:
        result = getattr(self.builder, instruction)(self.llvm, *operands, **options)
        return Value(self.builder, result)

    def convert_operand(self, other: Any) -> Any:
        """Return a number or a `Value` in this value's LLVM type. A scalar fills each lane."""
        llvm_type = self.llvm.type
        if not isinstance(other, Value):
            return llvm_type(other)
        if other.llvm.type == llvm_type:
            return other.llvm
        cast = "sitofp" if other.llvm.type == INT64 else "fptrunc"
        scalar = other.emit(cast, llvm_type.element).llvm
        first = self.builder.insert_element(llvm_type(ir.Undefined), scalar, INT32(0))
        return permute_lanes(Value(self.builder, first), [0] * llvm_type.count).llvm

    def emit_arithmetic(self, name: str, other: Any) -> Value:
        if self.llvm.type == INT64:
            return self.emit(name, self.convert_operand(other))
        return self.emit(f"f{name}", self.convert_operand(other), flags=["contract"])

    __add__ = partialmethod(emit_arithmetic, "add")
    __sub__ = partialmethod(emit_arithmetic, "sub")
    __mul__ = partialmethod(emit_arithmetic, "mul")
    __truediv__ = partialmethod(emit_arithmetic, "div")

    def emit_call(self, name: str, *others: Value) -> Value:
        """Call the LLVM intrinsic `name` on vectors: `sqrt`, `tanh` or `fmuladd`, say."""
        llvm_type, operands = self.llvm.type, [self.llvm, *map(self.convert_operand, others)]
        signature = ir.FunctionType(llvm_type, [llvm_type] * len(operands))
        name = f"llvm.{name}.v{llvm_type.count}{llvm_type.element.intrinsic_name}"
        function = cgutils.get_or_insert_function(self.builder.module, signature, name)
        return Value(self.builder, self.builder.call(function, operands))

    def __pow__(self, exponent: Value) -> Value:
        """Raise to a non-negative integer, by repeated squaring."""

        def apply_bit(index: Value, power: Value, base: Value) -> list[Value]:
            is_set = exponent.emit("lshr", index.llvm).emit("trunc", cgutils.bool_t)
            return [is_set.emit("select", (power * base).llvm, power.llvm), base * base]

        bit_count = exponent.emit("ctlz", cgutils.false_bit) * -1 + 64
        return emit_loop(bit_count, apply_bit, [fill_lanes(self, 1.0), self])[0]

    def get_pointer(self, index: Value | int) -> Value:
        return self.emit("gep", [index.llvm if isinstance(index, Value) else INT64(index)])

    def __getitem__(self, index: Value | int) -> Value:
        return self.get_pointer(index).emit("load", align=1)


def emit_loop(
    count: Value, emit_body: Callable[..., Any], state: Sequence[Value] = (), step: int = 1
) -> list[Value]:
    """Emit `state = emit_body(index, *state)` for each index in range(0, count, step)."""
    builder, module = count.builder, count.builder.module
    slots = [Value(builder, cgutils.alloca_once_value(builder, value.llvm)) for value in state]
    with cgutils.for_range_slice(builder, INT64(0), count.llvm, INT64(step)) as (index, _):
        results = emit_body(Value(builder, index), *(slot.emit("load") for slot in slots))
        for slot, result in zip(slots, results or (), strict=True):
            builder.store(result.llvm, slot.llvm)
        last_block = builder.block
    # Unrolling would spill registers. LLVM identifies a loop by a self-referential node.
    option = module.add_metadata(["llvm.loop.unroll.disable"])
    loop_id = ir.MDValue(module, [], name=str(len(module.metadata)))
    loop_id.operands = (loop_id, option)
    last_block.terminator.set_metadata("llvm.loop", loop_id)
    return [slot.emit("load") for slot in slots]


def _wrap_argument(context: Any, builder: Any, numba_type: Any, llvm: Any) -> Any:
    if isinstance(numba_type, types.Array):
        assert numba_type.layout == "C"
        array = context.make_array(numba_type)(context, builder, llvm)
        shape = [Value(builder, size) for size in cgutils.unpack_tuple(builder, array.shape)]
        return Value(builder, array.data, shape)
    if isinstance(numba_type, types.BaseTuple):
        return [Value(builder, item) for item in cgutils.unpack_tuple(builder, llvm)]
    return None if numba_type == types.none else Value(builder, llvm)


def register_emitter(
    get_result_type: Callable[[Any], Any], first_type: Any = types.Any
) -> Callable[[Any], Callable[..., Any]]:
    """Let compiled code call a function of `Value`s, whose instructions are then inlined.

    `get_result_type` takes the dtype of its first argument: an array, a pointer or a vector.
    """

    def register_function(function: Any) -> Any:
        class Template(AbstractTemplate):
            key = function

            def generic(self, arguments: Any, keywords: Any) -> Any:
                if first_type is VectorType and not isinstance(arguments[0], VectorType):
                    return None
                return get_result_type(arguments[0].dtype)(*map(types.unliteral, arguments))

        def emit_code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            pairs = zip(signature.args, values, strict=True)
            result = function(*(_wrap_argument(context, builder, *pair) for pair in pairs))
            return context.get_dummy_value() if result is None else result.llvm

        infer_global(function, types.Function(Template))
        lower_builtin(function, first_type, types.VarArg(types.Any))(emit_code)
        return function

    return register_function


returns_vector = register_emitter(VectorType)
returns_scalar = register_emitter(lambda dtype: dtype)
returns_nothing = register_emitter(lambda dtype: types.none)
for _operator in (operator.add, operator.iadd, operator.sub, operator.mul, operator.truediv):
    register_emitter(VectorType, VectorType)(_operator)


@register_emitter(lambda dtype: types.intp)
def get_lane_count(array: Value) -> Value:
    """Return a constant for the compiler, which `array.itemsize` is not."""
    return Value(array.builder, INT64(create_llvm_vector_type(array.llvm.type.pointee).count))


@register_emitter(types.CPointer)
def allocate_chunk(like: Value) -> Value:
    """Return stack memory for `CENTER_CHUNK_SIZE` vectors, with the dtype of the array `like`."""
    element = like.llvm.type.pointee
    memory = cgutils.alloca_once(like.builder, create_llvm_vector_type(element), CENTER_CHUNK_SIZE)
    return Value(like.builder, memory).emit("bitcast", element.as_pointer())


@returns_scalar
def increment_atomically(counter: Value) -> Value:
    """Add 1 to `counter[0]`, and return its previous value."""
    previous = counter.builder.atomic_rmw("add", counter.llvm, INT64(1), "monotonic")
    return Value(counter.builder, previous)


@returns_vector
def load_vector(array: Value, index: Value) -> Value:
    """Read the lanes from flat `index` on, with no bounds check."""
    pointer_type = create_llvm_vector_type(array.llvm.type.pointee).as_pointer()
    return array.get_pointer(index).emit("bitcast", pointer_type).emit("load", align=4)


@returns_nothing
def store_vector(array: Value, index: Value, vector: Value) -> None:
    pointer = array.get_pointer(index).emit("bitcast", vector.llvm.type.as_pointer())
    vector.emit("store", pointer.llvm, align=4)


def create_vector(scalars: Sequence[Value]) -> Value:
    vector = Value(scalars[0].builder, create_llvm_vector_type(scalars[0].llvm.type)(None))
    for lane, scalar in enumerate(scalars):
        vector = vector.emit("insert_element", scalar.llvm, INT32(lane))
    return vector


def permute_lanes(vector: Value, lanes: list[int]) -> Value:
    return vector.emit("shuffle_vector", vector.llvm, ir.VectorType(INT32, len(lanes))(lanes))


@returns_vector
def fill_lanes(like: Value, scalar: Any) -> Value:
    """Return `scalar` in each lane of a vector with the dtype of an array or a vector."""
    element = getattr(like.llvm.type, "element", None) or like.llvm.type.pointee
    vector = Value(like.builder, create_llvm_vector_type(element)(None))
    return Value(like.builder, vector.convert_operand(scalar))


@returns_vector
def enumerate_lanes(like: Value) -> Value:
    return Value(like.builder, like.llvm.type(list(map(float, range(like.llvm.type.count)))))


@returns_vector
def select_less(left: Value, right: Any, if_true: Any, if_false: Any) -> Value:
    """Return `if_true` where `left < right`, and `if_false` elsewhere, also for NaN."""
    compare = left.builder.icmp_signed if left.llvm.type == INT64 else left.builder.fcmp_ordered
    mask = Value(left.builder, compare("<", left.llvm, left.convert_operand(right)))
    return mask.emit("select", left.convert_operand(if_true), left.convert_operand(if_false))


@register_emitter(lambda dtype: types.intp)
def find_negative_lanes(vector: Value) -> Value:
    """Return an integer with a bit set for each negative lane."""
    mask = Value(
        vector.builder, vector.builder.fcmp_ordered("<", vector.llvm, vector.convert_operand(0))
    )
    return mask.emit("bitcast", ir.IntType(vector.llvm.type.count)).emit("zext", INT64)


@returns_vector
def select_min(left: Value, right: Any) -> Any:
    return select_less(left, right, left, right)


@returns_vector
def select_max(left: Value, right: Any) -> Any:
    """Return the larger value, or `left` if either is NaN."""
    return select_less(left, right, right, left)


def _fold_lanes(vector: Value, combine: Callable[[Value, Value], Value]) -> Value:
    lanes = range(vector.llvm.type.count)
    for bit in reversed(range(len(lanes).bit_length() - 1)):
        vector = combine(vector, permute_lanes(vector, [lane ^ (1 << bit) for lane in lanes]))
    return vector.emit("extract_element", INT32(0))


@returns_scalar
def reduce_sum(vector: Value) -> Value:
    return _fold_lanes(vector, operator.add)


@returns_scalar
def reduce_max(vector: Value) -> Value:
    return _fold_lanes(vector, select_max)
