"""What is decided once for a whole table, before any entity is fitted."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ocsvm_cli.arrays import Floats
from ocsvm_cli.config.features import Feature
from ocsvm_cli.config.model import FitConfig
from ocsvm_cli.config.schema import Config
from ocsvm_cli.errors import InputError
from ocsvm_cli.features.kinds import detect_kind
from ocsvm_cli.features.prices import PRICE_GAMMA, has_price_moves
from ocsvm_cli.features.resolution import (
    add_clock_feature,
    describe_derived_features,
    describe_unused_columns,
    list_required_columns,
    resolve_features,
)
from ocsvm_cli.model.hyperparameters import Hyperparameters
from ocsvm_cli.model.training_data import TrainingData
from ocsvm_cli.pipeline.members import Member, Pipeline
from ocsvm_cli.preprocessing.row_hash import hash_rows
from ocsvm_cli.tables.panels import PRICE, is_panel, select_market_rows
from ocsvm_cli.tables.table import Levels, Table
lazy from ocsvm_cli.timeseries.schedule import is_walk_requested

UNSTORED_DATA_KEYS: dict[str, object] = {"path": (), "test_path": ()}
UNSTORED_DATA_KEYS |= dict.fromkeys(("start", "end", "events", "review"))

MAX_HASHED_CELLS = 2**20


@dataclass(frozen=True)
class FeaturePlan:
    """The kind of the data, its features and the settings, which all entities share."""

    kind: str
    kind_reason: str
    feature_specs: tuple[Feature, ...]
    notes: tuple[str, ...]
    choices: tuple[str, ...]
    is_multiscale: bool
    """Whether the score is a sum over views, as for a series with `features: auto`."""
    config: Config
    """With the defaults that depend on the features."""

    @property
    def settings(self) -> FitConfig:
        """The keys of `config` that a model stores."""
        return FitConfig(**{name: getattr(self.config, name) for name in FitConfig.model_fields})

    def identify_rows(self, table: Table, rows: Floats) -> tuple[int, dict[str, Levels]]:
        """Return the `fingerprint` and the `levels` of a member with the feature matrix `rows`."""
        columns = {str(feature.name): feature.column[0] for feature in self.feature_specs}
        levels = {name: table.levels[key] for name, key in columns.items() if key in table.levels}
        return compute_fingerprint(rows), levels

    def create_pipeline(self, table: Table, member: Member) -> Pipeline:
        """Return the pipeline of `member`, which was fitted on `table`."""
        data = self.config.data.merge_inferred_options(table.inferred_options)
        kind = {} if self.kind == "table" else {"kind": self.kind}
        data = data.model_copy(update={**UNSTORED_DATA_KEYS, **kind})
        schema = table.schema.require_columns(list_required_columns(self.feature_specs))
        return Pipeline(self.settings, data, schema, self.feature_specs, self.kind, {None: member})


def create_feature_plan(table: Table, config: Config) -> FeaturePlan:
    """Resolve `data.kind` and `features`."""
    resolve = _resolve_market_features if is_panel(table) else _resolve_features
    kind, reason, specs = resolve(table, config)
    notes = (reason, *describe_unused_columns(table, specs))
    choices = describe_derived_features(specs)
    is_calibrated = config.threshold.rule == "calibrated"
    is_multiscale = kind == "series" and config.features == "auto" and is_calibrated
    if is_multiscale:
        specs = add_clock_feature(specs)
    if has_price_moves(specs) and Hyperparameters(config).adaptive:
        wide_model = config.model.model_copy(update={"gamma": PRICE_GAMMA})
        config = config.model_copy(update={"model": wide_model})
    return FeaturePlan(kind, reason, specs, notes, choices, is_multiscale, config)


def _resolve_features(table: Table, config: Config) -> tuple[str, str, tuple[Feature, ...]]:
    """Return the kind, its reason and the features; with entities, those of the longest one."""
    if table.entities is not None and table.is_series:
        name, indices = max(table.group_rows().items(), key=lambda group: len(group[1]))
        has_tickers = config.data.tickers or table.inferred_options.tickers
        table = replace(table.select_rows(indices), ticker=name if has_tickers else None)
    if not table.is_series and is_walk_requested(config.walk_forward):
        raise InputError(
            f"{table.source}: walk_forward needs a time series. Name the date "
            "column with data.date, or set data.kind=series."
        )
    kind, reason = detect_kind(table, config.data.kind)
    return kind, reason, resolve_features(table, config.features, kind)


def _resolve_market_features(table: Table, config: Config) -> tuple[str, str, tuple[Feature, ...]]:
    """The features of a panel are the market's. A joined series may lack some of its days."""
    if config.features != "auto":
        raise InputError("data.tickers=market has its own features. Use each or all for others.")
    specs = resolve_features(select_market_rows(table), "auto", "prices")
    specs = tuple(each.model_copy(update={"optional": each.column != (PRICE,)}) for each in specs)
    reason = "data.tickers is market: a model of the market, and one of each ticker against it."
    return "prices", reason, specs


def build_training_data(
    table: Table, feature_specs: Sequence[Feature], rows: Floats
) -> TrainingData:
    """Return the feature matrix `rows` of `table` with the role of each column."""
    return TrainingData(
        rows,
        table.weights,
        dated=table.is_series,
        optional=tuple(i for i, f in enumerate(feature_specs) if f.optional or f.conditional),
        categorical=tuple(i for i, f in enumerate(feature_specs) if f.column[0] in table.levels),
        feature_names=tuple(str(feature.name) for feature in feature_specs),
    )


def compute_fingerprint(rows: Floats) -> int:
    """Return a hash of `rows` that does not depend on their order."""
    blocks = np.array_split(rows, 1 + rows.size // MAX_HASHED_CELLS)
    sums = (int(hash_rows(np.where(np.isfinite(each), each, np.inf)).sum()) for each in blocks)
    return sum(sums) % 2**64
