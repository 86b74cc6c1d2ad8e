# mypy: disable-error-code="no-untyped-call"
"""The micro-kernel: distances or kernel values for a tile, and the vectorized exponential.

Rows are packed in panels of shape (column_count, lane_count), with one row in each lane.
Distances are summed from coordinate differences, so they do not cancel far from the origin.
`parameters` is `Kernel.pack_parameters()`, and float32 supports the RBF kernel only. Each count of
vectors or panels is a multiple of `UNROLL`.
"""

from collections.abc import Callable
from functools import partial
from types import SimpleNamespace
from typing import Any

from llvmlite import ir
from numba.core import cgutils

from ocsvm_cli.kernels.compiled.simd import (
    INT64,
    Value,
    create_vector,
    emit_loop,
    fill_lanes,
    get_lane_count,
    load_vector,
    returns_nothing,
    returns_vector,
    select_min,
    store_vector,
)
from ocsvm_cli.kernels.kernel import FORMULAS, MAX_EXPONENT, UNROLL, KernelFormula

EXP2_COEFFICIENTS = {
    32: (
        *(0.6931471805599453, 0.2402234903802036, 0.05550381013796457),
        *(0.009666368515385448, 0.0013381302537320797),
    ),
    64: (
        *(0.6931471805599462, 0.24022650695910075, 0.05550410866465167, 0.009618129107618665),
        *(0.0013333558200794592, 0.00015403530424776529, 1.5252672924850737e-05),
        *(1.3215451633221434e-06, 1.0205905413765595e-07, 7.070977866508139e-09),
    ),
}
"""The Chebyshev interpolant of (2^r − 1) / r on [−½, ½], by bit width. The relative error of 2^r
is 2.1e-7 in float32 and 5.7e-16 in float64, before rounding."""
SHORT_EXP2_COEFFICIENTS = (
    *(0.9999999999997622, 0.6931471805465145, 0.24022650698879947),
    *(0.055504109393405714, 0.00961812854291164, 0.0013333452063013654),
    *(0.0001540385172135551, 1.53097372812129e-05, 1.3175863886664532e-06),
)
"""The minimax polynomial of 2^r itself, of degree 8. Its relative error is `SHORT_EXP_ERROR`."""


@returns_nothing
def pack_panel(table: Value, indices: Value, first: Value, panel: Value) -> None:
    """Transpose the rows `table[indices[first:]]` into `panel`, as far as it has lanes."""
    lane_count = get_lane_count(table)
    last = indices.shape[0] - 1
    positions = [select_min(first + lane, last) for lane in range(lane_count.llvm.constant)]
    rows = [table.get_pointer(indices[position] * table.shape[1]) for position in positions]

    def pack_column(column: Value) -> None:
        store_vector(panel, column * lane_count, create_vector([row[column] for row in rows]))

    emit_loop(table.shape[1], pack_column)


