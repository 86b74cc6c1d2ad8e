import shutil
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from playwright.sync_api import sync_playwright

CRASH_INDEX = 560
DESKTOP_WIDTH, PHONE_WIDTH = 1280, 380


def generate_prices(seed, row_count=600, crash_index=CRASH_INDEX):
    """Return business days whose close moves about 1% a day, and falls 12% at `crash_index`."""
    returns = np.random.default_rng(seed).normal(0, 0.01, row_count)
    returns[crash_index] = np.log(0.88)
    dates = np.busday_offset("2020-01-01", np.arange(row_count))
    return pl.DataFrame({"Date": dates.astype(str), "Close": 100 * np.exp(returns.cumsum())})


@pytest.fixture
def crash_date(tmp_path):
    """Write prices.csv, and return the date of its fall of 12%."""
    prices = generate_prices(0)
    prices.write_csv(tmp_path / "prices.csv")
    return prices["Date"][CRASH_INDEX]


@pytest.fixture
def write_tickers(tmp_path):
    """Return a function that writes tickers.csv. The last ticker falls 12% on the last date."""

    def write_file(names):
        frames = [
            generate_prices(seed, 300, -1 if name == names[-1] else 280).with_columns(
                Ticker=pl.lit(name)
            )
            for seed, name in enumerate(names)
        ]
        pl.concat(frames).write_csv(tmp_path / "tickers.csv")
        return frames[0]["Date"][-1]

    return write_file


@pytest.fixture(params=[DESKTOP_WIDTH, PHONE_WIDTH])
def width(request):
    return request.param


@pytest.fixture(scope="module")
def browser():
    if not (executable := shutil.which("chromium")):
        pytest.skip("needs chromium on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=executable)


@pytest.fixture
def open_report(browser):
    """Return a function that opens a run's page offline. A request or an error fails the test."""
    problems, pages = [], []

    def open_page(directory, width=DESKTOP_WIDTH):
        options = dict.fromkeys(("has_touch", "is_mobile"), width == PHONE_WIDTH)
        address = Path(directory, "report.html").resolve().as_uri()
        page = browser.new_page(offline=True, viewport={"width": width, "height": 800}, **options)
        page.on("pageerror", problems.append)
        page.on("console", lambda message: problems.append(message.text))
        page.on(
            "request",
            lambda request: (
                request.url.startswith((address, "data:")) or problems.append(request.url)
            ),
        )
        page.goto(address)
        if page.locator("#chart").count():
            page.wait_for_selector("#chart[data-ready]")
        pages.append(page)
        return page

    yield open_page
    for page in pages:
        page.close()
    assert not problems
