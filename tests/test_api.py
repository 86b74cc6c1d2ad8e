"""`load_model` and `run`, against the commands."""

from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import ocsvm_cli


def assert_same_scores(actual, expected, *ignored):
    assert_frame_equal(
        actual.drop(*ignored), expected.drop(*ignored), check_dtypes=False, rel_tol=1e-9
    )


@pytest.fixture
def prices(ocsvm):
    """Fits daily.ocsvm on 600 days, and returns the next 40, of which one is a crash."""
    returns = np.random.default_rng(0).normal(0, 0.01, 640)
    returns[620] = -0.12
    days = np.busday_offset("2020-01-06", np.arange(640))
    frame = pl.DataFrame({"Date": days, "Close": 100 * np.exp(returns.cumsum())})
    frame[:600].write_csv("history.csv")
    frame[600:].write_csv("new.csv")
    ocsvm("fit history.csv --model daily.ocsvm")
    ocsvm("score daily.ocsvm new.csv --out expected.csv")
    return frame[600:]


def test_score_equals_the_command_for_each_input_type(prices, read):
    model, expected = ocsvm_cli.load_model("daily.ocsvm"), read("expected.csv")
    assert expected["reason"][20].startswith("Close fell 11.3%")
    indexed = pd.read_csv("new.csv", index_col="Date", parse_dates=True)
    for data in (
        prices,
        prices.lazy(),
        prices.to_arrow(),
        prices.to_dicts(),
        prices.to_dict(as_series=False),
        pd.read_csv("new.csv"),
        indexed,
        indexed.rename_axis(None),
        indexed["Close"],
        "new.csv",
        [Path("new.csv")],
    ):
        assert_same_scores(model.score(data), expected)


def test_update_row_by_row_equals_the_batch_across_a_save(prices, read):
    model, scores = ocsvm_cli.load_model("daily.ocsvm"), []
    for index, row in enumerate(prices.to_dicts()):
        scores.append(model.update(row))
        if index == 15:
            model.save("saved.ocsvm")
            model = ocsvm_cli.load_model(Path("saved.ocsvm"))
    assert_same_scores(pl.concat(scores), read("expected.csv"), "row", "input_row")


def test_run_equals_the_command_and_keeps_nothing_on_disk(ocsvm, read, labelled):
    result = ocsvm_cli.run("labelled.csv", {"model.nu": 0.4, "baselines": ["knn"]})
    assert [path.name for path in Path().iterdir()] == ["labelled.csv"]
    ocsvm("run labelled.csv model.nu=0.4 baselines=knn --out r --no-report")
    assert result.summary == read("r/summary.json")
    assert_same_scores(result.scores, read("r/scores.csv"))
    assert_same_scores(result.tables["metrics"], read("r/tables/metrics.csv"))
    assert_same_scores(result.model.score(labelled), result.scores)


def test_run_with_out_writes_a_directory_that_check_reproduces(ocsvm, labelled):
    Path("config.yaml").write_text("data: {path: other.csv}")
    result = ocsvm_cli.run("config.yaml", {"data.path": Path("labelled.csv")}, out="r")
    assert (result.directory / "report.html").is_file()
    ocsvm("check r")


def test_run_of_a_benchmark_returns_its_tables(ocsvm, labelled):
    Path("config.yaml").write_text("benchmark: {datasets: [labelled.csv], detectors: {ocsvm: {}}}")
    result = ocsvm_cli.run("config.yaml")
    assert (result.model, result.tables["benchmark"]["auc"].min() > 0.9) == (None, True)


def test_override_changes_the_rate_and_bad_input_is_a_value_error(ocsvm, read, labelled):
    model, frame = ocsvm_cli.run("labelled.csv").model, read("labelled.csv")
    assert set(model.score(frame, {"threshold.rate": 0.2})["level"]) == {0.2}
    for call, message in [
        (lambda: model.score(frame.drop("x2")), "'x2'"),
        (lambda: model.score([1.0, 2.0, 3.0]), "2-D array"),
        (lambda: model.score(frame, {"model.nu": 0.1}), "cannot change"),
        (lambda: model.update(frame), "time series"),
        (lambda: ocsvm_cli.run("labelled.csv", {"model.gama": 1}), "model.gamma"),
        (lambda: ocsvm_cli.load_model("labelled.csv"), "not an ocsvm model"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()


def test_durations_are_converted_to_the_unit_of_the_training_file(ocsvm):
    latencies = np.random.default_rng(0).normal(250, 20, 200).round(1)
    pl.DataFrame({"duration": [f"{value} ms" for value in latencies]}).write_csv("calls.csv")
    ocsvm("fit calls.csv --model m")
    model = ocsvm_cli.load_model("m")
    expected = model.score({"duration": "250 ms"})["score"][0]
    for value in np.array([250], "timedelta64[ms]"), ["00:00:00.250"]:
        assert model.score(pl.DataFrame({"duration": value}))["score"][0] == pytest.approx(expected)
