"""Alerts through the commands and Python: agreement, exit statuses, known events and reports."""

import io
import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import ocsvm_cli
from ocsvm_cli.report.run_view import RunView
from ocsvm_cli.storage.run_directory import read_results

ROW = pl.int_range(pl.len())


def run_rows(rows, **overrides):
    rows.write_csv("all.csv")
    return ocsvm_cli.run("all.csv", {"baselines": [], **overrides})


@pytest.fixture
def troubled(readings):
    """The fault of `readings`, an hour without rows, and then a dead sensor."""
    return readings.with_columns(temp=pl.when(ROW < 270).then("temp")).filter(
        ~ROW.is_between(180, 239)
    )


def test_alerts_agree_in_run_score_inspect_and_python(troubled, ocsvm):
    run = run_rows(pl.concat([pl.read_csv("train.csv"), troubled]))
    silences = run.tables["alerts"].filter(kind="no_data").select("start", "end", "columns")
    assert silences.rows() == [
        ("2024-01-01T14:44:00", "2024-01-01T15:39:00", "flow, temp"),
        ("2024-01-01T16:14:00", None, "temp"),
    ]
    model = ocsvm_cli.load_model("m")
    kinds = pl.concat([model.update(part) for part in troubled.iter_slices(9)])["alert"]
    assert kinds.to_list() == run.scores["alert"][700:].to_list()
    assert set(kinds[100:140]) == {"anomaly"}
    assert_frame_equal(model.alerts, run.model.alerts)
    troubled.write_csv("new.csv")
    scored = json.loads(ocsvm("score m new.csv --update --json --fail-if-alert", status=3).out)
    inspected = json.loads(ocsvm("inspect m --json").out)
    for alerts in (scored["alerts"], inspected["alerts"], run.summary["alerts"]):
        assert_frame_equal(pl.DataFrame(alerts, model.alerts.schema), model.alerts)


@pytest.mark.filterwarnings("ignore:The scored rows have drifted")
def test_overlapping_file_keeps_its_alerts(troubled):
    model = ocsvm_cli.load_model("m")
    expected = model.update(troubled)["alert"]
    assert model.score(troubled[90:])["alert"].to_list() == expected[90:].to_list()


@pytest.mark.filterwarnings("ignore:The scored rows have drifted")
def test_undated_alerts_are_numbered_from_the_first_training_row(readings):
    rows = pl.concat([pl.read_csv("train.csv"), readings[:120]]).drop("time")
    overrides = {"data.kind": "series", "alerts.false_alert_interval": 10_000}
    model = run_rows(rows[:700], **overrides).model
    for part in rows[700:].iter_slices(45):
        model.update(part)
    assert model.alerts["start"].to_list() == ["800"]
    rows[700:].write_csv("new.csv")
    ocsvm_cli.run("all.csv", overrides | {"data.test_path": "new.csv"}, out="out", report=False)
    assert RunView(read_results(Path("out"))).list_spans("alerts", "")[-1][:2] == (100, 119)
    assert_frame_equal(model.alerts, run_rows(rows, **overrides).model.alerts)


def test_correction_withdraws_an_alert(readings):
    model = ocsvm_cli.load_model("m")
    expected = model.score(readings[:50], {"alerts.false_alert_interval": 10**5})["alert"]
    glitch = readings[:50].with_columns(pl.col("flow") + 100 * (ROW == 48))
    model.update(glitch, {"alerts.false_alert_interval": 10**5})
    assert model.alerts["start"].to_list() == [readings["time"][48]]
    assert model.update(readings[45:50])["alert"].to_list() == expected[45:].to_list()
    assert model.alerts.is_empty()


def test_shift_stays_open_until_the_old_state_returns(generate_readings, readings, ocsvm):
    ocsvm("fit train.csv walk_forward.accept_after=100 --model m")
    rows = generate_readings(1100)[700:].with_columns(pl.col("flow") + 30 * ROW.is_between(20, 299))
    rows[:300].write_csv("fault.csv")
    scores = pl.read_csv(
        ocsvm("score m fault.csv --update --fail-if-flagged", status=3).out.encode()
    )
    assert scores["alert"][20:119].eq("anomaly").all()
    assert scores["flag"][150:].mean() < 0.2
    model = ocsvm_cli.load_model("m")
    assert model.alerts.filter(kind="shift")["start"].to_list() == [rows["time"][20]]
    assert "shift" not in model.update(rows[300:])["alert"][50:]
    assert "shift" in ocsvm("accept m").out
    assert ocsvm_cli.load_model("m").alerts.is_empty()


@pytest.mark.filterwarnings("ignore:The scored rows have drifted")
def test_accepted_anomaly_is_the_new_normal(readings):
    model, rows = ocsvm_cli.load_model("m"), readings.with_columns(pl.col("temp") + 30)
    model.update(rows[:60], {"alerts.false_alert_interval": "30d"})
    assert model.accept()["status"].to_list() == ["accepted"]
    kinds = model.update(rows[60:])["alert"]
    assert kinds[:40].count() == 0
    assert kinds[40] == "anomaly"  # the fault in `flow`


