"""`data.kind` and the features of `features: auto`."""

import numpy as np
import pytest

from ocsvm_cli.features.kinds import detect_kind, find_price_column
from ocsvm_cli.features.resolution import resolve_features
from ocsvm_cli.features.timing import format_time_unit
from ocsvm_cli.tables.table import Table

ROW_COUNT = 150
PRICE_KINDS = ["price_move", "volatility_rise"]


def generate_walk(seed=0):
    return 50 * np.exp(np.random.default_rng(seed).normal(0, 0.01, ROW_COUNT).cumsum())


def create_daily_table(columns, source="data.csv", weekmask="1111100"):
    dates = np.busday_offset("2022-01-03", np.arange(ROW_COUNT), weekmask=weekmask)
    return Table(source, columns, dates)


def list_kinds(table, column):
    return [f.kind for f in resolve_features(table, "auto") if f.column == (column,)]


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize(
    ("name", "weekmask", "expected"),
    [
        ("Close", "1111111", "prices"),
        ("price", "1111100", "prices"),
        ("AAPL", "1111100", "prices"),
        ("TEMP", "1111111", "series"),
        ("value", "1111100", "series"),
        ("temperature", "1111100", "series"),
    ],
)
def test_random_walk_is_a_price_only_by_its_name(seed, name, weekmask, expected):
    table = create_daily_table({name: generate_walk(seed)}, weekmask=weekmask)
    assert detect_kind(table)[0] == expected


def test_requested_kind_overrides_the_names():
    assert detect_kind(create_daily_table({"Close": generate_walk()}), "series")[0] == "series"
    table = create_daily_table({"value": generate_walk()})
    assert [f.kind for f in resolve_features(table, "auto", "prices")] == PRICE_KINDS


def test_adjusted_close_is_preferred_to_the_close():
    table = create_daily_table({"Close": 4 * generate_walk(), "Adj Close": generate_walk()})
    assert (list_kinds(table, "Adj Close"), list_kinds(table, "Close")) == (PRICE_KINDS, [])
    assert find_price_column(table) == "Adj Close"


@pytest.mark.parametrize(
    ("names", "source"),
    [
        (["spx.Close", "vix_daily.CLOSE"], "data.csv"),
        (["Close", "VIX"], "spx_and_vix.csv"),
        (["VIXCLS"], "data.csv"),
        (["Close"], "^VIX.csv"),
    ],
)
def test_volatility_index_gets_its_log_and_its_change(names, source):
    table = create_daily_table({n: generate_walk(seed) for seed, n in enumerate(names)}, source)
    assert [list_kinds(table, name) for name in names] == [PRICE_KINDS, ["log", "return"]][
        -len(names) :
    ]


def test_sensor_gets_only_the_seasons_that_its_step_resolves():
    table = create_daily_table({"load": generate_walk()})
    assert {feature.period for feature in resolve_features(table, "auto")} == {None, "week", "year"}


def test_undated_columns_are_used_unchanged():
    table = Table("t.csv", {"Close": generate_walk()})
    assert list_kinds(table, "Close") == ["value"]
    assert detect_kind(table)[0] == "table"


def test_column_that_starts_late_is_optional():
    late = np.where(np.arange(ROW_COUNT) < 90, np.nan, np.sin(np.arange(ROW_COUNT)))
    table = create_daily_table({"Close": generate_walk(), "sentiment": late})
    assert [f.optional for f in resolve_features(table, "auto")] == [False, False, True]


@pytest.mark.parametrize(
    ("seconds", "expected"),
    [
        (1, "second"),
        (300, "5 minutes"),
        (86_400, "day"),
        (31 * 86_400, "month"),
        (0.5, "0.5 seconds"),
    ],
)
def test_time_unit_is_named(seconds, expected):
    assert format_time_unit(seconds) == expected
