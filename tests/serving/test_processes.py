"""`watch` and `score MODEL -` as real processes: signals, restarts and locks."""

import json
import os
import signal
import sys
from pathlib import Path

import polars as pl
import pytest

from ocsvm_cli.errors import InputError
from ocsvm_cli.files import hold_lock

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="POSIX signals and users")
UNPRIVILEGED_USER_ID = 65534


def count_rows(name):
    return Path(name).read_bytes().count(b"\n") - 1 if Path(name).exists() else 0


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM])
def test_stopped_stream_keeps_its_output_and_its_model(
    readings, start_command, wait_until, ocsvm, signal_number
):
    running = start_command("score m - --update --out s.csv")
    running.send_text(readings[:40].write_csv())
    wait_until(lambda: count_rows("s.csv") == 40)
    assert running.stop(signal_number) == 128 + signal_number
    assert json.loads(ocsvm("inspect m --json").out)["last_day"] == readings["time"][39]


def test_refit_survives_a_running_stream(readings, start_command, wait_until, ocsvm):
    running = start_command("score m - --update --out s.csv")
    running.send_text(readings[:40].write_csv())
    wait_until(lambda: count_rows("s.csv") == 40)
    ocsvm("fit train.csv threshold.rate=0.2 --model m")
    running.stop(signal.SIGTERM)
    assert json.loads(ocsvm("inspect m --json").out)["rate"] == 0.2


@pytest.mark.parametrize("resent_from", [0, 60])
def test_killed_watcher_of_a_pipe_writes_each_row_once(
    readings, start_command, wait_until, ocsvm, resent_from
):
    running = start_command("watch m - --out s.csv")
    running.send_text(readings[:60].write_csv())
    wait_until(lambda: count_rows("s.csv") == 60)
    assert "Another process is watching" in ocsvm("watch m train.csv", status=2).err
    running.stop(signal.SIGKILL)
    running = start_command("watch m - --out s.csv")
    running.send_text(readings[resent_from:130].write_csv())
    while running.read_event()["start"] != readings["time"][100]:
        pass
    assert running.stop(signal.SIGTERM) == 0
    scores = pl.read_csv("s.csv")
    assert scores["date"].to_list() == readings["time"][:130].to_list()
    assert scores["row"].to_list() == list(range(130))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("m absent.csv", "No such file"),
        ("m train.csv --out train.csv", "also an input"),
        ("m rows.parquet", "cannot be scored row by row"),
        ("m train.csv alerts.false_alert_interval=soon", "a duration such as"),
    ],
)
def test_watch_refuses_bad_usage(readings, ocsvm, arguments, message):
    readings.write_parquet("rows.parquet")
    assert message in ocsvm(f"watch {arguments}", status=2).err


def test_another_users_lock_file_can_be_locked(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    tmp_path.chmod(0o777)
    with hold_lock(lock_path := Path(".m.lock"), 0, "busy"):
        lock_path.chmod(0o444)
    user_id = os.geteuid()
    os.seteuid(user_id or UNPRIVILEGED_USER_ID)  # root may write to any file
    try:
        with hold_lock(lock_path, 0, "busy"), pytest.raises(InputError, match="busy"):
            hold_lock(lock_path, 0, "busy").__enter__()
    finally:
        os.seteuid(user_id)
