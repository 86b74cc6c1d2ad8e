"""Linear filters with a fixed order of summation, so that no result depends on the batch."""

from ocsvm_cli.arrays import Floats
from ocsvm_cli.kernels.compiled.jit import compile_function


@compile_function
def subtract_forecasts(errors: Floats, lags: Floats, coefficients: Floats) -> None:
    """Subtract Σₖ coefficients[c, k] · lags[c, t − 1 − k] from each errors[c, t]."""
    for column in range(errors.shape[0]):
        for lag in range(coefficients.shape[1]):
            target, source = errors[column, lag + 1 :], lags[column]
            coefficient = coefficients[column, lag]
            for index in range(len(target)):
                target[index] -= coefficient * source[index]


@compile_function
def add_product(result: Floats, matrix: Floats, values: Floats) -> None:
    """Add matrix @ values to `result`."""
    for row in range(min(len(result), len(matrix))):
        for column in range(min(len(values), matrix.shape[1])):
            target, source, coefficient = result[row], values[column], matrix[row, column]
            for index in range(len(target)):
                target[index] += coefficient * source[index]
