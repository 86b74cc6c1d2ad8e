"""The watcher's events, scores and saved state, stepped in this process."""

import errno
import os
import time
from pathlib import Path

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import ocsvm_cli
from ocsvm_cli.errors import InputError
from ocsvm_cli.pipeline import MergeMode
from ocsvm_cli.serving import line_sources
from ocsvm_cli.serving.following import iter_pipe_scores
from ocsvm_cli.serving.shared_model import SharedModel
from ocsvm_cli.serving.streams import StreamScorer
from ocsvm_cli.serving.watcher import Watcher


class CrashError(BaseException):
    """Ends a watcher without any clean-up, as SIGKILL does."""


@pytest.fixture
def watch(readings, monkeypatch):
    """Runs a watcher of live.csv that does each of `actions` between two reads."""
    monkeypatch.setattr(line_sources, "POLL_SECONDS", 0)
    Path("live.csv").write_text(readings.clear().write_csv())

    def run_watcher(*actions, out="s.csv"):
        model, steps = SharedModel(Path("m")), iter([None, *actions, None, None])
        stream = StreamScorer(model.load_pipeline(), {}, MergeMode.UPDATE, "live.csv")

        def do_next_action():
            action = next(steps, "stop")
            if isinstance(action, pl.DataFrame):
                action = action.write_csv(include_header=False)
            elif callable(action):
                action = action() and None
            if action not in (None, "stop", 0):
                with Path("live.csv").open("a") as file:
                    file.write(action)
            return action == "stop"

        watcher = Watcher(model, stream, None, Path(out), Path("m.prom"))
        for event in watcher.iter_events(do_next_action, run_watcher.warnings.append):
            run_watcher.events.append(event)

    run_watcher.events, run_watcher.warnings = [], []
    return run_watcher


def crash():
    raise CrashError


def assert_equals_batch(readings, model_bytes, dropped_columns=()):
    Path("original").write_bytes(model_bytes)
    expected = ocsvm_cli.load_model("original").score(readings)
    actual = pl.read_csv("s.csv", schema=expected.schema)
    assert_frame_equal(actual.drop(dropped_columns), expected.drop(dropped_columns))


def list_changes(events, kind="anomaly"):
    return [(each["event"], each["start"], each["end"]) for each in events if each["kind"] == kind]


@pytest.mark.parametrize("batch_size", [300, 7])
def test_events_and_scores_equal_those_of_a_run(watch, readings, model_bytes, batch_size):
    watch(*readings.iter_slices(batch_size))
    assert_equals_batch(readings, model_bytes)
    readings.write_csv("new.csv")
    alerts = ocsvm_cli.run("train.csv", {"data.test_path": "new.csv"}).tables["alerts"]
    assert readings["time"][100] in alerts["start"]
    closed = [each for each in watch.events if each.pop("event") == "closed"]
    assert_frame_equal(pl.DataFrame(closed, alerts.schema), alerts.filter(status="closed"))
    assert len(watch.events) == alerts.height + len(closed)


@pytest.mark.parametrize("batch_size", [300, 25])
def test_shift_is_a_change_of_the_same_alert(watch, readings, ocsvm, batch_size):
    ocsvm("fit train.csv walk_forward.accept_after=80 --model m")
    rows = readings.with_columns(pl.col("temp") + 30 * pl.int_range(pl.len()).is_between(10, 199))
    watch(*rows.with_columns(flow=readings["flow"] % 30 + 30).iter_slices(batch_size))
    events = [(e["event"], e["kind"]) for e in watch.events if e["start"] == rows["time"][10]]
    assert events == [("opened", "anomaly"), ("changed", "shift"), ("closed", "shift")]


def test_clean_restart_repeats_no_event(watch, readings, model_bytes):
    watch(readings[:110])
    watch(readings[110:])
    assert_equals_batch(readings, model_bytes)
    changes = [c[0] for c in list_changes(watch.events) if c[1] == readings["time"][100]]
    assert changes == ["opened", "closed"]


@pytest.mark.parametrize("rename_count", range(6))
def test_crash_at_any_step_of_a_save_keeps_each_row_once(
    watch, readings, model_bytes, monkeypatch, rename_count
):
    replace, renames = Path.replace, []

    def replace_or_crash(path, target):
        if "prom" not in str(target):
            renames.append(target)
            if len(renames) > rename_count + 1:
                crash()
        return replace(path, target)

    with monkeypatch.context() as patch, pytest.raises(CrashError):
        patch.setattr(Path, "replace", replace_or_crash)
        watch(readings[:50], readings[50:105], readings[105:120], crash)
    read_count = pl.read_csv("live.csv").height
    watch(readings[read_count:])
    assert_equals_batch(readings, model_bytes)
    assert ("opened", readings["time"][100], None) in list_changes(watch.events)