def _emit_exp2(scale: Value, *exponents: Value) -> list[Value]:
    """Return 2^−min(scale · exponent, MAX_EXPONENT). In float32, `scale` is taken to be 1.

    A negative `scale` selects the short polynomial. NaN propagates, unless it has a payload.
    """
    builder, vector_type = exponents[0].builder, exponents[0].llvm.type
    bit_width, mantissa_bits = (32, 23) if vector_type.count == 16 else (64, 52)
    limit = fill_lanes(exponents[0], MAX_EXPONENT[bit_width])
    clipped = [select_min(limit, e if bit_width == 32 else e * scale) for e in exponents]
    # Subtracting from this rounds to an integer, and leaves that in the low bits.
    magic = fill_lanes(limit, 1.5 * 2**mantissa_bits)
    rounded = [magic - exponent for exponent in clipped]
    remainders = [magic - r - exponent for r, exponent in zip(rounded, clipped, strict=True)]
    coefficients = 1.0, *EXP2_COEFFICIENTS[bit_width]
    degree, first = Value(builder, INT64(len(coefficients) - 1)), Value(builder, INT64(0))
    if bit_width == 64:
        is_short = Value(builder, builder.fcmp_ordered("<", scale.llvm, scale.convert_operand(0)))
        degree = is_short.emit("select", INT64(len(SHORT_EXP2_COEFFICIENTS) - 1), degree.llvm)
        first = is_short.emit("select", INT64(len(coefficients)), first.llvm)
    coefficients = *reversed(coefficients), *reversed(SHORT_EXP2_COEFFICIENTS)
    constant = ir.ArrayType(vector_type.element, len(coefficients))(coefficients)
    name = builder.module.get_unique_name("exp2_coefficients")
    table = cgutils.global_constant(builder, name, constant)
    table = Value(builder, table).emit("bitcast", vector_type.element.as_pointer())
    table = table.get_pointer(first)

    def apply_coefficient(index: Value, *polynomials: Value) -> list[Value]:
        return [p * r + table[index + 1] for p, r in zip(polynomials, remainders, strict=True)]

    # Without a loop, LLVM would schedule one polynomial after another, and wait for each.
    initial = fill_lanes(rounded[0], table[0])
    polynomials = emit_loop(degree, apply_coefficient, [initial] * len(exponents))
    integers = ir.VectorType(ir.IntType(bit_width), vector_type.count)
    powers = (r.emit("bitcast", integers).emit("shl", integers(mantissa_bits)) for r in rounded)
    return [
        polynomial.emit("bitcast", integers).emit("add", power.llvm).emit("bitcast", vector_type)
        for polynomial, power in zip(polynomials, powers, strict=True)
    ]


def _load_kernel_values(array: Value, first: Value, scale: Value) -> list[Value]:
    """Return `UNROLL` vectors from `first` on, exponentiated unless `scale` is 0."""
    lane_count = get_lane_count(array)
    vectors = [load_vector(array, (first + offset) * lane_count) for offset in range(UNROLL)]
    is_radial = Value(
        array.builder, array.builder.fcmp_ordered("!=", scale.llvm, scale.convert_operand(0))
    )
    repeat_count = is_radial.emit("zext", INT64)
    return emit_loop(repeat_count, lambda _, *vectors: _emit_exp2(scale, *vectors), vectors)


@returns_nothing
def exponentiate_vectors(array: Value, count: Value, scale: Value) -> None:
    """Turn the first `count` vectors of `array`, from an `evaluate_*`, into kernel values."""

    def store_group(first: Value) -> None:
        for offset, value in enumerate(_load_kernel_values(array, first, scale)):
            store_vector(array, (first + offset) * get_lane_count(array), value)

    emit_loop(count, store_group, step=UNROLL)


@returns_vector
def sum_kernel_values(
    array: Value,
    count: Value,
    scale: Value,
    weights: Value,
    indices: Value,
    lane_weights: Value,
    totals: Value,
) -> Value:
    """Return the sum with `weights[indices]` of what `exponentiate_vectors` would write.

    Unless `lane_weights` is empty, each vector times those is also added to its own of `totals`.
    """

    def add_group(first: Value, total: Value) -> list[Value]:
        values = _load_kernel_values(array, first, scale)
        with array.builder.if_then(cgutils.is_true(array.builder, lane_weights.shape[0].llvm)):
            factors = load_vector(lane_weights, 0)
            for offset, value in enumerate(values):
                start = (first + offset) * get_lane_count(array)
                store_vector(totals, start, load_vector(totals, start) + value * factors)
        group_weights = [weights[indices[first + offset]] for offset in range(UNROLL)]
        return [total + _emit_weighted_sum(values, group_weights)]

    return emit_loop(count, add_group, [fill_lanes(array, 0.0)], UNROLL)[0]


