"""Linear filters with a fixed order of summation, so that no result depends on the batch."""

import math

from ocsvm_cli.arrays import Floats, Ints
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
def compute_window_means(
    means: Floats, series: Floats, ends: Ints, windows: Ints, densities: Floats, buffer: Floats
) -> None:
    """Fill means[w, c, e] with the mean of the `windows[w]` entries of series c up to `ends[e]`.

    NaN is skipped, and gives NaN at the end itself. A window counts at least `densities[c]` of its
    entries. `windows` are increasing powers of two, and `buffer` has shape (3, row).
    """
    sums, halves, counts = buffer[0], buffer[1], buffer[2]
    for column in range(len(series)):
        values, count, size = series[column], 0.0, 1
        for row in range(len(values)):
            is_known = values[row] == values[row]
            count += is_known
            sums[row], counts[row] = values[row] if is_known else 0.0, count
        for index in range(len(windows)):
            while size < windows[index]:
                sums, halves = halves, sums
                for row in range(min(size, len(values))):
                    sums[row] = halves[row]
                target, newer = sums[size:], halves[size:]
                for row in range(len(target)):
                    target[row] = newer[row] + halves[row]
                size *= 2
            min_count = math.ceil(size * densities[column])
            for position in range(len(ends)):
                end = ends[position]
                count = counts[end] - (counts[end - size] if end >= size else 0.0)
                mean = sums[end] / max(count, min_count)
                means[index, column, position] = mean if values[end] == values[end] else math.nan


@compile_function
def add_product(result: Floats, matrix: Floats, values: Floats) -> None:
    """Add matrix @ values to `result`."""
    for row in range(min(len(result), len(matrix))):
        for column in range(min(len(values), matrix.shape[1])):
            target, source, coefficient = result[row], values[column], matrix[row, column]
            for index in range(len(target)):
                target[index] += coefficient * source[index]
