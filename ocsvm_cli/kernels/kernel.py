"""The kernel functions. Compiled code is generated from the entries of `FORMULAS`."""

import math
import operator
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from ocsvm_cli.arrays import Floats, Transient
from ocsvm_cli.errors import InputError

VECTOR_BYTES = 64
UNROLL = 4
"""The vectors that are computed together: 8 AVX2 registers, enough to hide the FMA latency."""
CENTER_CHUNK_SIZE = 256
"""The most terms that a kernel sum adds in its own precision, before it continues in float64."""
MAX_EXPONENT = {32: 80.0, 64: 860.0}
"""Radial values stop falling at 2 to the minus this, by bit width: subnormal arithmetic is slow."""
STRIP_ROWS = 96
"""The queries that a thread takes at a time. They share each chunk of centers in the cache."""

type KernelParameters = tuple[float, int, float, float, int, int, int, int]
"""A scale, the formula's index, `gamma`, `coef0`, `degree`, and the address and strides of `gram`.
A value is 2^(−scale · the formula's result) or, with a scale of 0, that result itself."""


@dataclass(frozen=True)
class Kernel:
    """A kernel and its parameters, named and scaled as in LIBSVM.

    For `precomputed`, a row is one column that holds an index: queries index the rows of `gram`,
    and centers its columns.
    """

    name: str = "rbf"
    gamma: float = 1.0
    degree: int = 3
    coef0: float = 0.0
    gram: Transient[Floats | None] = field(default=None, compare=False, repr=False)

    def __post_init__(self) -> None:
        if self.name not in FORMULAS:
            raise InputError(f"Unknown kernel {self.name!r}. Choose from {', '.join(FORMULAS)}.")
        if self.gram is not None:
            object.__setattr__(self, "gram", np.asarray(self.gram, np.float64))

    @property
    def radial(self) -> bool:
        """Whether the kernel is exp(−γ · distance): positive, and 1 between a row and itself."""
        return FORMULAS[self.name].radial

    @property
    def definite(self) -> bool:
        """Whether its matrix is positive semidefinite on any rows, so that the fit is convex."""
        return FORMULAS[self.name].is_definite(self)

    @cached_property
    def exponent_scale(self) -> float:
        """For a radial kernel, γ / ln 2, kept positive and finite; for any other, 0."""
        scale = min(float(self.gamma) / math.log(2), sys.float_info.max) or sys.float_info.min
        return scale if self.radial else 0.0

    def pack_parameters(self, *, distances: bool = False) -> KernelParameters:
        """Return the parameters for compiled code. They are valid while this object exists.

        With `distances`, a radial kernel stops before its exponential.
        """
        gram, scale = self.gram, 0.0 if distances else self.exponent_scale
        layout = (0, 0, 0) if gram is None else (gram.ctypes.data, gram.strides[0], gram.strides[1])
        coefficients = float(self.gamma), float(self.coef0), int(self.degree)
        return scale, KERNEL_NAMES.index(self.name), *coefficients, *layout

    def check_gram_indices(self, queries: Floats, centers: Floats) -> None:
        """Raise unless a precomputed kernel's rows index `gram`: compiled code does not check."""
        if FORMULAS[self.name].term is not None:
            return
        if self.gram is None or self.gram.ndim != 2:
            raise InputError("A precomputed kernel needs `gram`, a matrix of kernel values.")
        for indices, size in zip((queries, centers), self.gram.shape, strict=True):
            if indices.shape[1] != 1 or not ((indices >= 0) & (indices < size)).all():
                raise InputError(
                    f"Each row must be one index into the precomputed matrix of shape "
                    f"{self.gram.shape}."
                )


@dataclass(frozen=True)
class KernelFormula:
    """A kernel as a sum over columns and a function of that sum, on `compiled.simd.Value`s.

    `term(x, y)` is one column's term; None reads `Kernel.gram` instead.
    `transform(total, kernel)` gives a radial kernel's distance, or any other kernel's value.
    """

    term: Callable[[Any, Any], Any] | None
    transform: Callable[[Any, Any], Any] = lambda total, kernel: total
    radial: bool = False
    is_definite: Callable[[Kernel], bool] = lambda kernel: True


FORMULAS = {
    "rbf": KernelFormula(lambda x, y: (x - y) * (x - y), radial=True),
    "laplacian": KernelFormula(lambda x, y: (x - y).emit_call("fabs"), radial=True),
    "linear": KernelFormula(operator.mul),
    "poly": KernelFormula(
        operator.mul,
        lambda total, kernel: (total * kernel.gamma + kernel.coef0) ** kernel.degree,
        is_definite=lambda kernel: kernel.coef0 >= 0,
    ),
    "sigmoid": KernelFormula(
        operator.mul,
        lambda total, kernel: (total * kernel.gamma + kernel.coef0).emit_call("tanh"),
        is_definite=lambda kernel: False,
    ),
    "precomputed": KernelFormula(None, is_definite=lambda kernel: False),
}
KERNEL_NAMES = tuple(FORMULAS)
