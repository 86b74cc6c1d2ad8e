import json
import os
import re
import resource
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from ocsvm_cli import __version__

ROOT = Path(__file__).parent.parent.parent


def test_a_file_with_no_options(ocsvm, read, labelled):
    result = ocsvm("run labelled.csv --out r --no-report")
    assert "as threshold.rate is 5%" in result.out
    assert "\x1b" not in result.out + result.err
    scores, summary = read("r/scores.csv"), read("r/summary.json")
    assert scores.columns == [
        "row",
        "score",
        "margin",
        "p_value",
        "level",
        "flag",
        "reason",
        "input_row",
    ]
    assert summary["data"]["features"] == ["x1", "x2", "x3"]
    assert summary["metrics"]["ocsvm"]["auc"] > 0.98
    assert scores["flag"].equals((scores["p_value"] <= 0.05).cast(int))
    assert scores["reason"].is_not_null().equals(scores["flag"] == 1)
    assert scores["reason"][-1].startswith(f"x2 high at {labelled[-1, 1]:.3g} (nearest normal ")


def test_init_writes_a_config_that_gives_the_defaults(ocsvm, read, labelled):
    ocsvm("init labelled.csv")
    assert "using config.yaml" in ocsvm("run --out configured --no-report").err
    ocsvm("run labelled.csv --out direct --no-report")
    assert read("configured/scores.csv").equals(read("direct/scores.csv"))
    assert "exists already" in ocsvm("init labelled.csv", status=2).err


def test_scoring_matches_columns_by_name_and_keeps_every_line(ocsvm, read, labelled):
    ocsvm("fit labelled.csv --model m")
    ocsvm("score m labelled.csv --out whole.csv")
    frame = read("labelled.csv")
    frame[5, "x1"] = frame[5, "x2"] = frame[5, "x3"] = None
    frame.select("x3", "x1", "label", "x2").write_csv("shuffled.csv")
    ocsvm("score m shuffled.csv --out holed.csv")
    whole, incomplete = read("whole.csv"), read("holed.csv")
    assert incomplete.row(5) == (5, *[None] * 6, 5)
    np.testing.assert_array_equal(incomplete["score"].drop_nulls(), np.delete(whole["score"], 5))
    frame.drop("x2").write_csv("lacking.csv")
    assert "'x2'" in ocsvm("score m lacking.csv", status=2).err


def test_the_threshold_changes_without_a_refit(ocsvm, write_rows):
    rng = np.random.default_rng(0)
    write_rows("train.csv", rng.standard_normal((1500, 3)))
    write_rows("new.csv", np.vstack([rng.standard_normal((1000, 3)), rng.normal(7, 1, (50, 3))]))
    ocsvm("fit train.csv --model m")

    def read_flags(override):
        return pl.read_csv(
            ocsvm(f"score m new.csv {override}").out.encode(), infer_schema_length=None
        )["flag"]

    assert 2 <= read_flags("threshold.rate=0.01")[:1000].sum() <= 20
    controlled = read_flags("threshold.fdr=0.1")
    assert controlled[1000:].sum() == 50
    assert controlled[:1000].sum() <= 12
    assert "needs new rows" in ocsvm("score m train.csv threshold.fdr=0.1", status=2).err
    assert "ocsvm fit" in ocsvm("score m new.csv model.nu=0.1", status=2).err


def test_an_exact_fit_that_stops_short_is_status_1(ocsvm, read, labelled):
    short = "labelled.csv model.nu=0.1 model.gamma=1 solver.max_iter=1"
    assert "Not converged" in ocsvm(f"run {short} --out r --no-report", status=1).out
    assert read("r/summary.json")["fit"]["converged"] is False
    ocsvm(f"fit {short} --model m", status=1)
    assert not Path("m").exists()


def test_json_for_scripts(ocsvm, labelled):
    fit = json.loads(ocsvm("fit labelled.csv --model m --json").out)["fit"]
    assert json.loads(ocsvm("inspect m --json").out)["boundaries"][0]["rho"] == fit["rho"]
    assert json.loads(ocsvm("run labelled.csv --json --no-report").out)["fit"] == fit
    assert json.loads(ocsvm("score m labelled.csv --json").out)["latest"]["row"] == 311
    assert "x1, x2, x3" in ocsvm("inspect m").out
    assert ocsvm("--version").out == f"ocsvm {__version__}\n"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("run nowhere.csv", "nowhere.csv does not exist"),
        ("run valley nu", "KEY=VALUE"),
        ("run valley model.nu=5", "at most 1"),
        ("score nowhere labelled.csv", "nowhere: No such file"),
        ("score labelled.csv labelled.csv", "not an ocsvm model file"),
        ("report .", "run.json"),
        ("sweep --param gama", "Did you mean model.gamma"),
        ("run labelled.csv walk_forward.window=50", "needs a time series"),
        ("run labelled.csv preprocess.pca=9", "3 features"),
    ],
)
def test_bad_usage_is_status_2(ocsvm, labelled, arguments, message):
    assert message in ocsvm(arguments, status=2).err


