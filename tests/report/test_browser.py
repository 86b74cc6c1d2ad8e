from pathlib import Path

import numpy as np
import polars as pl
import pytest

MARKUP = "<b>T</b><a href='x'>&amp;</a></script><script>document.title='x'</script>"


def read_range(page):
    return np.array(page.evaluate("chart.layout.xaxis.range"), "datetime64[ms]")


def locate_date(page, date):
    """Return the screen position of `date` in the chart's first panel."""
    start, end = read_range(page)
    box = page.locator("#chart .nsewdrag").first.bounding_box()
    fraction = (np.datetime64(date) - start) / (end - start)
    return box["x"] + fraction * box["width"], box["y"] + box["height"] / 2


def read_column(page, table, name):
    names = page.locator(f"#table-{table} th").evaluate_all("all => all.map(h => h.dataset.name)")
    cells = f"#table-{table} tbody tr:visible td:nth-child({names.index(name) + 1})"
    return page.locator(cells).all_inner_texts()


def test_prices_page_hovers_zooms_and_sorts_offline(ocsvm, crash_date, open_report):
    Path("events.csv").write_text(f"date,name\n{crash_date},<i>Crash</i>\n")
    ocsvm("run prices.csv data.events=events.csv --out r")
    page = open_report("r")
    highlight = page.locator("#highlights li").first
    assert crash_date in highlight.inner_text()
    assert "Close fell 12.0%" in highlight.inner_text()
    assert highlight.bounding_box()["y"] < page.locator("#chart").bounding_box()["y"] < 600
    assert "<i>Crash</i>" in page.locator("#chart .annotation-text").all_text_contents()

    x, y = locate_date(page, crash_date)
    page.mouse.move(x, y)
    assert f"{crash_date}: flagged" in page.wait_for_selector("#tooltip").inner_text()
    assert "Close fell 12.0%" in page.inner_text("#tooltip")

    full_range = read_range(page)
    page.mouse.move(x - 40, y)
    page.mouse.down()
    page.mouse.move(x + 40, y, steps=4)
    page.mouse.up()
    start, end = read_range(page)
    assert start < np.datetime64(crash_date) < end < start + np.ptp(full_range) / 10
    page.wait_for_timeout(400)  # longer than a double click, so that the drag is no part of one
    page.mouse.dblclick(x - 200, y, delay=30)
    page.wait_for_function(f"chart.layout.xaxis.range[0].startsWith('{str(full_range[0])[:10]}')")
    page.click("#ranges button:text('1 month')")
    assert np.ptp(read_range(page)) == np.timedelta64(31, "D")
    page.click("#ranges button:text('All')")
    assert (read_range(page) == full_range).all()
    highlight.locator("a").click()
    assert np.ptp(read_range(page)) < np.ptp(full_range) / 3

    page.click("#table-top_anomalies .more")
    dates = read_column(page, "top_anomalies", "date")
    assert dates != sorted(dates)
    page.click("#table-top_anomalies th[data-name=date]")
    assert read_column(page, "top_anomalies", "date") == sorted(dates)
    page.click("#table-top_anomalies th[data-name=score]")
    assert read_column(page, "top_anomalies", "date") == dates


def test_sensor_page_on_phone_shows_markup_as_text(ocsvm, write_rows, open_report):
    values = np.random.default_rng(0).normal(20, 1, (300, 1))
    values[280] = 60
    times = (np.datetime64("2024-01-01T00:00") + 5 * np.arange(300)).astype(str)
    write_rows("sensor.csv", values, ["<b>T</b>&amp;$a$"], time=times)
    ocsvm("run sensor.csv --out r")
    page = open_report("r", 380, has_touch=True, is_mobile=True)
    assert "300 rows" in page.inner_text("#finding")
    assert "<b>T</b>&amp;$a$" in page.locator("#chart .annotation-text").all_text_contents()
    page.tap("#highlights a")
    page.wait_for_timeout(1000)  # the scroll to the chart
    zoomed_range = read_range(page)
    page.touchscreen.tap(*locate_date(page, times[280]))
    page.wait_for_timeout(400)
    assert np.ptp(zoomed_range) < np.timedelta64(12, "h")
    assert (read_range(page) == zoomed_range).all()
    assert "<b>T</b>&amp;$a$" in page.wait_for_selector("#tooltip").inner_text()
    assert page.locator("main b").count() == 0
    assert page.evaluate("document.documentElement.scrollWidth") == 380


def test_entities_page_selects_and_filters_entity(ocsvm, write_tickers, open_report):
    write_tickers(["AAA", "BBB", MARKUP])
    Path("events.csv").write_text("date,name,entity\n2020-06-01,Shared,\n2020-07-01,Own,AAA\n")
    ocsvm("run tickers.csv data.tickers=each data.events=events.csv --out r")
    page = open_report("r")
    assert MARKUP in page.inner_text("#status")
    assert page.input_value("#entity") == read_column(page, "latest", "entity")[0] == MARKUP
    page.select_option("#entity", "BBB")
    expected = pl.read_csv("tickers.csv").filter(Ticker="BBB")["Close"]
    assert page.evaluate("chart.data[0].y") == pytest.approx(expected.to_list(), rel=1e-6)
    labels = page.locator("#chart .annotation-text").all_text_contents()
    assert {"Shared", "Own"} & set(labels) == {"Shared"}
    page.select_option("#anomalies .entity-filter", "BBB")
    assert set(read_column(page, "top_anomalies", "entity")) == {"BBB"}
    assert page.title() == "Anomalies in tickers.csv"


def test_table_page_on_phone_fits_width(ocsvm, write_rows, labelled, open_report):
    write_rows("rows.csv", labelled[:, :2], ["$a_b$", MARKUP], label=np.arange(312) // 300)
    ocsvm("run rows.csv --out r")
    page = open_report("r", 380)
    assert read_column(page, "top_anomalies", "reason")[0].startswith(f"{MARKUP} high at")
    assert (page.title(), page.locator("script").count()) == ("Anomalies in rows.csv", 1)
    reason = page.locator("#table-top_anomalies .prose").first.bounding_box()
    assert reason["x"] + reason["width"] <= 380
    assert reason["y"] < 800
    widths = page.evaluate("[...document.images].map(image => image.naturalWidth)")
    assert len(widths) >= 5
    assert min(widths) > 0
    assert page.evaluate("document.documentElement.scrollWidth") == 380