def test_repeated_timestamp_after_a_restart_is_a_new_row(watch, readings, model_bytes):
    rows = readings[:40].with_columns(time=readings["time"].gather([*range(20), *range(19, 39)]))
    watch(rows[:20])
    watch(rows[20:])
    assert_equals_batch(rows, model_bytes)


def test_blank_rows_open_an_alert_and_get_no_line(watch, readings):
    watch(readings[:10], readings[10:30].with_columns(flow=None, temp=None))
    assert list_changes(watch.events, "no_data") == [("opened", "2024-01-01T11:54:00", None)]
    assert pl.read_csv("s.csv").height == 10


def test_rotation_with_a_new_header(watch, readings, model_bytes):
    def rotate():
        Path("live.csv").rename("live.csv.1")
        readings[60:].write_csv("live.csv")

    watch(readings[:60], rotate)
    assert_equals_batch(readings, model_bytes)


def test_training_rows_and_bad_rows_are_skipped(watch, readings, model_bytes):
    Path("live.csv").write_text(Path("train.csv").read_text())
    watch(readings[:9], "2024-01-01T11:48:30,oops,1\n", readings[9:])
    assert_equals_batch(readings, model_bytes, ["input_row"])
    assert "live.csv, line 711" in watch.warnings[-1]
    assert 'ocsvm_rows_total{model="m",result="skipped"} 1.0' in Path("m.prom").read_text()


def test_silence_is_noticed_by_the_wall_clock(watch, readings, monkeypatch):
    clock = time.time

    def skip_an_hour():
        monkeypatch.setattr(time, "time", lambda: clock() + 3600)

    watch(readings[:10], skip_an_hour)
    assert list_changes(watch.events, "no_data") == [("opened", "2024-01-01T11:54:00", None)]
    assert 'kind="no_data",model="m"} 1.0' in Path("m.prom").read_text()
    watch(readings[70:80])
    closed = ("closed", "2024-01-01T11:54:00", "2024-01-01T12:49:00")
    assert list_changes(watch.events, "no_data")[1:] == [closed]


def test_refit_takes_effect_and_is_not_overwritten(watch, readings, ocsvm):
    def refit():
        ocsvm("fit train.csv threshold.rate=0.2 --model m")

    watch(readings[:20], refit, readings[20:40])
    assert pl.read_csv("s.csv")["level"].to_list() == [0.05] * 20 + [0.2] * 20
    scores = ocsvm_cli.load_model("m").score(readings[40:41])
    assert scores.select("level", "alert").row(0) == (0.2, None)
    assert not list_changes(watch.events, "no_data")


def test_accept_takes_effect_and_is_not_overwritten(watch, readings, ocsvm):
    readings = readings.with_columns(temp=None)
    watch(readings[:20], readings[20:30], lambda: ocsvm("accept m"), readings[30:60])
    statuses = [each["status"] for each in watch.events if each["kind"] == "no_data"]
    assert statuses == ["open", "accepted"]
    assert "no_data" not in ocsvm_cli.load_model("m").alerts["kind"]


@pytest.mark.parametrize("full_file", ["m", "/dev/full"])
def test_full_disk_leaves_a_whole_model(watch, readings, model_bytes, monkeypatch, full_file):
    def raise_disk_full(*_, **__):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    def fill_disk():
        if full_file == "m":
            monkeypatch.setattr("numpy.lib.format.write_array_header_1_0", raise_disk_full)
        else:
            Path("s.csv").unlink()
            Path("s.csv").symlink_to(full_file)

    watch(readings[:5])
    saved = Path("m").read_bytes()
    with pytest.raises(InputError, match=r"Cannot write (m|.*s\.csv): No space left"):
        watch(fill_disk, readings[5:20])
    assert Path("m").read_bytes() == saved != model_bytes


def test_foreign_file_is_not_appended_to(watch, readings):
    content = Path("train.csv").read_text()
    with pytest.raises(InputError, match="has other columns"):
        watch(readings[:5], out="train.csv")
    assert Path("train.csv").read_text() == content


def test_stop_discards_half_a_line_of_a_pipe(readings):
    content, stops = readings[:3].write_csv().encode(), iter([False, True, True])
    stream = StreamScorer(SharedModel(Path("m")).load_pipeline(), {})
    frames = iter_pipe_scores(iter([content[:-3]]), stream, None, lambda: next(stops))
    assert pl.concat(frames)["date"].to_list() == readings["time"][:2].to_list()
