"""From the `features` key to feature specs that have names and the table's own column names."""

from collections import Counter
from collections.abc import Sequence
from typing import Literal

from ocsvm_cli import column_names
from ocsvm_cli.config.features import Feature
from ocsvm_cli.errors import InputError
from ocsvm_cli.features.defaults import choose_default_features
from ocsvm_cli.features.formulas import FORMULAS, resolve_window
from ocsvm_cli.features.kinds import detect_kind
from ocsvm_cli.features.timing import CLOCK, DAY, estimate_step
from ocsvm_cli.formatting import format_list, quote_text
from ocsvm_cli.tables.table import Table


def resolve_features(
    table: Table, features: Literal["auto"] | Sequence[Feature], kind: str = "auto"
) -> tuple[Feature, ...]:
    """Return the feature specs for `table`. `kind` is the value of `data.kind`."""
    if isinstance(features, str):
        features = choose_default_features(table, detect_kind(table, kind)[0])
    is_daily = table.dates is not None and estimate_step(table.dates) == DAY
    feature_specs = tuple(_resolve_feature(feature, table, is_daily) for feature in features)
    if not feature_specs:
        raise InputError("features is an empty list. List at least one, or set features=auto.")
    repeated = [name for name, count in Counter(f.name for f in feature_specs).items() if count > 1]
    if repeated:
        raise InputError(
            f"Two features are called {format_list(repeated)}. Remove one, or give it a name."
        )
    return feature_specs


def add_clock_feature(feature_specs: tuple[Feature, ...]) -> tuple[Feature, ...]:
    """Return `feature_specs` and, if one is seasonal, the local time as the last."""
    clock = Feature(column=(CLOCK,), name=CLOCK, optional=True)
    return (*feature_specs, clock) if any(each.period for each in feature_specs) else feature_specs


def list_required_columns(feature_specs: Sequence[Feature]) -> tuple[str, ...]:
    """Return the columns that `feature_specs` read, each once."""
    return tuple(
        dict.fromkeys(
            column for feature in feature_specs for column in feature.column if column != CLOCK
        )
    )


def describe_derived_features(feature_specs: Sequence[Feature]) -> tuple[str, ...]:
    """Return a sentence that lists the derived features, unless each fit selects its own."""
    derived = [feature.name for feature in feature_specs if feature.kind != "value"]
    if not derived or any(f.conditional and f.kind == "value" for f in feature_specs):
        return ()
    return (f"Features derived from each row and earlier ones: {format_list(derived)}.",)


def describe_unused_columns(table: Table, feature_specs: Sequence[Feature]) -> tuple[str, ...]:
    """Return a note that lists the columns of `table` that no feature reads, if there are any."""
    used = set(list_required_columns(feature_specs))
    if unused := [name for name in table.columns if name not in used]:
        return (f"No feature uses {format_list(unused)}; the key features can add them.",)
    return ()


def _resolve_feature(feature: Feature, table: Table, is_daily: bool) -> Feature:
    window = resolve_window(feature)
    if window and not table.is_series:
        raise InputError(
            f"A {feature.kind} needs rows in order of time, but {table.source} has no dates or is "
            "read as a table. Set data.date, or data.kind=series."
        )
    columns = tuple(_find_column(name, table) for name in feature.column)
    if feature.kind != "value" and (categories := [c for c in columns if c in table.levels]):
        raise InputError(
            f"features asks for the {feature.kind} of {format_list(categories)}, which holds "
            "categories. Use kind: value."
        )
    span = f"{window}-{'day' if is_daily else 'row'} " if window > 1 else ""
    title = FORMULAS[feature.kind].title.format(
        column="/".join(columns), window=window, span=span, period=feature.period
    )
    return feature.model_copy(update={"column": columns, "name": feature.name or title})


def _find_column(requested: str, table: Table) -> str:
    if requested in table.columns:
        return requested
    if (found := column_names.find_qualified_name(requested, table.columns)) is None:
        raise InputError(
            f"features names the column {quote_text(requested)}, which is not one of the numeric "
            f"columns of {table.source}: {format_list(list(table.columns), 20)}."
        )
    return found
