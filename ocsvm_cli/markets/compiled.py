"""The compiled loop of `compute_moves`. Importing this module imports Numba."""

import math

from ocsvm_cli.arrays import Floats, Ints
from ocsvm_cli.kernels.compiled.jit import compile_function
lazy from ocsvm_cli.markets.moves import Tuning


@compile_function
def standardize_returns(
    returns: Floats,
    start_days: Ints,
    levels: Floats,
    dispersions: Floats,
    tuning: Tuning,
    explained: Floats,
    residuals: Floats,
) -> None:
    """Fill `explained` and `residuals` where a price has changed. `levels` is the log market."""
    decay, prior_days = tuning.decay, tuning.scale_prior_days
    for ticker in range(len(returns)):
        covariance = variance = total = weight = panel_total = panel_weight = 0.0
        for day in range(len(levels)):
            if not math.isnan(dispersions[day]):
                panel_total = decay * panel_total + dispersions[day]
                panel_weight = decay * panel_weight + 1
            if not abs(returns[ticker, day]) > 0:
                continue
            start, panel_scale = start_days[ticker, day], panel_total / panel_weight
            market, root_span = levels[day] - levels[start], math.sqrt(day - start)
            prior = tuning.beta_prior_days * panel_scale**2
            part = explained[ticker, day] = market * (covariance + prior) / (variance + prior)
            scale = (total + prior_days * 2 * panel_scale) / (weight + prior_days)
            scale = root_span * max(scale, tuning.min_relative_scale * panel_scale)
            residual = returns[ticker, day] - part
            residuals[ticker, day] = residual / math.hypot(scale, tuning.beta_error * part)
            clipped = min(max(residual, -tuning.clip * scale), tuning.clip * scale)
            covariance = decay * covariance + (part + clipped) * market / (day - start)
            variance = decay * variance + market**2 / (day - start)
            total, weight = decay * total + abs(clipped) / root_span, decay * weight + 1
