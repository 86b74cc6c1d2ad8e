from pathlib import Path

import numpy as np
import polars as pl
import pytest
from scipy import stats

from ocsvm_cli.config.overrides import resolve_key
from ocsvm_cli.report.figures.sweeps import create_sweep_figures
from ocsvm_cli.storage.run_directory import read_results


def test_sweep_without_source_uses_the_valley_study(ocsvm):
    assert "valley" in ocsvm("sweep --param gamma --no-report").err
    (table,) = Path("outputs").glob("*/tables/sweep_gamma.csv")
    assert pl.read_csv(table)["gamma"].to_list() == [0.1, 0.25, 0.5, 1, 2, 4, 8]
    assert "reused from an earlier start: 7" in ocsvm("sweep-gamma --no-report").err


def test_sweep_failed_trial_is_a_row_with_its_reason(ocsvm, read, labelled):
    arguments = "labelled.csv --param kernel --values rbf,linear,cubic --out s --no-report"
    ocsvm(f"sweep {arguments}", status=1)
    table = read("s/tables/sweep_kernel.csv")
    assert table["status"].to_list() == ["ok", "failed", "failed"]
    assert "degenerate" in table["error"][1]
    assert "must be rbf" in table["error"][2]


def test_sweep_repeats_give_a_mean_and_an_interval(ocsvm, read):
    ocsvm("sweep valley --param seed --values 3,4,5 --out seeds --no-report")
    ocsvm("sweep-nu valley repeats=3 --values 0.05 --out s --no-report")
    aucs = read("seeds/tables/sweep_seed.csv")["auc"].to_numpy()
    interval = np.clip(stats.t.interval(0.95, 2, aucs.mean(), stats.sem(aucs)), 0, 1)
    row = read("s/tables/sweep_nu.csv")["auc", "auc_low", "auc_high"].row(0)
    assert row == pytest.approx((aucs.mean(), *interval))


def test_selection_chooses_and_reports_on_different_rows(ocsvm, read):
    ocsvm("sweep-gamma --out s --no-report")
    table = read("s/tables/selection_gamma.csv")
    assert table["chosen"].arg_true().to_list() == [table["validation_auc"].arg_max()]
    assert (table["validation_auc"] != table["test_auc"]).sum() == 6


def test_sweep_too_many_trials_is_refused(ocsvm, labelled):
    values = ",".join(map(str, range(1, 400)))
    arguments = f"sweep labelled.csv --param gamma --param seed --values {values} --values {values}"
    assert "the limit is 100,000" in ocsvm(arguments, status=2).err


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--param baselines --values lof,knn", "use `ocsvm benchmark`"),
        ("--param baselines", "use `ocsvm benchmark`"),
        ("--param repeats --values 1,2", "sweep `seed`"),
        ("--param title --values a,b", "report's text"),
        ("--param degree --values 2,3", "model.kernel=poly"),
        ("--param rate threshold.rule=boundary", "Set threshold.rule=calibrated"),
        ("--param synthetic.dimensions --values 2,3", "data.path is set"),
    ],
)
def test_sweep_key_without_effect_is_refused(ocsvm, labelled, options, message):
    assert message in ocsvm(f"sweep labelled.csv {options}", status=2).err


def test_sweep_identical_results_emit_a_warning(ocsvm, labelled):
    result = ocsvm("sweep labelled.csv --param data.encoding --values utf-8,cp1252 --no-report")
    assert "Every value of data.encoding gives the same result" in result.err


@pytest.mark.parametrize("options", ["model.gamma=0.5", "model.gamma=0.5 model.trim=0.1", ""])
def test_sweep_unlabelled_boundary_counts_equal_those_of_scoring(
    ocsvm, read, labelled, write_rows, options
):
    rows = np.r_[labelled, labelled[-20:]]
    write_rows("plain.csv", rows)
    write_rows("scored.csv", rows, label=np.arange(len(rows)) % 9 == 0)
    for name in ("plain", "scored"):
        settings = f"threshold.rule=boundary {options} --values .05,.5 --no-report"
        ocsvm(f"sweep-nu {name}.csv {settings} --out {name}")
    counts = [read(f"{name}/tables/sweep_nu.csv")["n_flagged"] for name in ("plain", "scored")]
    assert counts[0].equals(counts[1])


def test_sweep_figure_unordered_values_have_no_line_and_separate_labels(ocsvm, labelled):
    ocsvm("sweep labelled.csv model.gamma=1 --param scale --out s --no-report")
    figure = next(create_sweep_figures(read_results(Path("s")))).figure
    figure.draw_without_rendering()
    assert [line.get_linestyle() for line in figure.axes[0].lines] == ["None"]
    boxes = [label.get_window_extent() for label in figure.axes[0].get_yticklabels()]
    assert [box.count_overlaps(boxes) for box in boxes] == [1, 1, 1]


@pytest.mark.parametrize(("name", "key"), [("name", "solver.name"), ("kind", "data.kind")])
def test_short_name_resolves_to_the_least_nested_key(name, key):
    assert resolve_key(name) == key


def test_sweep_of_name_runs_and_is_reproduced(ocsvm, read, labelled):
    ocsvm("sweep labelled.csv model.gamma=1 --param name --values exact --out s --no-report")
    assert read("s/tables/sweep_name.csv")["status"].to_list() == ["ok"]
    ocsvm("check s")
    ocsvm("compare s s")


def test_sweep_of_nu_on_a_sensor_series_runs(ocsvm, write_rows, read):
    write_rows("sensors.csv", np.random.default_rng(0).standard_normal((100, 2)))
    ocsvm("sweep-nu sensors.csv data.kind=series --values .1,.5 --no-report --out s")
    assert read("s/tables/sweep_nu.csv")["nu"].to_list() == [0.1, 0.5]
