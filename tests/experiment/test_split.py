import numpy as np
import pytest
from scipy import stats

from ocsvm_cli.config.data import SplitConfig
from ocsvm_cli.errors import InputError
from ocsvm_cli.tables.split import draw_split, split_table
from ocsvm_cli.tables.table import Table

LABELS = (np.arange(100) % 10 == 3).astype(float)


def create_table(**roles):
    return Table("rows.csv", {"x": np.arange(100.0)}, **{"labels": LABELS} | roles)


def test_split_all_rows_is_a_stratified_partition():
    train, test = draw_split(create_table(), SplitConfig(train=0.7), 0)
    assert sorted([*train, *test]) == list(range(100))
    assert (len(train), LABELS[train].sum()) == (70, 7)
    assert set(train) != set(draw_split(create_table(), SplitConfig(train=0.7), 1)[0])


def test_split_normal_rows_scores_every_anomaly():
    train, test = draw_split(create_table(), SplitConfig(train=0.5, train_on="normal"), 0)
    assert (len(train), LABELS[train].sum(), len(test), LABELS[test].sum()) == (45, 0, 55, 10)


def test_split_row_limits_sample_each_side():
    limits = SplitConfig(max_train_rows=20, max_test_normal_rows=5, max_test_anomalies=2)
    train, test = draw_split(create_table(), limits, 0)
    assert (len(train), len(test), LABELS[test].sum()) == (20, 7, 2)
    assert not set(train) & set(test)


def test_split_time_series_cuts_each_entity_in_time():
    dates = np.datetime64("2024-01-01") + np.r_[np.arange(40), np.arange(60)]
    table = create_table(dates=dates, entities=np.repeat(["a", "b"], [40, 60]))
    train, test = split_table(table, SplitConfig(train=0.5, train_on="normal"), 0)
    assert train.input_rows.tolist() == [*range(20), *range(40, 70)]
    assert test.input_rows.tolist() == [*range(20, 40), *range(70, 100)]
    np.testing.assert_array_equal(train.weights, 1 - train.labels)


@pytest.mark.parametrize(
    ("labels", "split", "message"),
    [
        (None, {"train_on": "normal"}, "needs labels"),
        (LABELS, {"train": 0.001}, "no training rows"),
    ],
)
def test_split_impossible_settings_are_refused(labels, split, message):
    with pytest.raises(InputError, match=message):
        draw_split(create_table(labels=labels), SplitConfig(**split), 0)


def test_run_split_scores_the_rows_that_fit_leaves_out(ocsvm, read, labelled):
    ocsvm("run labelled.csv data.split.train=0.75 --out r --no-report")
    summary, scores = read("r/summary.json"), read("r/scores.csv")
    assert (summary["data"]["scored_on"], scores.height) == ("test", 78)
    assert (scores["input_row"] >= 300).sum() == 3
    ocsvm("fit labelled.csv data.split.train=0.75 --model m.ocsvm")
    ocsvm("score m.ocsvm labelled.csv --out all.csv")
    np.testing.assert_allclose(read("all.csv")["score"][scores["input_row"]], scores["score"])


def test_run_split_with_test_path_is_refused(ocsvm, labelled):
    result = ocsvm("run labelled.csv data.split.train=0.5 data.test_path=labelled.csv", status=2)
    assert "data.split and data.test_path" in result.err


def test_repeats_without_sweep_redraw_the_split(ocsvm, read, benchmark_data):
    start = "run data/set_1.csv data.split.train=0.5 model.gamma=0.3 --no-report"
    ocsvm(f"{start} repeats=3 --out r")
    ocsvm(f"{start} seed=2 --out last")
    for detector, expected in read("last/summary.json")["metrics"].items():
        trials = read("r/tables/repeats.csv").filter(detector=detector)
        assert trials["auc", "recall"].row(2) == pytest.approx(
            (expected["auc"], expected["recall"])
        )
        aucs = trials["auc"].to_numpy()
        assert len(set(aucs)) > 1
        interval = np.clip(stats.t.interval(0.95, 2, aucs.mean(), stats.sem(aucs)), 0, 1)
        row = read("r/tables/repeats_summary.csv").filter(detector=detector, metric="auc")
        assert row["mean", "low", "high"].row(0) == pytest.approx((aucs.mean(), *interval))
    ocsvm("check r")