@returns_vector
def sum_scalar_group(values: Value, weights: Value, first: Value) -> Value:
    """Return in each lane what `sum_kernel_values` adds for `UNROLL` scalars from `first` on."""
    indices = [first + offset for offset in range(UNROLL)]
    vectors = [fill_lanes(values, values[index]) for index in indices]
    return _emit_weighted_sum(vectors, [weights[index] for index in indices])


def _emit_weighted_sum(values: list[Value], weights: list[Value]) -> Value:
    """The fusion is explicit, so that every caller rounds alike."""
    total: Value = values[1] * weights[1]
    for index in 0, *range(2, UNROLL):
        total = values[index].emit_call("fmuladd", weights[index], total)
    return total


@returns_nothing
def evaluate_panel(
    panel: Value, centers: Value, indices: Value, count: Value, parameters: Any, output: Value
) -> None:
    """Write a vector to `output` for the queries in `panel` and each of `centers[indices[:count]]`.

    It has distances for a radial kernel, and values for any other. An index may be past the end.
    """

    def get_operands(index: Value) -> tuple[Value, Value]:
        row = select_min(indices[index], centers.shape[0] - 1)
        return panel, centers.get_pointer(row * centers.shape[1])

    _emit_tiles(parameters, get_operands, centers.shape[1], count, output)


@returns_nothing
def evaluate_row(panels: Value, query: Value, parameters: Any, output: Value) -> None:
    """As `evaluate_panel`, for one query and the centers in each of `panels`."""

    def get_operands(index: Value) -> tuple[Value, Value]:
        return panels.get_pointer(index * query.shape[0] * get_lane_count(query)), query

    *others, query_stride, center_stride = parameters
    parameters = [*others, center_stride, query_stride]
    _emit_tiles(parameters, get_operands, query.shape[0], panels.shape[0], output)


def _emit_tiles(
    parameters: list[Value],
    get_operands: Callable[[Value], tuple[Value, Value]],
    column_count: Value,
    count: Value,
    output: Value,
) -> None:
    """Write a vector for the panel and the row of `get_operands`, at each index below `count`."""
    _, formula_index, gamma, coef0, degree, address, lane_stride, row_stride = parameters
    kernel = SimpleNamespace(gamma=gamma, coef0=coef0, degree=degree)
    builder, lane_count, zero = output.builder, get_lane_count(output), fill_lanes(output, 0.0)

    def read_gram(panel: Value, row: Value) -> Value:
        start = address + row[0].emit("fptosi", INT64) * row_stride
        indices = (panel[lane].emit("fptosi", INT64) for lane in range(lane_count.llvm.constant))
        addresses = (start + index * lane_stride for index in indices)
        return create_vector([each.emit("inttoptr", row.llvm.type)[0] for each in addresses])

    def emit_group(formula: KernelFormula, first: Value) -> None:
        indices = [first + offset for offset in range(UNROLL if formula.term else 1)]
        operands = [get_operands(index) for index in indices]

        def add_column(column: Value, *totals: Value) -> list[Value]:
            assert formula.term is not None
            return [
                total + formula.term(load_vector(panel, column * lane_count), row[column])
                for total, (panel, row) in zip(totals, operands, strict=True)
            ]

        if formula.term:
            totals = emit_loop(column_count, add_column, [zero] * UNROLL)
        else:
            totals = [read_gram(*operands[0])]
        for index, total in zip(indices, totals, strict=True):
            store_vector(output, index * lane_count, formula.transform(total, kernel))

    end = builder.append_basic_block()
    switch = builder.switch(formula_index.llvm, end)
    for index, (name, formula) in enumerate(FORMULAS.items()):
        if name == "rbf" or zero.llvm.type.element == ir.DoubleType():
            switch.add_case(index, block := builder.append_basic_block())
            builder.position_at_end(block)
            emit_loop(count, partial(emit_group, formula), step=UNROLL if formula.term else 1)
            builder.branch(end)
    builder.position_at_end(end)
