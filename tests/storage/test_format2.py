"""Files that version 0.2.0 wrote. Never regenerate these fixtures: a new format adds its own."""

import shutil
from pathlib import Path

import pytest
from polars.testing import assert_frame_equal

from ocsvm_cli.storage.migrations import FORMAT_VERSION
from ocsvm_cli.storage.model_file import load_model, save_model

FORMAT2 = Path(__file__).parent.parent / "fixtures" / "format2"
MODELS = sorted(path.stem for path in FORMAT2.glob("*.ocsvm"))
RUNS = ["table_run", "tickers_run", "machines_run", "sweep_run"]


@pytest.fixture(autouse=True)
def format2_files(tmp_path):
    shutil.copytree(FORMAT2, tmp_path, dirs_exist_ok=True)


def assert_scores_equal(actual, expected):
    expected = expected.drop("reason")
    assert_frame_equal(actual.select(expected.columns), expected, rel_tol=1e-5, abs_tol=1e-5)


@pytest.mark.parametrize("name", MODELS)
def test_model_gives_stored_scores_also_after_saving(ocsvm, read, name):
    loaded = load_model(Path(f"{name}.ocsvm"))
    save_model(loaded.pipeline, Path("saved.ocsvm"))
    assert loaded.format_version == 2
    assert load_model(Path("saved.ocsvm")).format_version == FORMAT_VERSION
    for path in (f"{name}.ocsvm", "saved.ocsvm"):
        ocsvm(f"score {path} {name.split('_')[0]}_new.csv --out actual.csv")
        assert_scores_equal(read("actual.csv"), read(f"{name}_scores.csv"))


@pytest.mark.parametrize("name", ["sensors", "prices", "tickers", "machines"])
def test_series_model_updates_and_recalls_its_rows(ocsvm, read, name):
    ocsvm(f"score {name}.ocsvm {name}_new.csv --update --out updated.csv")
    ocsvm(f"score {name}.ocsvm {name}_new.csv --out recalled.csv")
    assert read("updated.csv")["score"].null_count() == 0
    assert read("recalled.csv")["score"].equals(read("updated.csv")["score"])


@pytest.mark.parametrize("run", RUNS)
def test_run_directory_model_gives_the_scores_of_the_run(ocsvm, read, run):
    data = "table" if run == "sweep_run" else run.removesuffix("_run")
    ocsvm(f"score {run}/model.ocsvm {data}.csv --out actual.csv")
    assert_scores_equal(read("actual.csv"), read(f"{run}/scores.csv"))


@pytest.mark.parametrize("run", RUNS)
def test_run_directory_explains_its_highest_score(ocsvm, read, run):
    top = read(f"{run}/tables/top_anomalies.csv").row(0, named=True)
    result = ocsvm(f"explain {run} --row {top['row']}")
    assert top["reason"].split()[0] in result.out
    assert "Only the stored results" not in result.err


@pytest.mark.parametrize("run", [*RUNS, "benchmark_run"])
def test_directory_renders_and_compares(ocsvm, read, run):
    ocsvm(f"report {run}")
    assert read(f"{run}/summary.json")["title"] in Path(f"{run}/report.html").read_text()
    ocsvm(f"compare {run} {run}")


def test_sweep_with_given_gamma_is_reproduced(ocsvm):
    ocsvm("check sweep_run")
