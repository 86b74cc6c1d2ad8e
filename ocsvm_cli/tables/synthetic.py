"""Generated data. Each kind of group is one entry of `GENERATORS`."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from numpy.random import Generator

from ocsvm_cli.arrays import Floats
from ocsvm_cli.config.synthetic import Prices, SyntheticConfig
from ocsvm_cli.errors import InputError
from ocsvm_cli.tables.panels import MARKET, build_panel
from ocsvm_cli.tables.table import Table

SOURCE = "generated data"
MAX_CELLS = 200_000_000
OVERDRAW = 1.8
MAX_ATTEMPTS = 100


def generate_tables(config: SyntheticConfig, seed: int) -> tuple[Table, Table | None]:
    """Return the training rows, and the test rows or None if they are the training rows."""
    rng = np.random.default_rng(seed)
    if config.prices is not None:
        market = _simulate_prices(config.prices, rng)
        if config.prices.tickers:
            return _simulate_panel(market, config.prices, rng), None
        return market, None
    groups, counts = config.groups, _count_group_rows(config)
    parts = [GENERATORS[groups[name].kind](name, n, config, rng) for name, n in counts.items()]
    sizes = list(counts.values())
    table = Table(
        SOURCE,
        {f"x{index + 1}": column for index, column in enumerate(np.vstack(parts).T)},
        labels=np.repeat([float(group.anomalous) for group in groups.values()], sizes),
        groups=np.repeat(list(groups), sizes),
    )
    use = np.repeat([group.use for group in groups.values()], sizes)
    if (use == "test").all():
        raise InputError("synthetic.groups has no rows to train on. Give a group use: train.")
    if (use == "both").all() or (use == "train").all():
        return table, None
    return table.select_rows(use != "test"), table.select_rows(use != "train")


def _count_group_rows(config: SyntheticConfig) -> dict[str, int]:
    counts = {}
    for name, group in config.groups.items():
        other_side = "train" if group.use == "test" else "test"
        same_side = [other for other in config.groups.values() if other.use != other_side]
        fixed_fraction = 1 - sum(other.share or 0 for other in same_side)
        if fixed_fraction <= 0:
            raise InputError("The shares in synthetic.groups add up to 1 or more. Lower them.")
        total = sum(other.rows or 0 for other in same_side) / fixed_fraction
        counts[name] = round((group.share or 0) * total) if group.rows is None else group.rows
    if (cells := sum(counts.values()) * config.dimensions) > MAX_CELLS:
        raise InputError(
            f"synthetic.groups asks for {cells:,} values (rows × dimensions); the limit is "
            f"{MAX_CELLS:,}. Lower rows or dimensions."
        )
    return counts


def _factorize_covariance(name: str, config: SyntheticConfig) -> tuple[Floats, Floats, Floats]:
    """Return the mean, the covariance and its Cholesky factor of the group `name`."""
    group = config.groups[name]
    means = [config.groups[other].mean for other in group.between] or [group.mean]
    mean = np.mean([np.broadcast_to(mean, config.dimensions) for mean in means], axis=0)
    std = group.std or (0.1 if group.anomalous else 1.0)
    covariance = np.array(group.covariance or std * std * np.eye(config.dimensions))
    finite = np.isfinite(covariance).all() and np.allclose(covariance, covariance.T)
    if not finite or np.linalg.eigvalsh(covariance)[0] <= 0:
        raise InputError(
            f"The covariance of synthetic.groups.{name} must be symmetric and positive definite."
        )
    return mean, covariance, np.linalg.cholesky(covariance)


def _draw_gaussian(name: str, count: int, config: SyntheticConfig, rng: Generator) -> Floats:
    mean, covariance, _ = _factorize_covariance(name, config)
    return rng.multivariate_normal(mean, covariance, count)


def _draw_regime(name: str, count: int, config: SyntheticConfig, rng: Generator) -> Floats:
    clip = config.groups[name].clip
    drawn = _draw_gaussian(name, int(OVERDRAW * count), config, rng)
    kept = drawn[_compute_squared_mahalanobis(drawn, name, config) < clip][:count]
    # In many dimensions few draws pass, so the rest use the truncated distribution of the radius.
    max_radius = min(np.sqrt(clip), np.sqrt(config.dimensions) + 10)
    radii = np.linspace(0, max_radius, 20_001)[1:-1]
    log_density = (config.dimensions - 1) * np.log(radii) - radii**2 / 2
    cumulative = np.cumsum(np.exp(log_density - log_density.max()))
    missing = np.interp(rng.uniform(0, cumulative[-1], count - len(kept)), cumulative, radii)
    return np.vstack([kept, _draw_at_distances(missing, name, config, rng)])


def _draw_scattered(name: str, count: int, config: SyntheticConfig, rng: Generator) -> Floats:
    group = config.groups[name]
    normal = [name for name, other in config.groups.items() if not other.anomalous]
    center_groups = group.around or normal
    parts = []
    for index, center_group in enumerate(center_groups):
        remaining_count = len(range(index, count, len(center_groups)))
        for _ in range(MAX_ATTEMPTS):
            radii = rng.uniform(*group.distance, remaining_count)
            rows = _draw_at_distances(radii, center_group, config, rng)
            # A row that lands in a neighbouring group would be no anomaly.
            for other in set(normal) - {center_group}:
                distances = _compute_squared_mahalanobis(rows, other, config)
                rows = rows[distances >= group.distance[0] ** 2]
            parts.append(rows)
            if not (remaining_count := remaining_count - len(rows)):
                break
        else:
            raise InputError(
                f"synthetic.groups.{name} cannot be drawn around {center_group}, which lies "
                "inside another group. Widen its distance, or name other groups in around."
            )
    return np.vstack(parts)


def _draw_at_distances(radii: Floats, name: str, config: SyntheticConfig, rng: Generator) -> Floats:
    mean, _, factor = _factorize_covariance(name, config)
    directions = rng.standard_normal((len(radii), config.dimensions))
    directions *= (radii / np.linalg.norm(directions, axis=1))[:, None]
    return mean + directions @ factor.T


def _compute_squared_mahalanobis(rows: Floats, name: str, config: SyntheticConfig) -> Floats:
    mean, _, factor = _factorize_covariance(name, config)
    return np.asarray(np.square(np.linalg.solve(factor, (rows - mean).T)).sum(axis=0))


GENERATORS: dict[str, Callable[[str, int, SyntheticConfig, Generator], Floats]] = {
    "regime": _draw_regime,
    "gaussian": _draw_gaussian,
    "valley": _draw_gaussian,
    "cluster": _draw_gaussian,
    "scattered": _draw_scattered,
}


def _simulate_prices(prices: Prices, rng: Generator) -> Table:
    regimes = np.zeros(prices.days, dtype=int)
    for day, draw in enumerate(rng.random(prices.days - 1)):
        regimes[day + 1] = regimes[day] ^ (draw < 1 / prices.spell[regimes[day]])
    returns = rng.standard_normal(prices.days)
    shock = np.zeros(prices.days, bool)
    eligible_days = shock[prices.shock_free_days :]
    eligible_days[:] = rng.permutation(len(eligible_days)) < prices.shocks
    returns[shock] = np.copysign(prices.shock_size, returns[shock])
    return Table(
        SOURCE,
        {"Close": 100 * np.exp(np.cumsum(returns * np.take(prices.volatility, regimes)))},
        dates=np.busday_offset(np.array("2010-01-04", "datetime64[D]"), np.arange(prices.days)),
        labels=shock.astype(float),
        groups=np.where(shock, "shock", np.take(["calm", "stress"], regimes)),
    )


def _simulate_panel(market: Table, prices: Prices, rng: Generator) -> Table:
    """The first ticker lists late, the second is delisted, and the third has a halt of ten days."""
    shape, half = (prices.tickers or 0, prices.days), prices.days // 2
    shock, noise = np.zeros(shape, bool), rng.standard_normal(shape)
    eligible = shock[:, prices.shock_free_days :]
    eligible[:] = rng.permutation(eligible.size).reshape(eligible.shape) < prices.shocks
    noise[shock] = np.copysign(prices.shock_size, noise[shock])
    betas, volatilities = rng.uniform([0.6, 0.008], [1.4, 0.025], (shape[0], 2)).T[..., None]
    own_growth = np.exp((volatilities * noise).cumsum(1))
    closes = 100 * (market.columns["Close"] / 100) ** betas * own_growth
    closes[0, : half // 2] = closes[1, half + half // 2 :] = closes[2, half : half + 10] = np.nan
    tickers = [
        Table(SOURCE, {"Close": close}, market.dates, 1.0 * labels, ticker=f"T{index:02}")
        for index, (close, labels) in enumerate(zip(closes, shock, strict=True), 1)
    ]
    return build_panel([replace(market, columns={}, ticker=MARKET), *tickers], ())
