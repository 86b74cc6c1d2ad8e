# mypy: disable-error-code="no-untyped-call"
"""The micro-kernel: distances or kernel values for a tile, and the vectorized exponential.

Queries are packed in panels of shape (column_count, lane_count), with one query in each lane.
Distances are summed from coordinate differences, so they do not cancel far from the origin.
"""

from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from ocsvm_cli.kernels.compiled.simd import (
    INT32,
    Vector,
    VectorType,
    emit_load,
    emit_pointer,
    emit_store,
)
from ocsvm_cli.kernels.kernel import FORMULAS, MIN_EXPONENT, KernelFormula

UNROLL = 4
"""Independent accumulators: 8 of the 16 AVX2 registers, enough to hide the FMA latency."""
EXP_UNROLL = 2
"""Vectors whose polynomials are interleaved; more would spill registers."""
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


def emit_exp2(exponent: Vector) -> Vector:
    """Return 2^max(exponent, MIN_EXPONENT), for an exponent below 100. NaN propagates."""
    builder, bit_width = exponent.builder, exponent.bit_width
    mantissa_bits, bias = (23, 127) if bit_width == 32 else (52, 1023)
    exponent = exponent.select_lanes(
        "<", MIN_EXPONENT[bit_width], MIN_EXPONENT[bit_width], exponent
    )
    # Adding this constant rounds to an integer, and leaves its biased value in the low bits.
    rounding_constant = 1.5 * 2**mantissa_bits + bias
    rounded = exponent + rounding_constant
    remainder = exponent - (rounded - rounding_constant)
    *coefficients, leading = 1.0, *EXP2_COEFFICIENTS[bit_width]
    polynomial = exponent.broadcast_scalar(leading)
    for coefficient in reversed(coefficients):
        polynomial = polynomial.multiply_add(remainder, coefficient)
    integers = ir.VectorType(ir.IntType(bit_width), exponent.lane_count)
    bits = builder.bitcast(rounded.value, integers)
    bits = builder.shl(bits, integers([mantissa_bits] * exponent.lane_count))
    return polynomial * Vector(builder, builder.bitcast(bits, exponent.value.type))


def _infer_exponentiation_type(
    typing_context: Any, array: Any, offset: Any, count: Any, scale: Any
) -> Any:
    vector_type = VectorType(array.dtype)

    def emit_code(context: Any, builder: Any, signature: Any, values: Any) -> None:
        integer, vector = values[2].type, vector_type.llvm_type
        start = builder.bitcast(
            emit_pointer(context, builder, array, *values[:2]), vector.as_pointer()
        )
        # A wide vector interleaves the dependency chains of several polynomials.
        remainder = builder.urem(values[2], integer(EXP_UNROLL))
        split = builder.sub(values[2], remainder)
        for first, stop, step in (integer(0), split, EXP_UNROLL), (split, values[2], 1):
            wide = ir.VectorType(vector.element, vector.count * step)
            with cgutils.for_range_slice(builder, first, stop, integer(step)) as (index, _):
                pointer = builder.bitcast(builder.gep(start, [index]), wide.as_pointer())
                distances = Vector(builder, builder.load(pointer, align=4))
                emit_store(builder, pointer, emit_exp2(distances * builder.fneg(values[3])).value)

    return types.none(array, types.intp, types.intp, array.dtype), emit_code


exponentiate_vectors: Any = intrinsic(_infer_exponentiation_type)
"""`exponentiate_vectors(array, offset, count, scale)` replaces each distance by
2^(−scale · distance), in `count` vectors from flat `offset` on."""


def set_no_unroll_hint(back_edge: Any) -> None:
    """Keep LLVM from unrolling a loop further, which would spill its accumulators."""
    module = back_edge.module
    option = module.add_metadata(["llvm.loop.unroll.disable"])
    loop_id = ir.MDValue(module, [], name=str(len(module.metadata)))
    loop_id.operands = (loop_id, option)  # LLVM identifies a loop by a self-referential node
    back_edge.set_metadata("llvm.loop", loop_id)


