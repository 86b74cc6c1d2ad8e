import json
import shutil
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from ocsvm_cli.storage.migrations.format1_run import migrate_format1_tables

FIXTURES = Path(__file__).parent.parent / "fixtures"
RUN = "run labelled.csv model.gamma=0.3 sweep.nu=.3,.6 --no-report"


@pytest.fixture
def run_directory(ocsvm, labelled):
    ocsvm(f"{RUN} --out r")


def shift_cell(path, column, change):
    """Add `change` to the second row of `column`."""
    table = pl.read_csv(path, infer_schema_length=None)
    table.with_columns(pl.col(column) + change * (pl.int_range(pl.len()) == 1)).write_csv(path)


def test_check_moved_run_on_all_threads_is_reproduced(ocsvm, run_directory, monkeypatch):
    Path("elsewhere").mkdir()
    for name in ("r", "labelled.csv"):
        shutil.move(name, "elsewhere")
    monkeypatch.delenv("OCSVM_THREADS")
    assert "is reproduced" in ocsvm("check elsewhere/r").out


def test_check_changed_summary_names_the_value(ocsvm, read, run_directory):
    summary = read("r/summary.json")
    summary["metrics"]["ocsvm"]["auc"] -= 1e-4
    Path("r/summary.json").write_text(json.dumps(summary))
    lines = ocsvm("check r", status=1).out.splitlines()
    assert len(lines) == 2
    assert "metrics.ocsvm.auc" in lines[0]
    assert "differs by +0.0001" in lines[0]


@pytest.mark.parametrize(
    ("file", "column", "change"),
    [
        ("scores.csv", "score", 1e-3),
        ("scores.csv", "flag", 1),
        ("tables/sweep_nu.csv", "objective", 1e-6),
    ],
)
def test_check_changed_cell_names_its_location(ocsvm, run_directory, file, column, change):
    shift_cell(f"r/{file}", column, change)
    (difference,) = json.loads(ocsvm("check r --json", status=1).out)["differences"]
    assert (difference["file"], difference["place"]) == (file, f"line 3, {column}")
    assert difference["stored"] - difference["now"] == pytest.approx(change)


def test_check_changed_input_names_the_file(ocsvm, run_directory):
    with Path("labelled.csv").open("a") as file:
        file.write("\n")
    assert "The input labelled.csv has changed" in ocsvm("check r", status=1).out


def test_check_sweep_over_paths_hashes_every_file(ocsvm, read, benchmark_data, monkeypatch):
    paths = "data/set_1.csv,data/set_2.csv"
    ocsvm(
        f"sweep data/set_1.csv model.gamma=1 --param data.path --values {paths} --out s --no-report"
    )
    assert read("s/tables/sweep_data.path.csv")["data.path"].to_list() == ["set_1.csv", "set_2.csv"]
    monkeypatch.chdir("data")
    ocsvm("check ../s")
    with Path("set_2.csv").open("a") as file:
        file.write("\n")
    assert json.loads(ocsvm("check ../s --json", status=1).out)["changed_inputs"] == ["set_2.csv"]


def test_check_unpolished_fit_has_wider_tolerances_in_every_file(ocsvm, read, run_directory):
    summary = read("r/summary.json")
    rho = summary["fit"]["rho"]
    shift_cell("r/tables/top_anomalies.csv", "score", 1e-4)
    assert "top_anomalies.csv" in ocsvm("check r", status=1).out
    for factor, status in ((1 + 2e-5, 0), (1 + 2e-3, 1)):
        fit = summary["fit"] | {"rho": rho * factor, "kkt_violation": 1e-7}
        Path("r/summary.json").write_text(json.dumps(summary | {"fit": fit}))
        table = read("r/tables/nu_property.csv")
        table.with_columns(rho=rho * factor).write_csv("r/tables/nu_property.csv")
        assert ("nu_property" in ocsvm("check r", status=status).out) == bool(status)


def test_check_format1_run_with_given_gamma_is_reproduced(ocsvm):
    shutil.copytree(FIXTURES / "format1_boundary", "old")
    assert "is reproduced" in ocsvm("check old/run").out


def test_check_format1_run_with_former_defaults_explains_how_to_renew(ocsvm):
    shutil.copytree(FIXTURES / "format1", "old")
    result = json.loads(ocsvm("check old/run --json", status=1).out)
    assert result["changed_inputs"] == []
    assert "fit.gamma" in [difference["place"] for difference in result["differences"]]
    hint = ocsvm("check old/run", status=1).out.splitlines()[-1]
    assert hint.startswith("This run was made by an earlier version of ocsvm (0.1.0, run format 1)")
    ocsvm(hint.split("`")[1].removeprefix("ocsvm "), "--no-report")
    assert hint.endswith("then replace old/run with old/run-new.")
    shutil.rmtree("old/run")
    shutil.move("old/run-new", "old/run")
    ocsvm("check old/run")


def test_format1_run_opens_for_report_and_compare(ocsvm, read):
    shutil.copytree(FIXTURES / "format1", "old")
    ocsvm("report old/run")
    assert Path("old/run/figures/sweep_nu.pdf").is_file()
    results = json.loads(ocsvm("compare old/run old/run --json").out)["results"]
    assert results["fit.rho"][0] == read("old/run/summary.json")["fit"]["rho"]


def test_compare_other_nu_lists_only_that_setting(ocsvm, run_directory):
    ocsvm(f"{RUN} model.nu=0.4 --out other")
    sections = json.loads(ocsvm("compare r other --json").out)
    assert sections["settings"] == {"model.nu": ["auto", 0.4]}
    assert sections["results"]["fit.nu"][1] == 0.4
    assert "metrics.mahalanobis.auc" in ocsvm("compare r other").out


def test_format1_swept_paths_are_shortened():
    table = pl.DataFrame({"path": ["../d/a.csv", '["d/b.csv", "d/c.csv"]']})
    migrate_format1_tables({"sweeps": {"files": {"params": ["path"]}}}, {"sweep_files": table})
    assert table["path"].to_list() == ["a.csv", "b.csv, c.csv"]


def test_check_open_alert_ignores_wording_and_rounding(ocsvm, read, write_rows):
    rows = np.random.default_rng(0).standard_normal((600, 1))
    rows[-20:] += 30
    write_rows("sensor.csv", rows)
    ocsvm("run sensor.csv data.kind=series --out r --no-report")
    summary = read("r/summary.json")
    (alert,) = summary["alerts"]
    for change, status in ((1e-7, 0), (1.0, 1)):
        changed = alert | {"reason": "other words", "score": alert["score"] + change}
        Path("r/summary.json").write_text(json.dumps(summary | {"alerts": [changed]}))
        assert ("alerts.0.score" in ocsvm("check r", status=status).out) == bool(status)
