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


def move_pointer(page, x, y):
    if page.viewport_size["width"] < 500:
        page.touchscreen.tap(x, y)
    else:
        page.mouse.move(x, y)


def read_selected_date(page):
    return page.inner_text("#tooltip p >> nth=0").partition(": ")[0]


def is_in_viewport(page, selector):
    box = page.locator(selector).bounding_box()
    return 0 <= box["y"] <= box["y"] + box["height"] <= page.viewport_size["height"] + 1


def assert_date_is_marked(page, date):
    assert read_selected_date(page) == date
    marker_x = page.locator("#selection").bounding_box()["x"]
    assert marker_x == pytest.approx(locate_date(page, date)[0], abs=1)


def test_pointer_opens_row_under_it_beside_a_higher_score(ocsvm, crash_date, open_report, width):
    ocsvm("run prices.csv --out r")
    page, dates = open_report("r", width), pl.read_csv("prices.csv")["Date"].to_list()
    page.click("#highlights a")
    page.click("#ranges button:text('1 month')")
    for date in dates[dates.index(crash_date) - 2 :][:5]:
        move_pointer(page, *locate_date(page, date))
        assert read_selected_date(page) == date
        assert is_in_viewport(page, "#tooltip")

    page.click("#ranges button:text('All')")  # now several rows share a pixel on a phone
    page.evaluate("scrollTo(0, scrollY + chart.getBoundingClientRect().top - 500)")
    date = dates[dates.index(crash_date) - 3]
    move_pointer(page, locate_date(page, date)[0], page.locator("#chart").bounding_box()["y"] + 26)
    assert abs(dates.index(read_selected_date(page)) - dates.index(date)) <= 2
    assert is_in_viewport(page, "#tooltip")


def test_link_date_box_and_keyboard_select_a_row(ocsvm, read, crash_date, open_report, width):
    ocsvm("run prices.csv --out r")
    page, scores = open_report("r", width), read("r/scores.csv")
    dates, flagged = scores["date"].to_list(), scores.filter(flag=1)["date"].to_list()
    page.click("#table-top_anomalies td a")
    page.mouse.move(0, 0)
    assert_date_is_marked(page, crash_date)
    assert is_in_viewport(page, "#selection")
    for label in ("All", "1 month", "1 year"):
        page.click(f"#ranges button:text('{label}')")
        assert_date_is_marked(page, crash_date)

    page.fill("#date", dates[100])
    assert_date_is_marked(page, dates[100])
    assert "not scored" in page.inner_text("#tooltip")
    page.focus("#chart")
    for key, expected in [
        ("ArrowRight", dates[101]),
        ("Shift+ArrowRight", flagged[0]),
        ("End", dates[-1]),
        ("ArrowLeft", dates[-2]),
    ]:
        page.keyboard.press(key)
        assert_date_is_marked(page, expected)
    page.keyboard.press("Home")
    page.click("#next-flag")
    assert_date_is_marked(page, flagged[0])
    assert page.input_value("#date") == flagged[0]


def test_series_without_dates_is_navigated_by_row(ocsvm, read, write_rows, open_report, width):
    values = np.sin(np.arange(600) / 5) + np.random.default_rng(0).normal(0, 0.05, 600)
    values[450] = values[-3:] = 9
    write_rows("signal.csv", values[:, None])
    ocsvm("run signal.csv data.kind=series --out r")
    page = open_report("r", width)
    (alert,) = read("r/summary.json")["alerts"]
    assert f"An anomaly since row {alert['start']}" in page.inner_text(".alerts")
    assert is_in_viewport(page, ".alerts")
    page.fill("#date", "450")
    page.keyboard.press("Enter")
    assert page.inner_text("#tooltip p >> nth=0") == "Row 450: flagged"
    smoothed = read("r/scores.csv")["smoothed_score"].to_numpy()
    assert page.evaluate("state.entity.smoothedScores[450]") == pytest.approx(smoothed[450], 1e-3)
    assert "Episode: row 450 to" in ocsvm("explain r --row 451").out


def test_alert_link_in_undated_test_rows_selects_its_row(ocsvm, write_rows, open_report):
    values = np.sin(np.arange(700) / 5) + np.random.default_rng(0).normal(0, 0.05, 700)
    values[-3:] = 9
    write_rows("train.csv", values[:400, None])
    write_rows("test.csv", values[400:, None])
    output = ocsvm("run train.csv data.test_path=test.csv data.kind=series --out r").out
    page = open_report("r")
    assert "An anomaly since row 297" in output
    page.click("#table-alerts td a")
    assert page.inner_text("#tooltip p >> nth=0") == "Row 297: flagged"


def test_printed_page_keeps_legend_and_fits_chart(ocsvm, crash_date, open_report):
    ocsvm("run prices.csv --out r")
    page = open_report("r")
    page.emulate_media(media="print")
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    marker = page.locator(".legend .marker")
    assert marker.is_visible()
    assert marker.evaluate("element => getComputedStyle(element).printColorAdjust") == "exact"
    assert page.locator("#chart .main-svg").first.bounding_box()["width"] < 700


