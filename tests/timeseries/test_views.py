"""The parts of a view against values worked by hand, and what each family of views finds."""

import numpy as np
import polars as pl
import pytest
from scipy.signal import lfilter
from sklearn.svm import OneClassSVM

from ocsvm_cli.config.schema import Config
from ocsvm_cli.pipeline import ScoringOptions, fit_pipeline, score_table
from ocsvm_cli.storage.model_file import load_model, save_model
from ocsvm_cli.tables.table import Table
from ocsvm_cli.timeseries.views.compiled import compute_window_means, subtract_forecasts
from ocsvm_cli.timeseries.views.discounts import discount_terms
from ocsvm_cli.timeseries.views.scores import ViewScores, compute_smoothed_scores
from ocsvm_cli.timeseries.views.signals import Windows
from ocsvm_cli.timeseries.views.subsequences import NU, SubsequenceSvm
from ocsvm_cli.timeseries.views.tails import Tails
from tests.timeseries.generators import create_sensor_frame, generate_noise, generate_times

SERIES = "data.kind=series"


def generate_sawtooth(row_count, seed=0):
    return np.arange(row_count) % 50 / 10 + 0.1 * generate_noise(row_count, seed)


def test_window_sums_equal_a_convolution_and_history_restarts_at_a_gap():
    values = generate_noise(40)[None]
    windows = Windows.from_values(values, np.r_[0:25, 30:45], is_held_out=False)
    sums = windows.get_sums("values", 8, lambda: values)
    assert sums[0] == pytest.approx(np.convolve(values[0], np.ones(8))[:40])
    assert windows.history_counts.tolist() == [*range(25), *range(15)]


def test_window_means_skip_missing_values():
    series, means = np.array([[1.0, 2, np.nan, 6, 10]]), np.empty((2, 1, 3))
    ends, windows = np.array([1, 2, 4]), np.array([1, 4])
    compute_window_means(means, series, ends, windows, np.array([0.75]), np.empty((3, 5)))
    np.testing.assert_array_equal(means[:, 0], [[2, np.nan, 10], [1, np.nan, 6]])


def test_forecast_errors_equal_a_linear_filter():
    values, coefficients = generate_noise(60)[None], np.array([[0.5, -0.2, 0.1]])
    subtract_forecasts(errors := values.copy(), values, coefficients)
    assert errors[0] == pytest.approx(lfilter(np.r_[1, -coefficients[0]], 1, values[0]))


def test_tail_width_and_compression_of_a_known_extreme():
    statistics = np.r_[np.arange(100.0), 1e5][None, None]
    tails = Tails.fit(statistics, np.zeros(1), np.zeros(1), is_two_sided=False)
    width = 90 - 50 + 0.3 * (99 - 50)
    z = tails.compute_z(np.array([[[0, 50 + width, 1e5, np.nan]]]))
    assert z[0, 0] == pytest.approx([0, 1, 3, 0])


def test_subsequence_svm_is_certified_and_agrees_with_libsvm():
    points, queries = np.split(np.random.default_rng(0).standard_normal((230, 4)), [200])
    svm = SubsequenceSvm.fit(points, 1e-9)
    peer = OneClassSVM(nu=NU, gamma=svm.gamma, tol=1e-9).fit(points)
    expected = np.sqrt(-np.log(peer.score_samples(queries) / (NU * 200)) / svm.gamma)
    assert svm.certificate.converged
    assert svm.score_points(queries) == pytest.approx(expected, rel=1e-4)


def test_smoothing_moves_a_long_window_to_its_center():
    scores = ViewScores.create_unscored(600)
    scores.score[:], scores.window_terms[300:, 5] = 0, np.maximum(60 - abs(np.arange(300) - 148), 0)
    assert compute_smoothed_scores(scores).argmax() == pytest.approx(448 - 48, abs=1)


def test_reversed_cycle_without_dates_is_the_top_episode_and_is_explained(run_frame, read, ocsvm):
    values = generate_sawtooth(2000)
    values[1500:1550] = values[1500:1550][::-1]
    scores = run_frame(pl.DataFrame({"x": values}))
    top = read("out/tables/episodes.csv").sort("score").row(-1, named=True)
    assert "date" not in scores.columns
    assert 1495 <= top["peak"] <= 1555
    result = ocsvm("explain out --row 1549 --json")
    assert '"nearest_normal": [' in result.out


def test_broken_relation_is_named(run_frame):
    load = generate_noise(900)
    power = 2 * load + 0.05 * generate_noise(900, 1) + 0.5 * (np.arange(900) >= 800)
    scores = run_frame(pl.DataFrame({"load": load, "power": power}), SERIES)
    assert scores["flag"][800:].mean() > 0.95
    assert "what the other columns imply" in scores["reason"][850]


def test_spikes_of_one_sensor_among_many_are_flagged_and_named(run_frame):
    columns = {f"s{seed}": generate_noise(900, seed) for seed in range(60)}
    columns["s7"][indices := np.arange(300, 900, 60)] += 8
    reasons = run_frame(pl.DataFrame(columns), SERIES)["reason"].gather(indices)
    assert reasons.str.starts_with("s7 ").sum() >= 9


@pytest.mark.parametrize("is_blank", [np.arange(900) % 3 > 0, np.arange(900) < 550])
def test_sparse_or_late_sensor_is_scored_and_named(run_frame, is_blank):
    values = np.where(is_blank, np.nan, generate_noise(900) + 1000 * (np.arange(900) >= 800))
    scores = run_frame(create_sensor_frame(60, flow=generate_noise(900, 1), temp=values))[800:]
    assert scores.filter(~is_blank[800:])["reason"].str.starts_with("temp").all()
    assert scores.filter(is_blank[800:])["flag"].sum() <= 10


