"""No look-ahead, and the bounded state of a walk forward."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from ocsvm_cli.storage.model_file import load_model
from tests.timeseries.generators import create_sensor_frame, generate_noise, generate_prices

WALK = "walk_forward.window=120 walk_forward.refit_every=20"


def generate_faulty_sensors(row_count, seed):
    """A cycle with a lasting step, a random walk with missing values, and a category."""
    rng, indices = np.random.default_rng(seed), np.arange(row_count)
    cycle = 5 * np.sin(indices * np.pi / 12) + generate_noise(row_count, seed + 1)
    drift = np.where(rng.random(row_count) < 0.05, np.nan, generate_noise(row_count, seed).cumsum())
    step = 20 * (np.abs(indices - rng.integers(300, row_count)) < 40)
    return create_sensor_frame(a=cycle + step, b=drift, mode=rng.choice(["on", "off"], row_count))


@pytest.mark.parametrize(
    ("seed", "overrides"),
    [(0, ""), (1, "threshold.adaptive=true"), (2, "walk_forward.growing=true model.gamma=0.5")],
)
@pytest.mark.parametrize("generate", [generate_prices, generate_faulty_sensors])
def test_changed_or_removed_later_rows_change_no_earlier_result(
    run_frame, generate, seed, overrides
):
    frame, cut = generate(640, seed), int(np.random.default_rng(seed).integers(500, 620))
    expected = run_frame(frame, overrides, "whole")[:cut].drop("smoothed_score")
    assert expected["flag"].sum() > 0
    changed = pl.concat([frame[:cut], frame[cut:].with_columns(pl.col(pl.Float64) * 3 - 400)])
    for name, other in {"changed": changed, "removed": frame[:cut]}.items():
        actual = run_frame(other, overrides, name)[:cut].drop("smoothed_score")
        assert_frame_equal(actual, expected, rel_tol=1e-9, abs_tol=0)


@pytest.mark.parametrize("overrides", ["", "threshold.adaptive=true"])
@pytest.mark.parametrize("generate", [generate_prices, generate_faulty_sensors])
def test_updates_of_any_size_equal_the_walk(run_frame, fit_frame, score_frame, generate, overrides):
    frame = generate(680, 3)
    expected = run_frame(frame, overrides).drop("row", "input_row", "smoothed_score")
    fit_frame(frame[:520], overrides)
    for start, stop in [(520, 521), (521, 522), (515, 600), (600, 603), (0, 660), (660, 680)]:
        scores = score_frame(frame[start:stop], "--update").drop("row", "input_row")
        assert scores.rows() == [pytest.approx(row) for row in expected[start:stop].rows()]


def test_update_keeps_anomalies_that_are_older_than_the_log(run_frame, fit_frame, score_frame):
    frame = create_sensor_frame(
        1, power=generate_noise(4750) + 40 * (np.arange(4750) % 1200 >= 700)
    )
    expected = run_frame(frame)[3000:]
    fit_frame(frame[:3000])
    assert score_frame(frame[3000:])["p_value"].equals(expected["p_value"])
    assert expected["flag"][-200:].mean() == 1


def test_window_sets_the_unscored_rows(run_frame):
    assert run_frame(generate_prices(260), WALK)["score"].null_count() == 20 + 120


def test_short_file_is_scored_out_of_fold_with_a_note(run_frame, read):
    scores = run_frame(generate_prices(260))
    assert scores["score"].null_count() == 20
    assert scores["flag"].sum() == pytest.approx(12, abs=1)
    assert any("uses later rows" in note for note in read("out/summary.json")["notes"])


def test_model_size_does_not_grow_with_the_history(fit_frame, tmp_path):
    sizes = []
    for row_count in (7000, 14_000):
        fit_frame(generate_prices(row_count), "walk_forward.refit_every=1000")
        sizes.append((tmp_path / "m").stat().st_size)
    assert load_model(tmp_path / "m").pipeline.member.history.walk.memory.row_count == 14_000 - 20
    assert sizes[1] < 1.1 * sizes[0]
