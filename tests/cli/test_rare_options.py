"""Outputs that only a terminal, or a particular combination of options, produces."""

import os
import pty
import subprocess
from contextlib import suppress
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from scipy.stats import false_discovery_control

from tests.timeseries.generators import create_sensor_frame, generate_noise, generate_prices


@pytest.fixture
def write_entities(write_rows):
    """Writes 300 rows for each of the entities a and b. The last ones get `shifts` in x1."""

    def write_file(name, seed, shifts=()):
        rows = np.random.default_rng(seed).standard_normal((600, 2))
        rows[600 - len(shifts) :, 0] += shifts
        write_rows(name, rows, site=np.repeat(["a", "b"], 300))

    return write_file


def run_in_terminal(arguments):
    primary, secondary = pty.openpty()
    with subprocess.Popen(arguments, stdout=secondary, stderr=secondary) as process:
        os.close(secondary)
        output = b""
        with suppress(OSError):  # Linux raises it once the process has closed the terminal
            while chunk := os.read(primary, 4096):
                output += chunk
    os.close(primary)
    assert process.returncode == 0, output
    return output.decode()


def test_score_prints_a_table_to_a_terminal(ocsvm, command, labelled):
    ocsvm("fit labelled.csv --model m")
    output = run_in_terminal([*command, "score", "m", "labelled.csv"])
    assert "The top anomalies" in output
    assert f"x2 high at {labelled[-1, 1]:.3g}" in output
    assert "row,score" not in output


def test_false_discovery_rate_holds_over_all_entities(ocsvm, read, write_entities):
    write_entities("train.csv", 0)
    write_entities("new.csv", 1, np.linspace(6, 9, 40))
    ocsvm("fit train.csv data.entity=site model.trim=0 --model m")
    ocsvm("score m new.csv threshold.fdr=0.1 --out scores.csv")
    scores = read("scores.csv")
    expected = false_discovery_control(scores["p_value"]) <= 0.1
    assert expected[-40:].all()
    np.testing.assert_array_equal(scores["flag"], expected)
    np.testing.assert_array_equal(scores["reason"].is_not_null(), expected)


def test_drift_of_one_entity_names_its_column(ocsvm, write_entities):
    write_entities("train.csv", 0)
    write_entities("new.csv", 1, np.full(300, 4.0))
    ocsvm("fit train.csv data.entity=site --model m")
    assert "most in 'x1':" in ocsvm("score m new.csv --out scores.csv").err
    assert "--json has their certificates" in ocsvm("inspect m").out


def test_baselines_follow_the_reporting_period_and_the_false_discovery_rate(ocsvm, read):
    prices = generate_prices(600).drop("Volume")
    prices.write_csv("prices.csv")
    start = prices[500, 0]
    ocsvm(f"run prices.csv data.start={start} threshold.fdr=0.1 --out r --no-report")
    assert read("r/scores.csv").height == 100
    assert read("r/tables/alarms_by_year.csv")[-1, "days"] == 100


def test_init_writes_the_features_of_prices(ocsvm, read):
    generate_prices(300).write_csv("prices.csv")
    ocsvm("init prices.csv")
    assert "price_move" in Path("config.yaml").read_text()
    ocsvm("run --out configured --no-report")
    ocsvm("run prices.csv --out direct --no-report")
    assert read("configured/scores.csv").equals(read("direct/scores.csv"))


def test_explain_scores_a_test_row_of_a_series_again(ocsvm):
    prices = generate_prices(400).drop("Volume")
    prices[:350].write_csv("train.csv")
    prices[350:].write_csv("new.csv")
    ocsvm("run train.csv data.test_path=new.csv baselines=[] --out r --no-report")
    result = ocsvm("explain r --row 20")
    assert "Close change" in result.out
    assert "Only the stored results" not in result.err


@pytest.mark.parametrize(
    ("arguments", "figure"),
    [
        ("run two.csv solver.name=line_search threshold.rule=boundary model.gamma=0.5", "trace"),
        ("sweep two.csv --param nu --values .2,.5 --param gamma --values .1,1", "sweep_nu_gamma"),
        ("score m two.csv --out scores.csv", "boundary"),
    ],
)
def test_report_has_the_figure(ocsvm, write_rows, arguments, figure):
    write_rows("two.csv", np.random.default_rng(0).standard_normal((150, 2)))
    ocsvm("fit two.csv --model m")
    ocsvm(arguments, "--report r" if arguments.startswith("score") else "--out r")
    assert Path(f"r/figures/{figure}.png").read_bytes().startswith(b"\x89PNG")


def test_dated_model_of_plain_values_scores_undated_rows(ocsvm, read):
    flow = generate_noise(600) + np.where(np.arange(600) >= 595, 30, 0)  # an alert stays open
    create_sensor_frame(flow=flow).write_csv("train.csv")
    pl.DataFrame({"flow": [0.1, 12.0, -0.2]}).write_csv("new.csv")
    ocsvm("run train.csv data.test_path=new.csv --out r", Path("features=[{column: flow}]"))
    assert read("r/scores.csv")["flag"].to_list() == [0, 1, 0]
    assert "flow high at 12" in ocsvm("explain r --row 1").out
    ocsvm("score r/model.ocsvm new.csv --out scores.csv --report daily")
    assert read("daily/scores.csv")["flag"].to_list() == [0, 1, 0]
    assert "Row 1 is flagged" in ocsvm("explain daily --row 1").out


def test_sweep_of_a_key_without_default_values_asks_for_some(ocsvm, labelled):
    assert "--values" in ocsvm("sweep labelled.csv --param solver.tol --no-report", status=2).err