class TileEmitter:
    """Generates the loop of `evaluate_panel` or `evaluate_center`, `UNROLL` vectors at a time."""

    def __init__(self, context: Any, builder: Any, signature: Any, values: Any) -> None:
        self.builder, self.vector_type = builder, VectorType(signature.args[1].dtype)
        self.zero = Vector(builder, self.vector_type.llvm_type(None))
        parameters, panels, panel_index, centers, center_index, self.count, output, offset = values
        self.formula_index, self.gamma, self.coef0, self.degree, *self.gram_layout = (
            cgutils.unpack_tuple(builder, parameters)
        )
        shape = context.make_array(signature.args[3])(context, builder, centers).shape
        self.column_count = builder.extract_value(shape, 1)
        self.lane_count = self.count.type(self.zero.lane_count)
        self.panel_size = builder.mul(self.column_count, self.lane_count)
        panel_offset = builder.mul(panel_index, self.panel_size)
        self.panel = emit_pointer(context, builder, signature.args[1], panels, panel_offset)
        self.output = emit_pointer(context, builder, signature.args[6], output, offset)

        def emit_center(index: Any) -> Any:
            if isinstance(index_type := signature.args[4], types.Array):
                row = builder.load(emit_pointer(context, builder, index_type, center_index, index))
            else:
                row = builder.add(center_index, index)
            start = builder.mul(row, self.column_count)
            return emit_pointer(context, builder, signature.args[3], centers, start)

        self.emit_center = emit_center

    def emit_dispatch(self, over_panels: bool) -> None:
        builder = self.builder
        if self.zero.bit_width == 32:
            self._emit_loop(FORMULAS["rbf"], over_panels)
            return
        end = builder.append_basic_block()
        switch = builder.switch(self.formula_index, end)
        for index, formula in enumerate(FORMULAS.values()):
            switch.add_case(index, block := builder.append_basic_block())
            builder.position_at_end(block)
            self._emit_loop(formula, over_panels)
            builder.branch(end)
        builder.position_at_end(end)

    def _emit_loop(self, formula: KernelFormula, over_panels: bool) -> None:
        builder, integer = self.builder, self.count.type
        gamma, coef0 = map(self.zero.broadcast_scalar, (self.gamma, self.coef0))
        kernel = SimpleNamespace(gamma=gamma, coef0=coef0, degree=self.degree)
        step, last = UNROLL if formula.accumulate else 1, builder.sub(self.count, integer(1))
        with cgutils.for_range_slice(builder, integer(0), self.count, integer(step)) as (first, _):
            indices = [builder.add(first, integer(offset)) for offset in range(step)]
            indices = [builder.select(builder.icmp_signed("<", i, last), i, last) for i in indices]
            center = self.emit_center(integer(0))
            pairs = [
                (builder.gep(self.panel, [builder.mul(index, self.panel_size)]), center)
                if over_panels
                else (self.panel, self.emit_center(index))
                for index in indices
            ]
            totals = (
                self._emit_reduction(formula.accumulate, pairs)
                if formula.accumulate
                else [self._emit_lookup(*pairs[0])]
            )
            for index, total in zip(indices, totals, strict=True):
                pointer = builder.gep(self.output, [builder.mul(index, self.lane_count)])
                emit_store(builder, pointer, formula.transform(total, kernel).value)

    def _emit_reduction(self, accumulate: Callable[..., Any], pairs: list[Any]) -> list[Vector]:
        builder = self.builder
        totals = [cgutils.alloca_once_value(builder, self.zero.value) for _ in pairs]
        with cgutils.for_range(builder, self.column_count) as loop:
            offset = builder.mul(loop.index, self.lane_count)
            for total, (panel, center) in zip(totals, pairs, strict=True):
                x = emit_load(builder, builder.gep(panel, [offset]), self.vector_type)
                y = x.broadcast_scalar(builder.load(builder.gep(center, [loop.index])))
                builder.store(accumulate(Vector(builder, builder.load(total)), x, y).value, total)
            body = builder.block
        set_no_unroll_hint(body.terminator)
        return [Vector(builder, builder.load(total)) for total in totals]

    def _emit_lookup(self, panel: Any, center: Any) -> Vector:
        builder = self.builder
        address, query_stride, center_stride = self.gram_layout

        def emit_offset(pointer: Any, stride: Any) -> Any:
            return builder.mul(builder.fptosi(builder.load(pointer), stride.type), stride)

        start, vector = builder.add(address, emit_offset(center, center_stride)), self.zero.value
        for lane in map(INT32, range(self.zero.lane_count)):
            entry = builder.add(start, emit_offset(builder.gep(panel, [lane]), query_stride))
            value = builder.load(builder.inttoptr(entry, ir.DoubleType().as_pointer()), align=1)
            vector = builder.insert_element(vector, value, lane)
        return Vector(builder, vector)


def _create_tile_intrinsic(over_panels: bool) -> Any:
    def infer_tile_type(
        typing_context: Any,
        parameters: Any,
        panels: Any,
        panel_index: Any,
        centers: Any,
        center_index: Any,
        count: Any,
        output: Any,
        offset: Any,
    ) -> Any:
        def emit_code(context: Any, builder: Any, signature: Any, values: Any) -> None:
            TileEmitter(context, builder, signature, values).emit_dispatch(over_panels)

        assert panels.dtype == centers.dtype == output.dtype
        index = types.intp
        center_index = center_index if isinstance(center_index, types.Array) else index
        arguments = parameters, panels, index, centers, center_index, index, output, index
        return types.none(*arguments), emit_code

    return intrinsic(infer_tile_type)


evaluate_panel: Callable[..., None] = _create_tile_intrinsic(over_panels=False)
"""`evaluate_panel(parameters, panels, panel_index, centers, center_index, count, output, offset)`
writes a vector for each of `count` consecutive centers to `output`, from flat `offset` on:
distances for a radial kernel, and values for any other. `center_index` may also be an array of
`count` indices. float32 supports the RBF kernel only."""
evaluate_center: Callable[..., None] = _create_tile_intrinsic(over_panels=True)
"""As `evaluate_panel`, for one center and `count` consecutive panels."""
