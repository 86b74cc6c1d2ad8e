import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from ocsvm_cli.explanation import row_rescoring
from ocsvm_cli.explanation.row_selection import find_row_index

FORMAT_1_RUN = Path(__file__).parents[1] / "fixtures/format1/run"


def test_explain_table_row_matches_input_and_stored_results(ocsvm, labelled):
    ocsvm("run labelled.csv --out r --no-report")
    stored = pl.read_csv("r/scores.csv").row(311, named=True)
    explanation = json.loads(ocsvm("explain r --row 311 --json").out)
    top = explanation["features"][0]
    assert {name: explanation[name] for name in stored} == stored
    assert (top["name"], top["value"]) == ("x2", labelled[311, 1])
    assert top["training_quantiles"][2] == pytest.approx(np.median(labelled[:, 1]))
    assert top["percentile"] == pytest.approx(
        100 * (np.mean(labelled[:, 1] < top["value"]) + 0.5 / 312)
    )
    assert stored["reason"].startswith(top["description"])
    assert sum(feature["contribution"] for feature in explanation["features"]) == pytest.approx(1)
    assert Path(explanation["figure"]).read_bytes().startswith(b"\x89PNG")

    central_row = np.abs(labelled).sum(axis=1).argmin()
    text = ocsvm(f"explain r --row {central_row}").out
    assert text.startswith(f"Row {central_row} is not flagged.")
    assert all(word in text for word in ("above the threshold of", "x1", "x2", "x3"))


def test_explain_date_uses_model_of_that_date(ocsvm, crash_date):
    ocsvm("run prices.csv --out r --no-report")
    explanation = json.loads(ocsvm(f"explain r --date {crash_date} --json").out)
    assert explanation["warnings"] == []
    assert explanation["features"][0]["value"] == pytest.approx(-12)
    assert explanation["reason"].startswith(explanation["features"][0]["description"])
    assert explanation["episode"]["peak"] == crash_date
    assert "is not scored.\nThe rows before 202" in ocsvm("explain r --row 0").out
    assert "start with the year" in ocsvm("explain r --date 03/16/2020", status=2).err
    assert "2020-01-03 and 2020-01-06" in ocsvm("explain r --date 2020-01-04", status=2).err


@pytest.mark.parametrize("row_count", [300, 700])
def test_explain_last_rows_of_undated_series_needs_no_walk(
    ocsvm, write_rows, monkeypatch, row_count
):
    values = np.sin(np.arange(row_count) / 5) + np.random.default_rng(0).normal(0, 0.05, row_count)
    values[-2] = 9
    write_rows("signal.csv", values[:, None])
    ocsvm("run signal.csv data.kind=series --out r --no-report")
    monkeypatch.delattr(row_rescoring, "fit_pipeline")
    explanation = json.loads(ocsvm(f"explain r --row {row_count - 2} --json").out)
    assert explanation["warnings"] == []
    assert explanation["reason"].startswith(explanation["features"][0]["description"])
    assert explanation["subsequence"]["values"][-1] == 9


def test_explain_early_row_of_long_series_without_walk_has_features(ocsvm, write_rows):
    values = np.sin(np.arange(2000) / 5) + np.random.default_rng(0).normal(0, 0.05, 2000)
    write_rows("signal.csv", values[:, None], time=np.arange(2000).astype("M8[m]").astype(str))
    ocsvm("run signal.csv walk_forward.enabled=false baselines=[] --out r --no-report")
    explanation = json.loads(ocsvm("explain r --row 300 --json").out)
    assert explanation["warnings"] == []
    assert explanation["values"] == {"x1": pytest.approx(values[300])}


def test_explain_row_without_entity_names_cause(ocsvm):
    values = np.random.default_rng(0).standard_normal(81)
    pl.DataFrame({"site": [None, *["north", "south"] * 40], "load": values}).write_csv("sites.csv")
    ocsvm("run sites.csv data.entity=site --out r --no-report")
    assert "Its entity is missing" in ocsvm("explain r --row 0").out


def test_explain_entity_selects_its_rows(ocsvm, write_tickers):
    last_date = write_tickers(["AAA", "007"])
    ocsvm("run tickers.csv data.tickers=each --out r --no-report")
    assert "'007', 'AAA'" in ocsvm(f"explain r --date {last_date}", status=2).err
    explanation = json.loads(ocsvm(f"explain r --date {last_date} --entity 007 --json").out)
    assert (explanation["entity"], explanation["rank"], explanation["warnings"]) == ("007", 1, [])
    assert explanation["features"][0]["value"] == pytest.approx(-12)


def test_explain_changed_input_shows_stored_results_only(ocsvm, labelled, write_rows):
    ocsvm("run labelled.csv --out r --no-report")
    write_rows("labelled.csv", labelled[::-1], label=np.arange(312) // 300)
    output = ocsvm("explain r --row 311")
    assert "Only the stored results are shown" in output.err
    assert "x2 high" in output.out
    assert "Features" not in output.out


def test_explain_changed_training_rows_omits_percentiles(ocsvm, labelled, write_rows):
    ocsvm("run labelled.csv --out r --no-report")
    write_rows("labelled.csv", np.r_[labelled[:-1] + 9, labelled[-1:]], label=np.arange(312) // 300)
    explanation = json.loads(ocsvm("explain r --row 311 --json").out)
    assert "'labelled.csv' changed after the run" in explanation["warnings"][0]
    assert [feature["percentile"] for feature in explanation["features"]] == [None] * 3


@pytest.mark.parametrize(
    "date", ["2020-03-06 09:30", "2020/3/6 9:30", "20200306", "2020.3", "2020-03-06T09"]
)
def test_row_selection_accepts_year_first_dates(date):
    dates = ["2020-02-06T09:30:00", "2020-03-06T09:30:00", "2020-04-06T09:30:00"]
    scores = pl.DataFrame({"row": range(3), "date": dates, "score": 1.0})
    assert find_row_index(scores, None, date, None) == (1, [])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("", "either --row N or --date DATE"),
        ("--row 60", "are 0 to 59"),
        ("--date 2020-01-01", "have no dates"),
        ("--row 1 --entity A", "has no entities"),
    ],
)
def test_explain_invalid_selection_names_cause(ocsvm, options, message):
    assert message in ocsvm("explain", FORMAT_1_RUN, options, status=2).err
