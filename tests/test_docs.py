"""The README's examples, and the links between the pages."""

import io
import re
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest

ROOT = Path(__file__).parent.parent
README = (ROOT / "README.md").read_text()
PAGES = [
    ROOT / "README.md",
    ROOT / "CHANGELOG.md",
    ROOT / "CONTRIBUTING.md",
    *sorted((ROOT / "docs").rglob("*.md")),
]


@pytest.fixture
def readme_files(ocsvm, read, labelled):
    Path("sets").mkdir()
    for name, step in [("data.csv", 1), ("sets/a.csv", 1), ("sets/b.csv", 2)]:
        read("labelled.csv")[::step].write_csv(name)
    days, walks = np.busday_offset("2020-01-06", np.arange(300)), 100 + labelled[:300].cumsum(0)
    walks[-1, 0] *= 0.7
    pl.DataFrame({"Date": days, "Close": walks[:, 0]}).write_csv("prices.csv")
    tickers = np.tile(["AAA", "BBB", "CCC"], 300)
    desk = pl.DataFrame({"Date": days.repeat(3), "Ticker": tickers, "Close": walks.ravel()})
    desk[:-3].write_csv("history.csv")
    desk[-3:].write_csv("today.csv")
    times = np.datetime64("2024-01-01T00:00", "ms") + 60_000 * np.arange(300)
    pump = pl.DataFrame({"time": times, "flow": labelled[:300, 0]})
    pump[:280].write_csv("pump.csv")
    pump[280:].write_csv("live.csv")


def test_readme_examples_run(ocsvm, readme_files, monkeypatch):
    commands = re.findall(r"^(?:tail .*\| )?ocsvm ([^#\n]+)", README, re.MULTILINE)
    assert len(commands) >= 10
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(Path("live.csv").read_bytes())))
    for arguments in commands:
        status = 3 if "--fail-if-flagged" in arguments else 0
        ocsvm(arguments.replace("sets/*.csv", "sets/a.csv sets/b.csv"), status=status)
    (python,) = re.findall(r"```python\n(.*?)```", README, re.DOTALL)
    exec(python, names := {})
    assert names["flags"].tolist() == [1, -1]
    assert names["scores"]["score"].count() == 20


def test_readme_first_run_shows_the_real_output(ocsvm):
    (shown,) = re.findall(r"\$ ocsvm run panel\n(.*?)```", README, re.DOTALL)
    actual = " ".join(ocsvm("run panel --no-report").out.split())
    for part in re.split("[…\n]", shown):
        assert " ".join(part.split()) in actual


def list_numbers(text):
    return set(re.findall(r"\d+(?:[.,]\d+)*%?", text))


def test_readme_results_are_those_of_the_linked_pages():
    rows = re.findall(
        r"^\| \[.*?\]\(([^)#]*).*?\)(.*)\| (?:yes|no|partly) \|$", README, re.MULTILINE
    )
    assert len(rows) >= 7
    for path, text in rows:
        assert list_numbers(text) <= list_numbers((ROOT / path).read_text()), text


def list_anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_page_links_resolve(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in list_anchors(target), f"{path}#{anchor}"