def test_dead_sensor_does_not_flag_its_related_column(run_frame):
    flow = generate_sawtooth(1200)
    pressure = 0.1 * flow + 0.01 * generate_noise(1200, 1)
    flow[900:] = np.nan
    assert run_frame(create_sensor_frame(60, f=flow, p=pressure))["flag"][900:].mean() < 0.1


def test_flags_stop_soon_after_an_outage(run_frame):
    values = generate_noise(3200) - 30 * (abs(np.arange(3200) - 2550) < 50)
    assert run_frame(create_sensor_frame(60, a=values))["flag"][2650:].mean() < 0.12


@pytest.mark.parametrize("depth", [5, 10])
def test_flags_do_not_fill_the_longest_window_after_a_mild_outage(run_frame, depth):
    values = generate_noise(4700) - depth * (abs(np.arange(4700) - 4050) < 50)
    assert run_frame(pl.DataFrame({"a": values}), SERIES)["flag"][4230:].mean() < 0.12


def test_discounts_of_a_persistent_term_and_of_a_finished_spike():
    history = np.zeros((8, 400), np.float32)
    history[5, 100:], history[0, 300] = 2.0, 11.0
    terms = discount_terms(history, np.array([110, 200, 300, 301]))
    assert terms[5] == pytest.approx([2.0, 0.8, 0.8, 0.4])


def test_relation_between_drifting_columns_is_watched(run_frame):
    load = generate_noise(900).cumsum()
    power = 2 * load + 0.1 * generate_noise(900, 1) + (np.arange(900) >= 800)
    scores = run_frame(pl.DataFrame({"load": load, "power": power}), SERIES)
    assert scores["flag"][800:].mean() > 0.95


def test_each_alert_has_a_reason_although_its_peak_may_not_be_flagged(run_frame, read):
    values = 50 + 10 * np.sin(2 * np.pi * np.arange(2000) / 37) + 0.5 * generate_noise(2000, 1)
    run_frame(pl.DataFrame({"a": values}), "alerts.false_alert_interval=300")
    reasons = read("out/tables/alerts.csv")["reason"]
    assert len(reasons) == 2
    assert reasons.null_count() == 0


def test_holiday_is_context_and_an_outage_is_not(run_frame):
    days = np.arange(900)
    is_holiday = days % 37 == 5
    orders = np.where(days % 7 < 5, 1000, 450) * (1 + 0.03 * generate_noise(900))
    orders[is_holiday], orders[800] = 200 + 10 * generate_noise(is_holiday.sum()), 200
    scores = run_frame(create_sensor_frame(86_400, orders=orders, is_holiday=is_holiday * 1))
    assert scores["score"].arg_max() == 800
    assert scores["flag"].filter(is_holiday).sum() <= 3


def test_daily_cycle_follows_the_local_clock(run_frame):
    times = pl.Series(generate_times(900, start="2024-03-01")).dt.replace_time_zone("UTC")
    times = times.dt.convert_time_zone("Europe/Berlin")
    values = 10 * times.dt.hour().is_between(8, 17).to_numpy() + 0.3 * generate_noise(900)
    frame = pl.DataFrame({"time": times.dt.to_string("%Y-%m-%dT%H:%M:%S%:z"), "a": values})
    assert run_frame(frame)["flag"][721:865].mean() < 0.15


def test_any_batching_and_a_model_file_give_the_same_bits(tmp_path):
    values = generate_sawtooth(2700) + 20 * (abs(np.arange(2700) - 2350) < 40)
    sparse = np.where(np.arange(2700) % 4 == 1, np.nan, generate_noise(2700, 1).cumsum())
    table = Table("x", {"a": values, "b": sparse}, is_ordered=True)
    config = Config(data={"path": ["x"]}, walk_forward={"accept_after": 50})
    expected = fit_pipeline(table, config).scored.predictions.scores
    pipeline, start = fit_pipeline(table.select_rows(slice(2200)), config).pipeline, 2200
    for stop in (2201, 2202, 2311, 2312, 2370, 2371, 2440, 2700):
        save_model(pipeline, tmp_path / "m")
        batch, options = table.select_rows(slice(start, stop)), ScoringOptions(config.threshold)
        scored = score_table(load_model(tmp_path / "m").pipeline, batch, options)
        assert scored.predictions.scores.score.tolist() == expected.score[start:stop].tolist()
        pipeline, start = scored.pipeline, stop


def test_undated_file_that_has_grown_keeps_its_rows(run_frame, fit_frame, score_frame):
    frame = pl.DataFrame({"x": generate_sawtooth(700)})
    expected = run_frame(frame)["score"]
    fit_frame(frame[:600])
    assert score_frame(frame)["score"].equals(expected)
    assert score_frame(frame[600:])["score"].equals(expected[600:])


@pytest.mark.parametrize(
    "values",
    [
        np.zeros(600),
        np.full(600, 1e300),
        1e-300 * generate_noise(600),
        np.where(np.arange(600) == 400, 1e300, generate_noise(600)),
        np.where(np.arange(600) % 200 == 5, np.inf, generate_noise(600)),
        np.where(np.arange(600) < 590, np.nan, 1.0),
        generate_noise(6),
    ],
)
def test_degenerate_column_gets_scores_without_a_warning(values):
    columns = {"a": values, "b": generate_noise(len(values), 1)}
    for names in ("a", "ab")[bool(np.isnan(values[0])) :]:
        table = Table("x", {name: columns[name] for name in names}, generate_times(len(values)))
        scored = fit_pipeline(table, Config(data={"path": ["x"]})).scored
        assert np.isfinite(scored.predictions.scores.score[-5:]).all()
