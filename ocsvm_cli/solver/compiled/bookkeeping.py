"""Linear scans over the variables: KKT statistics and the duality gap.

`scratch` has the shape (2, variable_count).
"""

import numpy as np

from ocsvm_cli.arrays import Floats
from ocsvm_cli.kernels.compiled.jit import compile_function


@compile_function
def find_weighted_quantile(scratch: Floats, count: int, weight: float) -> float:
    """Return the least value at which the cumulative weight reaches `weight`, by quickselect.

    The rows of `scratch` hold `count` values and their weights, and are overwritten.
    """
    while True:
        a, b, c = scratch[0, count // 4], scratch[0, count // 2], scratch[0, 3 * count // 4]
        pivot, weight_below, weight_above = max(min(a, b), min(max(a, b), c)), 0.0, 0.0
        for index in range(count):
            weight_below += scratch[1, index] * (scratch[0, index] < pivot)
            weight_above += scratch[1, index] * (scratch[0, index] <= pivot)
        if weight_below < weight <= weight_above:
            return float(pivot)
        sign, kept_count = 1.0 if weight <= weight_below else -1.0, 0
        weight -= 0.0 if weight <= weight_below else weight_above
        for index in range(count):
            value, target = scratch[0, index], np.uintp(kept_count)
            scratch[0, target], scratch[1, target] = value, scratch[1, index]
            kept_count += sign * value < sign * pivot
        if not kept_count:
            return float(pivot)
        count = kept_count


@compile_function
def fill_cheapest_variables(
    costs: Floats, upper_bounds: Floats, scratch: Floats, alpha: Floats
) -> None:
    """Write `minimize_linear_objective` to `alpha`. `scratch` holds the costs and the bounds."""
    threshold, remainder, rounding = find_weighted_quantile(scratch, len(costs), 1.0), 1.0, 0.0
    for index in range(len(costs)):
        alpha[index] = upper_bounds[index] if costs[index] < threshold else 0.0
        previous, remainder = remainder, remainder - alpha[index]
        rounding += (previous - remainder) - alpha[index]  # compensated summation
    remainder += rounding
    for index in range(len(costs)):
        if costs[index] == threshold:
            alpha[index] = min(max(remainder, 0.0), upper_bounds[index])
            remainder -= alpha[index]


@compile_function
def scan_optimality(
    alpha: Floats, upper_bounds: Floats, gradient: Floats, scratch: Floats
) -> tuple[float, float, float, int]:
    """Return the fields of `Optimality`."""
    highest, lowest, free_count, reference, total = -np.inf, np.inf, 0, 0.0, 0.0
    for index in range(len(alpha)):
        can_decrease, can_increase = alpha[index] > 0, alpha[index] < upper_bounds[index]
        highest = max(highest, gradient[index] if can_decrease else -np.inf)
        lowest = min(lowest, gradient[index] if can_increase else np.inf)
        if can_decrease & can_increase:
            reference = reference if free_count else gradient[index]
            total += gradient[index] - reference
            free_count += 1
    rho = reference + total / free_count if free_count else (highest + lowest) / 2
    rho = highest if lowest == np.inf else lowest if highest == -np.inf else rho
    if not highest > lowest:
        return rho, 0.0, 0.0, free_count
    # Variables whose gradient is outside [lowest, highest] add nothing to the gap.
    count, alpha_sum, gap = 0, 0.0, 0.0
    for index in range(len(alpha)):
        is_contested = (gradient[index] >= lowest) & (gradient[index] <= highest)
        scratch[0, np.uintp(count)] = gradient[index]
        scratch[1, np.uintp(count)] = upper_bounds[index]
        alpha_sum += alpha[index] * is_contested
        count += is_contested
    # By weak duality any threshold bounds the gap from above, and this one attains it.
    threshold = find_weighted_quantile(scratch, int(count), alpha_sum)
    for index in range(len(alpha)):
        margin = gradient[index] - threshold
        gap += max(alpha[index] * margin, (alpha[index] - upper_bounds[index]) * margin)
    return rho, highest - lowest, gap, free_count


@compile_function
def round_alpha_to_bounds(alpha: Floats, upper_bounds: Floats) -> None:
    """Clip `alpha`, and put variables that only rounding keeps from a bound at that bound."""
    for index in range(len(alpha)):
        margin = min(1e-14, 1e-6 * upper_bounds[index])
        value = alpha[index] if alpha[index] > margin else 0.0
        alpha[index] = value if value < upper_bounds[index] - margin else upper_bounds[index]
