"""Linear scans over the variables: KKT statistics, the duality gap and working set selection.

`scratch` has the shape (2, variable_count).
"""

import numpy as np

from ocsvm_cli.arrays import Bools, Floats, Ints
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
def count_rows(
    alpha: Floats, upper_bounds: Floats, f: Floats, counts: Ints, margin: float, boundary: float
) -> tuple[int, int, int, float]:
    """Sum `counts` over the support, the upper bounds (both within `margin`) and f < `boundary`.

    The last result is Σα, or ∞ if a multiplier is outside its bounds.
    """
    support_count, bound_count, outside_count, alpha_sum = 0, 0, 0, 0.0
    for index in range(len(alpha)):
        support_count += counts[index] * (alpha[index] > margin)
        bound_count += counts[index] * (alpha[index] >= upper_bounds[index] - margin)
        outside_count += counts[index] * (f[index] < boundary)
        alpha_sum += alpha[index] if 0 <= alpha[index] <= upper_bounds[index] else np.inf
    return support_count, bound_count, outside_count, alpha_sum


@compile_function
def round_alpha_to_bounds(alpha: Floats, upper_bounds: Floats) -> None:
    """Put variables that only rounding keeps from a bound at that bound."""
    for index in range(len(alpha)):
        margin = min(1e-14, 1e-6 * upper_bounds[index])
        value = alpha[index] if alpha[index] > margin else 0.0
        alpha[index] = value if value < upper_bounds[index] - margin else upper_bounds[index]


@compile_function
def mark_candidates(
    alpha: Floats,
    upper_bounds: Floats,
    gradient: Floats,
    rho: float,
    reach: float,
    min_count: int,
    max_count: int,
    scratch: Floats,
    selected: Bools,
) -> None:
    """Write the mask of `subproblem.select_candidates` to `selected`."""
    squares, violator_count = 0.0, 0
    for index in range(len(alpha)):
        selected[index] = (alpha[index] > 0) & (alpha[index] < upper_bounds[index])
        margin = gradient[index] - rho
        is_violator = alpha[index] > 0 if margin > 0 else alpha[index] < upper_bounds[index]
        squares += margin * margin * is_violator
        violator_count += is_violator
    for side in range(2):
        sign, cutoff = 1.0 - 2.0 * side, reach * np.sqrt(squares / max(violator_count, 1))
        count = candidate_count = 0
        for index in range(len(alpha)):
            is_at_bound, slack = alpha[index] == side * upper_bounds[index], gradient[index] - rho
            scratch[0, np.uintp(count)], scratch[1, np.uintp(count)] = sign * slack, 1.0
            count += is_at_bound
            candidate_count += is_at_bound & (sign * slack <= cutoff)
        worst_count = max_count // 2 if candidate_count > max_count else min(min_count, count)
        worst_cutoff = -np.inf
        if worst_count and not worst_count <= candidate_count <= max_count:
            worst_cutoff = find_weighted_quantile(scratch, int(count), float(worst_count))
        if candidate_count < worst_count:
            cutoff, candidate_count = worst_cutoff, worst_count
        run_count = candidate_count if candidate_count <= max_count else max_count - worst_count
        best, progress = -1, 0
        for index in range(len(alpha)):
            is_at_bound, slack = alpha[index] == side * upper_bounds[index], gradient[index] - rho
            if is_at_bound & (sign * slack <= cutoff):
                selected[index] = sign * slack < worst_cutoff
                if best < 0 or sign * gradient[index] < sign * gradient[best]:
                    best = index
                progress += run_count
                if progress >= candidate_count:
                    selected[best] = True
                    best, progress = -1, progress - candidate_count