def test_interval_changes_alerts_but_not_scores(readings):
    model = ocsvm_cli.load_model("m")
    short, long = (model.score(readings, {"alerts.false_alert_interval": v}) for v in ("30m", "1y"))
    assert short["score"].to_list() == long["score"].to_list()
    assert short["alert"].count() > long["alert"].count() >= 40


def test_silence_is_stated_in_the_files_own_clock(generate_readings, readings):
    rows = generate_readings(600).with_columns(
        pl.col("time") + "+05:30", temp=pl.when(ROW < 590).then("temp")
    )
    assert (
        run_rows(rows).model.alerts.filter(kind="no_data")["start"][0]
        == "2024-01-01T09:54:00+05:30"
    )


def test_known_events_are_matched_with_alerts(troubled):
    times = troubled["time"]
    events = [
        (times[95], times[120]),
        ("2024-01-01T14:40:00", "2024-01-01T15:30:00"),
        (times[0], times[90]),
    ]
    pl.DataFrame(events, ["start", "end"], orient="row").write_csv("events.csv")
    overrides = {"data.events": "events.csv", "alerts.false_alert_interval": "1y"}
    table = run_rows(pl.concat([pl.read_csv("train.csv"), troubled]), **overrides).tables["events"]
    assert table.select("detected", "delay").rows() == [(1, 5), (1, 0), (0, None)]


def test_rows_without_any_value_are_silence(readings, ocsvm, monkeypatch):
    blank = readings[:30].with_columns(pl.when(ROW < 10).then(pl.col("flow", "temp")))
    alerts = run_rows(pl.concat([pl.read_csv("train.csv"), blank])).model.alerts
    assert alerts.filter(kind="no_data")["start"].to_list() == [readings["time"][14]]
    blank.write_csv("blank.csv")
    ocsvm("score m blank.csv --fail-if-flagged", status=2)
    assert "1 no_data" in ocsvm("score m blank.csv --fail-if-alert", status=3).err
    for option, status in (("--fail-if-flagged", 2), ("--fail-if-alert", 3)):
        monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(blank.write_csv().encode())))
        scores = pl.read_csv(ocsvm(f"score m - {option}", status=status).out.encode())
        assert (scores["date"].to_list(), scores["score"].count()) == (blank["time"].to_list(), 10)


def test_entity_without_values_is_listed(generate_readings, readings):
    rows = generate_readings(60)
    empty = rows.with_columns(pl.col("flow", "temp") * None, machine=pl.lit("B"))
    rows = pl.concat([rows.with_columns(machine=pl.lit("A")), empty])
    table = run_rows(rows, **{"data.entity": "machine"}).tables["entities"]
    assert table.select("entity", "rows", "status").row(1) == ("B", 0, "skipped: It has no values.")


@pytest.fixture
def machines(readings, generate_readings, ocsvm):
    """Fits `m` on three machines that report a second apart. Returns their next 40 minutes."""
    rows = pl.concat(
        generate_readings(140).with_columns(
            pl.col("time").str.head(-1) + str(index), machine=pl.lit(f"M{index}")
        )
        for index in range(3)
    ).sort("time")
    rows[:300].write_csv("train.csv")
    ocsvm("fit train.csv data.entity=machine --model m")
    return rows[300:].with_columns(flow=50.0 + ROW % 2 / 10, temp=20.0)


def test_each_entitys_last_row_counts(machines, ocsvm):
    machines[:3].with_columns(pl.col("flow") + 450 * (ROW == 0)).write_csv("now.csv")
    ocsvm("score m now.csv --fail-if-flagged", status=3)


def test_absent_entity_fails_the_job_until_it_has_stopped_for_good(machines, ocsvm):
    job, present = "score m now.csv threshold.rate=1e-6", machines.filter(pl.col("machine") != "M1")
    present[:2].write_csv("now.csv")
    assert "'M1'" in ocsvm(f"{job} --fail-if-flagged", status=2).err
    present[:20].write_csv("now.csv")
    ocsvm(f"{job} --fail-if-flagged --update")
    ocsvm(f"{job} --fail-if-alert", status=3)
    assert "no entity 'M7'" in ocsvm("accept m --entity M7", status=2).err
    assert "no_data" in ocsvm("accept m --entity M1").out
    assert "M1" not in ocsvm_cli.load_model("m").alerts["entity"]


@pytest.mark.parametrize("row_count", [1, 240])
def test_score_writes_a_report(troubled, ocsvm, read, row_count):
    troubled[:row_count].write_csv("new.csv")
    ocsvm("score m new.csv --report page --out s.csv")
    assert read("page/scores.csv").drop("smoothed_score").equals(read("s.csv"))
    assert ("no value of" in Path("page/report.html").read_text()) == (row_count > 1)
    assert "holds the input" in ocsvm("score m new.csv --report .", status=2).err


def test_table_has_no_alerts(write_rows, ocsvm):
    write_rows("table.csv", np.random.default_rng(0).standard_normal((60, 2)))
    ocsvm("fit table.csv --model t")
    assert ocsvm_cli.load_model("t").alerts.is_empty()
    for arguments in ("score t table.csv --fail-if-alert", "accept t", "watch t table.csv"):
        assert "of a table" in ocsvm(arguments, status=2).err
