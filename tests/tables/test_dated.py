"""Dates, price files, tickers and joins."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from ocsvm_cli.config.data import DataConfig
from ocsvm_cli.errors import InputError
from ocsvm_cli.tables.loading import read_table
from ocsvm_cli.tables.schema import Schema

DAYS = np.busday_offset("2022-02-01", np.arange(40))
PRICES = (9000 * np.exp(np.cumsum(np.random.default_rng(0).normal(0, 0.01, 40)))).round(2)
ROWS = list(zip(DAYS.tolist(), PRICES.tolist(), strict=True))


def format_lines(form, rows=ROWS):
    return "".join(form.format(d=day, p=price, q=2 * price) + "\n" for day, price in rows)


def list_dates(table):
    return table.dates.astype(str).tolist()


GERMAN = format_lines("{d:%d-%m-%Y};{p:,}", ROWS[::-1]).translate(str.maketrans(",.-", ".,."))
LAYOUTS = {
    "yfinance": "Price,Close\nTicker,XYZ\nDate,\n" + format_lines("{d},{p}"),
    "factors": "Levels, daily\n\n,Close\n"
    + format_lines("{d:%Y%m%d},  {p}")
    + "\nCopyright, 2022\n",
    "german": "Datum;Schlusskurs\n" + GERMAN,
    "chinese": ("日期,股票代码,收盘价\n" + format_lines("{d},'000002,{p}", ROWS[::-1])).encode(
        "gbk"
    ),
    "closed days": "DATE,CLOSE\n2/5/2022,.\n2/6/2022,null\n"
    + format_lines("{d.month}/{d.day}/{d.year},{p}"),
    "zones": "Date,Close\n" + format_lines("{d} 00:00:00+09:00,{p}"),
    "month names": "Date,Close/Last\n" + format_lines('"{d:%b %d, %Y}","${p:,}"'),
    "short years": "When,Close\n" + format_lines("{d:%d-%b-%y},{p}"),
    "date last": "Close,Day\n" + format_lines("{p},{d:%Y/%m/%d}"),
    "day numbers": "Date,Close\n" + "".join(f"{d.toordinal() - 693594},{p}\n" for d, p in ROWS),
    "no header": format_lines("{d},{p}"),
    "total": "Date,Close\n" + format_lines("{d},{p}") + "Average,9000\n",
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_price_file_any_layout_gives_same_dates_and_prices(read_content, layout):
    for expect in (None, ["Close"]):
        table = read_content(LAYOUTS[layout], expect=expect)
        assert table.dates.dtype == "datetime64[D]"
        assert_array_equal(table.dates, DAYS)
        assert_array_equal(list(table.columns.values()), [PRICES])


@pytest.mark.parametrize(
    ("content", "stamp"),
    [
        ("Date,x\n2022-03-04T09:30:00Z,1", "2022-03-04T09:30:00"),
        ("Date,x\n3/14/2022 1:05 PM,1", "2022-03-14T13:05:00"),
        ("Date,Time,x\n2022-03-04,09:30,1", "2022-03-04T09:30:00"),
        ("timestamp,x\n1646386200000,1", "2022-03-04T09:30:00"),
        ("Date,x\n2022年3月4日,1", "2022-03-04"),
        ("Date,x\n04.03.2022,1", "2022-03-04"),
        ('Date,x\n"Friday, March 4th, 2022",1', "2022-03-04"),
        (",x\n192607,1", "1926-07-01"),
    ],
)
def test_timestamp_any_spelling_gives_iso_time(read_content, content, stamp):
    assert list_dates(read_content(content)) == [stamp]


def test_offsets_across_clock_change_give_distinct_instants(read_content):
    table = read_content("time,x\n2022-11-06 01:30-04:00,1\n2022-11-06 01:30-05:00,2\n")
    assert np.diff(table.dates) == np.timedelta64(1, "h")


def test_time_column_small_numbers_is_no_date(read_content):
    assert list(read_content("Time,x\n0,1.5\n20000,2\n").columns) == ["Time", "x"]


def test_date_order_ambiguous_raises_unless_set_or_stored(read_content):
    content = "Date,Close\n04/05/2022,9.5\n"
    with pytest.raises(InputError, match=r"line 2.*'04/05/2022'.*data\.date_order"):
        read_content(content)
    assert list_dates(read_content(content, date_order="day_first")) == ["2022-05-04"]
    assert list_dates(read_content(content, training=read_content(LAYOUTS["closed days"]))) == [
        "2022-04-05"
    ]


def test_single_row_stored_options_resolve_ambiguity(read_content):
    table = read_content(
        "Datum;Schlusskurs\n04.05.2022;9.271\n", training=read_content(LAYOUTS["german"])
    )
    assert (list_dates(table), table.columns["Schlusskurs"].tolist()) == (["2022-05-04"], [9271])


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("2022-01-03,1\n2022-02-30,2\n2022-03-01,3", "line 3.*'2022-02-30' is not a date"),
        ("2022-01-03,1\n,2\n2022-03-01,3", "line 3.*'' is not a date"),
        ("13/01/2022,1\n14/01/2022,2\n01/15/2022,3", "line 4.*another order"),
        ("soon,1\nlater,2", "cannot be read as dates"),
    ],
)
def test_invalid_input_raises_located_error(read_content, rows, message):
    with pytest.raises(InputError, match=message):
        read_content(f"Date,Close\n{rows}")


def test_date_column_excluded_gives_undated_table(read_content):
    assert read_content("Date,x\n2022-01-03,1\n2022-01-03,2\n", exclude="date").dates is None


def test_factor_file_vendor_codes_are_missing(read_content):
    table = read_content(",SMB,HML\n20220103,0.5,-99.99\n20220104,-999,-99.99\n20220105,-0.25,1\n")
    assert_array_equal(table.stack_columns(["SMB", "HML"]), [[0.5, np.nan], [-0.25, 1]])


TICKERS = {
    "long": "Date,Symbol,Close\n" + format_lines("{d},AAA,{p}\n{d},BB.B,{q}"),
    "long, oddly named": "Date,Firm,Close\n"
    + format_lines("{d},AAA,{p}")
    + format_lines("{d},BB.B,{q}"),
    "yfinance": "Price,Close,Close\nTicker,AAA,BB.B\nDate,,\n" + format_lines("{d},{p},{q}"),
    "by ticker": "Ticker,AAA,BB.B\nPrice,Close,Close\nDate,,\n" + format_lines("{d},{p},{q}"),
    "flat": "Date,Close_AAA,Close_BB.B\n" + format_lines("{d},{p},{q}"),
    "bare": "Date,AAA,BB.B\n" + format_lines("{d},{p},{q}"),
}


@pytest.mark.parametrize("layout", TICKERS)
def test_tickers_any_layout_require_a_selection(read_content, layout):
    content = TICKERS[layout]
    with pytest.raises(InputError, match=r"'AAA', 'BB\.B'.*data\.tickers"):
        read_content(content)
    with pytest.raises(InputError, match="'CCC'"):
        read_content(content, tickers=["AAA", "CCC"])
    for selection, expected in (("bb.b", [2 * PRICES]), ("all", [PRICES, 2 * PRICES])):
        table = read_content(content, tickers=selection)
        assert_array_equal(list(table.columns.values()), expected)
        assert_array_equal(list(read_content(content, training=table).columns.values()), expected)


def test_scoring_other_ticker_raises(read_content):
    history = read_content(LAYOUTS["yfinance"])
    assert len(read_content("Date,Close\n2022-06-01,5\n", training=history)) == 1
    with pytest.raises(InputError, match=r"lacks 'XYZ'.*'ABC'"):
        read_content("Date,Ticker,Close\n2022-06-01,ABC,5\n", training=history)


@pytest.fixture
def joined_table(write_file):
    stocks = write_file("Date,Close\n" + format_lines("{d},{p}", ROWS[:-1]), "spx.csv")
    volatility = write_file(
        "DATE,CLOSE\n" + format_lines("{d},{q}", ROWS[:5] + ROWS[6:]), "vix.csv"
    )
    return read_table([stocks, volatility], DataConfig())


def test_join_different_dates_keeps_common_ones(joined_table):
    kept = np.delete(np.arange(39), 5)
    assert_array_equal(joined_table.dates, DAYS[kept])
    assert_array_equal(
        joined_table.stack_columns(["spx.Close", "vix.CLOSE"]).T, [PRICES[kept], 2 * PRICES[kept]]
    )
    assert any("1 of spx, 1 of vix" in note for note in joined_table.notes)
    assert joined_table.source == "spx.csv, vix.csv"


@pytest.mark.parametrize(
    ("files", "order"),
    [
        (("one.csv", "two.csv"), 1),
        (("spx.csv", "vix.csv"), -1),
        (("spx_today.csv", "gauge.csv"), -1),
        (("today.csv", "new_VIX.csv"), -1),
    ],
)
def test_join_renamed_files_pair_with_training_files(write_file, joined_table, files, order):
    paths = [
        write_file(f"Date,close\n2022-06-01,{index}\n", name) for index, name in enumerate(files, 1)
    ]
    for config in (
        DataConfig(),
        DataConfig().merge_inferred_options(joined_table.inferred_options),
    ):
        table = read_table(
            paths[::order], config, Schema(expected_columns=list(joined_table.columns))
        )
        assert table.stack_columns(["spx.Close", "vix.CLOSE"]).tolist() == [[1, 2]]


def test_files_consecutive_periods_are_stacked(write_file):
    late = write_file("Date,CLOSE\n" + format_lines("{d},{p}", ROWS[20:]), "late.csv")
    early = write_file("Date,Close\n" + format_lines("{d},{p}", ROWS[:20]), "early.csv")
    table = read_table([late, early], DataConfig())
    assert_array_equal(table.dates, DAYS)
    assert_array_equal(list(table.columns.values()), [PRICES])


@pytest.mark.parametrize(
    ("other", "message"),
    [
        ("Date,z\n2021-01-04,1\n", "no date is common"),
        ("z\n1\n", "b.csv has no dates"),
        ("Date,z\n2022-01-03 09:00,1\n2022-01-03 10:00,2\n", "another has several"),
    ],
)
def test_join_incompatible_files_raises(write_file, other, message):
    with pytest.raises(InputError, match=message):
        read_table([write_file("Date,x\n2022-01-03,1\n"), write_file(other, "b.csv")], DataConfig())


def test_dates_two_digit_year_is_last_unless_ambiguous(read_content):
    assert_array_equal(read_content("Date,Close\n" + format_lines("{d:%d/%m/%y},{p}")).dates, DAYS)
    content = "Date,Close\n" + format_lines("{d:%y/%m/%d},{p}")
    with pytest.raises(InputError, match=r"data\.date_order=year_first"):
        read_content(content)
    assert_array_equal(read_content(content, date_order="year_first").dates, DAYS)


@pytest.mark.parametrize("layout", TICKERS)
def test_tickers_each_any_layout_gives_entities(read_content, layout):
    table = read_content(TICKERS[layout], tickers="each")
    new = read_content(TICKERS[layout], training=table, tickers="each")
    for actual in (table, new):
        assert actual.entities.tolist() == ["AAA"] * 40 + ["BB.B"] * 40
        assert_array_equal(actual.dates, [*DAYS, *DAYS])
        assert_array_equal(actual.columns["Close"], [*PRICES, *(2 * PRICES)])


def test_tickers_each_derived_column_is_shared_by_the_tickers(read_content):
    content = "Date,AAA,VOL,rate_diff\n" + format_lines("{d},{p},{q},0.25")
    table = read_content(content, tickers="each")
    assert table.entities.tolist() == ["AAA"] * 40 + ["VOL"] * 40
    assert_array_equal(table.columns["rate_diff"], [0.25] * 80)


def test_tickers_each_several_files_share_the_volatility_index(write_file):
    forms = {"BBB.csv": "{d},{q}", "AAA.csv": "{d},{p}", "vix.csv": "{d},20"}
    paths = [write_file("Date,Close\n" + format_lines(form), name) for name, form in forms.items()]
    table = read_table(paths, DataConfig(tickers="each"))
    assert table.entities.tolist() == ["AAA"] * 40 + ["BBB"] * 40
    assert_array_equal(
        table.stack_columns(["Close", "vix.Close"]).T, [[*PRICES, *(2 * PRICES)], [20] * 80]
    )


def test_entity_column_sorts_rows_by_entity_then_time(read_content):
    content = "day,unit,x\n2024-01-02,2,1\n2024-01-02,1,2\n2024-01-01,2,3\n"
    table = read_content(content, entity="unit")
    assert (table.entities.tolist(), table.input_rows.tolist()) == (["1", "2", "2"], [1, 2, 0])
    with pytest.raises(InputError, match=r"no column 'unit', which data\.entity"):
        read_content("day,x\n2024-01-03,1\n", training=table)


def test_long_sensor_file_gets_entities_without_a_key(read_content):
    times = np.repeat(np.datetime64("2024-01-01T01") + np.arange(100), 2)
    rows = [f"{time}:00,{'ab'[index % 2]},{index % 7}" for index, time in enumerate(times)]
    table = read_content("\n".join(["time,machine,x", *rows]))
    assert table.entities.tolist() == ["a"] * 100 + ["b"] * 100


def test_minus_999_outside_vendor_layout_is_a_value(read_content):
    assert read_content("date,net\n2024-01-01,-999\n2024-01-02,1\n").columns["net"][0] == -999


def test_crsp_signed_price_is_positive_and_codes_are_missing(read_content):
    table = read_content("PERMNO,date,PRC,RET\n1,20220103,-5.5,C\n1,20220104,0,-0.5\n")
    assert_array_equal(table.stack_columns(["PRC", "RET"]), [[5.5, np.nan], [np.nan, -0.5]])
    assert read_content("date,PRC\n20220103,-5.5\n").columns["PRC"][0] == -5.5


@pytest.mark.parametrize("prefix", ["{unix}000", "{d:%Y.%m.%d},00:00"])
def test_bars_without_header_get_price_names(read_content, prefix):
    unix_times = DAYS.astype("M8[s]").astype(int)
    lines = [
        prefix.format(unix=unix, d=day) + f",{price},{price + 2},{price - 1},{price + 1},7,{unix},3"
        for unix, (day, price) in zip(unix_times, ROWS, strict=True)
    ]
    table = read_content("\n".join(lines))
    assert list(table.columns) == ["Open", "High", "Low", "Close", "Volume"]
    assert_array_equal(table.dates, DAYS)
    new = read_content(lines[-1], training=table, expect=["Close"])
    assert (new.dates[0], new.columns["Close"][0]) == (DAYS[-1], PRICES[-1] + 1)


def test_entity_with_many_rows_on_a_date_gives_a_table(read_content):
    rows = [f"{DAYS[index // 10]},{'ab'[index % 2]},{index % 7}" for index in range(100)]
    table = read_content("\n".join(["date,account,x", *rows]), entity="account")
    assert (table.dates, table.entities[:3].tolist()) == (None, ["a", "b", "a"])


def test_tickers_with_kind_table_select_rows(read_content):
    table = read_content(TICKERS["long"], tickers=["AAA", "BB.B"], kind="table")
    assert (table.dates, table.entities, len(table)) == (None, None, 80)