def test_users_text_stays_text_in_the_terminal_and_in_spreadsheets(
    ocsvm, read, write_rows, labelled
):
    write_rows("rows.csv", labelled, ["[bold]a", "=cmd()", "b\x1b[2J"])
    result = ocsvm("run rows.csv --out r --no-report")
    assert "=cmd() high" in result.out
    assert "\x1b" not in result.out + result.err
    reasons = read("r/scores.csv")["reason"].drop_nulls()
    assert reasons[-1].startswith("'=cmd() high")
    assert not reasons.str.starts_with("=").any()


@pytest.mark.parametrize(
    ("arguments", "libraries"),
    [
        ("--help", "numpy|polars|pydantic|numba"),
        ("fit labelled.csv --model m", "sklearn|matplotlib"),
        ("score r/model.ocsvm labelled.csv", "sklearn|matplotlib|ocsvm_cli.timeseries.learner"),
        ("run labelled.csv --no-report", "sklearn|matplotlib|ocsvm_cli.timeseries.learner"),
        ("inspect r/model.ocsvm", "numba|sklearn|matplotlib"),
        ("export r/model.ocsvm", "numba|sklearn|matplotlib"),
        ("init labelled.csv", "numba|sklearn|matplotlib"),
        ("compare r r", "numba|sklearn|matplotlib"),
    ],
)
def test_command_does_not_import_unneeded_libraries(ocsvm, command, labelled, arguments, libraries):
    ocsvm("run labelled.csv --out r --no-report")
    line = [sys.executable, "-X", "importtime", *command[1:], *arguments.split()]
    imports = subprocess.run(line, capture_output=True, text=True, check=True).stderr
    assert "typer" in imports
    assert not re.search(rf"\| +({libraries})$", imports, re.MULTILINE)


def test_score_with_a_split_equals_the_run(ocsvm, read, labelled):
    ocsvm("run labelled.csv data.split.train=0.6 --out r --no-report")
    ocsvm("score r/model.ocsvm labelled.csv data.split.train=0.6 --out test.csv")
    ocsvm("score r/model.ocsvm labelled.csv --out all.csv")
    assert read("test.csv").equals(read("r/scores.csv"))
    assert read("test.csv").height < read("all.csv").height == len(labelled)


def test_ctrl_c_is_status_130_and_leaves_no_finished_run(ocsvm, command):
    long = "run valley synthetic.groups.calm.rows=200000 model.gamma=500 --out r"
    with subprocess.Popen([*command, *long.split()], stderr=subprocess.PIPE, text=True) as process:
        while process.poll() is None and not Path("r/config.yaml").exists():
            time.sleep(0.02)
        process.send_signal(signal.SIGINT)
        assert "Traceback" not in process.communicate(timeout=60)[1]
    assert process.returncode == 130
    assert "did not finish" in ocsvm("report r", status=2).err


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ("synthetic.groups.calm.rows=10000000000", "at most 20,000,000"),
        ("synthetic.groups.calm.rows=100000 solver.name=line_search", "exact"),
        ("sweep.nu={start:1e-3,stop:1,count:1000000000}", "at most 100,000"),
    ],
)
def test_a_limit_is_refused_under_a_cap_on_memory_and_time(command, tmp_path, overrides, message):
    def limit_resources():
        resource.setrlimit(resource.RLIMIT_DATA, (3 * 2**30,) * 2)
        resource.setrlimit(resource.RLIMIT_CPU, (30, 30))

    line = [*command, "run", "valley", *(word.replace(":", ": ") for word in overrides.split())]
    result = subprocess.run(
        line, capture_output=True, text=True, cwd=tmp_path, preexec_fn=limit_resources
    )
    assert (result.returncode, message in result.stderr) == (2, True), result.stderr


def test_the_manuals_page_of_keys_is_current(ocsvm):
    assert ocsvm("schema --markdown").out == (ROOT / "docs/config-keys.md").read_text()
    assert "model" in json.loads(ocsvm("schema").out)["properties"]


def test_output_that_cannot_hold_greek_letters_is_no_failure(command, labelled, tmp_path):
    words = [*command, "run", "valley_projected_gradient", "--no-report"]
    environment = os.environ | {"PYTHONIOENCODING": "cp1252"}
    done = subprocess.run(words, cwd=tmp_path, env=environment, capture_output=True)
    assert done.returncode == 0
    assert rb"\u03c1" in done.stdout


@pytest.mark.parametrize("arguments", ["score m labelled.csv", "export m", "schema"])
@pytest.mark.parametrize("unbuffered", ["1", ""])
def test_short_write_to_standard_output_is_status_2(
    ocsvm, command, labelled, arguments, unbuffered
):
    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))

    ocsvm("fit labelled.csv --model m")
    ocsvm("score m labelled.csv")  # fills the cache of compiled code, which the limit would cut
    environment = os.environ | {"PYTHONUNBUFFERED": unbuffered, "PYTHONDONTWRITEBYTECODE": "1"}
    with Path("output").open("wb") as output:
        process = subprocess.run(
            [*command, *arguments.split()],
            stdout=output,
            stderr=subprocess.PIPE,
            text=True,
            env=environment,
            preexec_fn=limit_file_size,
        )
    assert process.returncode == 2
    assert process.stderr.endswith("Error: Cannot write the output: File too large.\n")
