import os
import re
import subprocess
from contextlib import suppress

import polars as pl
import pytest
from rich.cells import cell_len
from rich.console import Console

from ocsvm_cli.cli import terminal
from ocsvm_cli.cli.table_layout import render_table
from ocsvm_cli.report.display_tables import build_display_table
from ocsvm_cli.report.run_tables import MAX_TERMINAL_ROWS, build_terminal_tables
from ocsvm_cli.report.run_view import RunView
from ocsvm_cli.storage.run_directory import Results


def test_run_on_small_terminal_ends_with_top_anomalies(command, crash_date, tmp_path):
    reader, writer = os.openpty()
    environment = os.environ | {"COLUMNS": "80", "LINES": "24", "TERM": "dumb"}
    words = [*command, "run", "prices.csv", "--no-report"]
    with subprocess.Popen(words, cwd=tmp_path, env=environment, stdout=writer):
        os.close(writer)
        output = b""
        with suppress(OSError):  # Linux raises it once the terminal is closed
            while chunk := os.read(reader, 4096):
                output += chunk
    os.close(reader)
    last_screen = output[output.index(b"The top anomalies") :].decode()
    assert max(map(len, last_screen.splitlines())) <= 80
    assert len(last_screen.splitlines()) < 24
    assert all(text in last_screen for text in (crash_date, "Close fell 12.0%", "Latest, "))


def test_overall_metrics_precede_those_by_kind_and_are_never_cut():
    kinds = [f"kind {index}" for index in range(2 * MAX_TERMINAL_ROWS)] + ["all"] * 3
    metrics = pl.DataFrame({"detector": "ocsvm", "kind": kinds, "recall": 0.5})
    summary = {"fit": {"solver": "exact"}, "data": {"dated": False, "kind": "table"}}
    run = RunView(Results(summary, pl.DataFrame({"score": 0.0, "flag": 0}), {"metrics": metrics}))
    overall, by_kind = build_terminal_tables(run, only_sweeps=False)
    assert overall.rows == [("One-Class SVM", "50.0%")] * 3
    assert 2 * by_kind.row_count == by_kind.total_row_count == 2 * MAX_TERMINAL_ROWS


def test_run_counts_hits_and_false_alarms_and_defines_each_metric_once(ocsvm, read, labelled):
    output = ocsvm("run labelled.csv sweep.nu=.3,.6 --out r --no-report").out
    flags, labels = read("r/scores.csv")["flag"], read("labelled.csv")["label"]
    hit_count, false_count = flags.dot(labels), flags.dot(1 - labels)
    assert f"found {hit_count} of the {labels.sum()} labelled anomalies" in output
    assert f"with {false_count} false alarm" in output
    assert output.count("AUC: the chance") == output.count("Recall: the fraction") == 1
    assert f"The top anomalies (10 of {flags.sum()} rows)" in output


@pytest.mark.parametrize("command", ["fit labelled.csv --model m", "run labelled.csv --no-report"])
def test_default_output_has_features_and_no_solver_terms(ocsvm, labelled, command):
    result = ocsvm(command)
    assert "uses 3 features: 'x1', 'x2', 'x3'" in result.out + result.err
    assert not re.search("[νγρ]|KKT|duality|ertified|objective", result.out + result.err)


@pytest.mark.parametrize("width", [50, 80, 120])
@pytest.mark.parametrize("last_heading", ["reason", "error"])
def test_wide_table_fits_terminal_without_breaking_values(width, last_heading):
    headings = ["detector", "start", *["average precision"] * 7, last_heading]
    values = ["温度", "2020-03-09T10:26:08", *(f"0.123{index}" for index in range(7))]
    lines = render_table(headings, [[*values, "high " * 30]], Console(width=width))
    assert max(map(cell_len, lines)) <= width
    words = " ".join(lines).split()
    assert {*values, "precision"} <= set(words)
    assert words.count("high") == 30


def test_table_prints_control_characters_and_markup_as_text(capsys):
    frame = pl.DataFrame({"[red]a": ["\x1b[2J"], "reason": ["[bold]b\x07"]})
    terminal.print_display_table(build_display_table("top_anomalies", frame))
    lines = capsys.readouterr().out.splitlines()
    assert (lines[2].split(), lines[4].split()) == (
        ["[red]a", "reason"],
        [r"\x1b[2J", r"[bold]b\x07"],
    )