def test_prices_page_hovers_zooms_and_sorts_offline(ocsvm, crash_date, open_report):
    Path("events.csv").write_text(f"date,name\n{crash_date},<i>Crash</i>\n")
    ocsvm("run prices.csv data.events=events.csv --out r")
    page = open_report("r")
    highlight = page.locator("#highlights li").first
    assert crash_date in highlight.inner_text()
    assert "Close fell 12.0%" in highlight.inner_text()
    assert highlight.bounding_box()["y"] < page.locator("#chart").bounding_box()["y"] < 650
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
    page = open_report("r", 380)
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


def test_entity_picker_drives_page_and_survives_back(ocsvm, write_tickers, open_report, width):
    write_tickers(["T10", "T2", MARKUP])
    Path("events.csv").write_text("date,name,entity\n2020-06-01,Shared,\n2020-07-01,Own,T10\n")
    ocsvm("run tickers.csv data.tickers=each data.events=events.csv --out r")
    page, prices = open_report("r", width), pl.read_csv("tickers.csv")

    def assert_entity_is_shown(name):
        page.wait_for_function("name => entitySelect.value === name", arg=name)
        expected = prices.filter(Ticker=name)["Close"].to_list()
        assert page.evaluate("chart.data[0].y") == pytest.approx(expected, rel=1e-6)
        assert f"Latest for {name}," in page.inner_text(".status:visible")
        assert page.get_attribute("[aria-current=true]", "data-picks") == name
        for table in ("latest", "episodes", "top_anomalies"):
            assert set(read_column(page, table, "entity")) == {name}

    assert page.locator("select").count() == 1
    assert page.locator("option").all_inner_texts() == ["All entities", MARKUP, "T2", "T10"]
    assert MARKUP in page.inner_text(".status:visible")
    page.select_option("#entity", "T2")
    assert_entity_is_shown("T2")
    labels = page.locator("#chart .annotation-text").all_text_contents()
    assert {"Shared", "Own"} & set(labels) == {"Shared"}
    assert "Own" not in read_column(page, "events", "name")
    page.click("#entities figcaption")  # on a phone, this enlarges the figure
    page.click("[data-picks=T10]")
    assert_entity_is_shown("T10")
    page.select_option("#entity", MARKUP)
    assert "Close fell 12.0%" in page.inner_text(".status.flagged:visible")
    page.go_back()
    assert_entity_is_shown("T10")
    page.goto("data:text/html,another page")
    page.go_back()
    page.wait_for_selector("#chart[data-ready]")
    assert_entity_is_shown("T10")
    assert page.title() == "Anomalies in tickers.csv"
    assert page.evaluate("document.documentElement.scrollWidth") == width


def test_cut_and_empty_tables_say_so(ocsvm, write_rows, open_report):
    rows = np.random.default_rng(0).standard_normal((1030, 1))
    write_rows("rows.csv", rows, site=["large"] * 1000 + ["small"] * 30)
    ocsvm("run rows.csv data.entity=site threshold.rate=0.02 model.nu=0.3 --out r")
    page, flag_count = open_report("r"), pl.read_csv("r/scores.csv")["flag"].sum()
    assert page.inner_text("#anomalies .row-count") == f"Showing 10 of {flag_count} rows."
    page.select_option("#entity", "small")
    assert page.inner_text("#anomalies .row-count") == "No flags for small."


def test_benchmark_page_on_phone_needs_no_sideways_scrolling(ocsvm, labelled, open_report):
    ocsvm("benchmark labelled.csv repeats=2 --out r")
    page = open_report("r", 380)
    page.wait_for_selector("#table-results .grid")
    cells = page.locator("#table-results td:visible").all()
    assert max(box["x"] + box["width"] for box in (cell.bounding_box() for cell in cells)) <= 380
    assert "too few data sets" in page.inner_text("#finding")


def test_table_page_on_phone_fits_width(ocsvm, write_rows, labelled, open_report):
    write_rows("rows.csv", labelled[:, :2], ["$a_b$", MARKUP], label=np.arange(312) // 300)
    ocsvm("run rows.csv --out r")
    page = open_report("r", 380)
    assert read_column(page, "top_anomalies", "reason")[0].startswith(f"{MARKUP} high at")
    assert (page.title(), page.locator("script").count()) == ("Anomalies in rows.csv", 2)
    reason = page.locator("#table-top_anomalies .prose").first.bounding_box()
    assert reason["x"] + reason["width"] <= 380
    assert reason["y"] < 800
    widths = page.evaluate("[...document.images].map(image => image.naturalWidth)")
    assert len(widths) >= 5
    assert min(widths) > 0
    assert page.evaluate("document.documentElement.scrollWidth") == 380
