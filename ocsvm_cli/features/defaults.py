"""The features of `features: auto`, chosen from names and first rows only."""

import numpy as np

from ocsvm_cli import column_names
from ocsvm_cli.config.features import Feature, FeatureKind
from ocsvm_cli.features.formulas import SEASONS
from ocsvm_cli.features.kinds import (
    find_volatility_indices,
    list_free_columns,
    list_price_columns,
)
from ocsvm_cli.features.timing import HEAD_ROWS, estimate_step
from ocsvm_cli.tables.price_detection import find_named_prices
from ocsvm_cli.tables.table import Table

MIN_CYCLE_ROWS, MAX_CYCLE_ROWS = 4, 2016
"""The upper limit, a week of 5-minute rows, bounds the lookback that a model file stores."""


def choose_default_features(table: Table, kind: str) -> list[Feature]:
    """Return the default features of `table`, whose `kind` is `table`, `prices` or `series`."""
    if kind == "table":
        return [Feature(column=(name,)) for name in table.columns]
    if kind == "prices":
        return _mark_late_columns_optional(_choose_price_features(table), table)
    step = 1.0 if table.dates is None else estimate_step(table.dates)
    features = []
    for name in table.columns:
        if name in table.levels:
            features.append(Feature(column=(name,)))
        else:
            features += _choose_sensor_features(name, step)
    return features


def _choose_sensor_features(name: str, step: float) -> list[Feature]:
    """Each fit selects among these: see `timeseries.selection`."""
    level = Feature(column=(name,), conditional=True)
    variants: list[dict[str, object]] = [{}, {"kind": "difference"}]
    for period, (seconds, _) in SEASONS.items():
        if MIN_CYCLE_ROWS <= seconds / step <= MAX_CYCLE_ROWS:
            variants.append({"kind": "seasonal", "period": period})
    return [level.model_copy(update=variant) for variant in variants]


def _choose_price_features(table: Table) -> list[Feature]:
    prices, named_prices = list_price_columns(table), find_named_prices(table)
    indices, free_columns = find_volatility_indices(table, prices), set(list_free_columns(table))
    price_kinds: tuple[FeatureKind, ...] = ("price_move", "volatility_rise")
    has_several = len({*prices} - indices) > 1  # each may be listed, halted or delisted
    features = []
    for name in table.columns:
        instrument, role = column_names.parse_price_name(name)
        if name in indices:
            change = Feature(kind="return", column=(name,), name=f"change in log {name}")
            features += [Feature(kind="log", column=(name,)), change]
        elif name in prices:
            features += [Feature(kind=k, column=(name,), optional=has_several) for k in price_kinds]
        elif name in table.levels:
            features.append(Feature(column=(name,)))
        elif role == "volume" and (name not in free_columns or "volume" in name.lower()):
            if named_prices.get(instrument) not in indices:
                features.append(Feature(kind="volume_spike", column=(name,), conditional=True))
        elif name in free_columns:
            features.append(Feature(column=(name,)))
    return features


def _mark_late_columns_optional(features: list[Feature], table: Table) -> list[Feature]:
    """A column that starts later than the others must not leave the earlier rows unscored."""
    late = [bool(np.isnan(table.columns[f.column[0]][:HEAD_ROWS]).all()) for f in features]
    if all(is_late or f.conditional for f, is_late in zip(features, late, strict=True)):
        return features
    return [
        feature.model_copy(update={"optional": True}) if is_late else feature
        for feature, is_late in zip(features, late, strict=True)
    ]
